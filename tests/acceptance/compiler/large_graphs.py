"""How the `onnx86` commands grow with a graph: `python -m tests.acceptance.compiler.large_graphs [SHAPE...]`.

For each shape of graph it prints the seconds that each command takes in a new process, at two sizes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnx

from tests.compiler.graphs import model, nested_functions, normal, repeated

COMMANDS = ["compile", "compile", "run", "perf --seconds 0.2", "verify", "explain"]  # the second finds the cache
SIZES = 2_000, 20_000
ROW = "float[1,16] x0"


def weights(count: int, *shape: int) -> dict:
    return {f"w{at + 1}": normal(*shape, seed=at) / 100 for at in range(count)}


def chain(nodes: int):
    count = nodes // 3
    body = repeated("c# = Conv<pads=[1,1,1,1]>(x@, w#) r# = Tanh(c#) x# = Add(r#, x@)", count)
    return model("float[1,16,8,8] x0", body, f"x{count}", **weights(count, 16, 16, 3, 3))


def fan_out(nodes: int):
    count = nodes // 2
    body = repeated("m# = MatMul(x0, w#) r# = Relu(m#)", count)
    return model(ROW, f"{body} y = Sum({repeated('r#', count, ',')})", **weights(count, 16, 16))


def constants(nodes: int):
    count = nodes // 2
    return model(ROW, repeated("c# = Constant<value_float=#.0>() x# = Add(x@, c#)", count), f"x{count}")


def ports(nodes: int):
    return model(repeated("float[16] x#", nodes, ","), repeated("y# = Relu(x#)", nodes), repeated("y#", nodes, ","))


def concat(nodes: int):
    return model(
        ROW,
        f"{repeated('p# = Add(x0, w#)', nodes)} y = Concat<axis=1>({repeated('p#', nodes, ',')})",
        **weights(nodes, 16),
    )


def views(nodes: int):
    count = nodes // 2
    body = repeated("s# = Slice(x@, last, past, first, last) x# = Transpose(s#)", count)
    return model("float[8,8] x0", body, f"x{count}", last=[-1], past=[-9], first=[0])


def functions(nodes: int):
    return nested_functions(nodes.bit_length() - 1, calls=2)


def window(taps: int):
    return model(f"float[1,16,{taps + 63}] x", f"y = MaxPool<kernel_shape=[{taps}]>(x)")


def distinct(nodes: int):
    """Every hundred nodes have a width, and so two kernels, of their own."""
    widths = [16 + at // 50 for at in range(nodes // 2 + 1)]
    own = {f"w{at}": normal(widths[at - 1], widths[at], seed=at) / 8 for at in range(1, len(widths))}
    return model(ROW, repeated("m# = MatMul(x@, w#) x# = Relu(m#)", len(own)), f"x{len(own)}", **own)


SHAPES = {
    shape.__name__: shape for shape in (chain, fan_out, constants, ports, concat, views, functions, window, distinct)
}


def command_seconds(proto, commands: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(proto, Path(folder, "model.onnx"))
        seconds = []
        for command in commands:
            start = time.monotonic()
            subprocess.run(
                [Path(sys.executable).with_name("onnx86"), *command.split(), "model.onnx", "--threads", "1"],
                cwd=folder,
                env=os.environ | {"XDG_CACHE_HOME": folder},
                stdout=subprocess.DEVNULL,
                check=True,
            )
            seconds.append(time.monotonic() - start)
        return seconds


def main() -> None:
    print("| Graph | Size | compile | cached | run | perf | verify | explain |")
    for name in sys.argv[1:] or SHAPES:
        for size in SIZES:
            cells = (f"{seconds:.1f}" for seconds in command_seconds(SHAPES[name](size), COMMANDS))
            print(f"| `{name}` | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
