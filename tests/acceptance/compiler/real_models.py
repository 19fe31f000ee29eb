"""Accuracy on published weights, and on a model past 2 GB: `python -m tests.acceptance.compiler.real_models DIR`.

DIR holds what `python -m bench_suite.export --pretrained DIR …` wrote.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx

import compiler
from bench_suite.accuracy import output_error, tolerance
from bench_suite.cases import build_case, read_arrays
from bench_suite.reference import name_inputs, open_session
from bench_suite.suites import Row
from tests.compiler.graphs import model, normal

MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx"


def rows(folder: Path) -> Iterator[Row]:
    yield from (Row(name=path.stem, source=str(path.absolute())) for path in sorted(folder.glob("*.onnx")))
    yield Row(name="minilm", source=f"{MINILM}/model.onnx", dims={"sequence_length": 128})
    yield Row(
        name="minilm-int8", source=f"{MINILM}/model_quantized.onnx", dims={"sequence_length": 128}, precision="int8"
    )


def error_past_2_gb() -> float:
    x, weights = normal(2, 8192), {name: normal(8192, 36000, seed=seed) for seed, name in enumerate("vw")}
    expected = x @ weights["v"] + x @ weights["w"]
    proto = model("float[2,8192] x", "a = MatMul(x, v) b = MatMul(x, w) y = Add(a, b)", **weights)
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, path := Path(folder, "large.onnx"), save_as_external_data=True)
        return output_error(compiler.compile(path).run([x])[0], expected)


def main() -> None:
    failed = False
    for row in rows(Path(sys.argv[1])):
        case = build_case(row)
        compiled, peer = compiler.compile(case.model), open_session(case.model, optimise=True)
        ours = theirs = 0.0
        for inputs, references in zip(map(read_arrays, case.inputs), map(read_arrays, case.references), strict=True):
            ours = max(ours, *map(output_error, compiled.run(inputs), references))
            theirs = max(theirs, *map(output_error, peer.run(None, name_inputs(peer, inputs)), references))
        # Quantising turns the smallest difference into whole steps, so there the yardstick is the peer's own error.
        limit = 3 * theirs if row.precision == "int8" else tolerance(row)
        failed |= ours > limit
        print(f"| {row.name} | {ours:.0e} | {theirs:.0e} | {limit:.0e} |", flush=True)
    print(f"| 2.4 GB of external data | {error_past_2_gb():.0e} | | |")
    sys.exit(failed)


if __name__ == "__main__":
    main()
