import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest

from bench_suite.accuracy import output_error
from bench_suite.cases import build_case, read_arrays
from bench_suite.errors import SuiteError
from bench_suite.export.metadata import SCOPES_KEY, name_nodes_by_scope, remove_metadata
from bench_suite.inputs import generate_inputs
from bench_suite.shapes import bind_dims
from bench_suite.skeleton import fill_weights, read_skeleton, strip_weights, stripped_tensors
from bench_suite.sources import locate_source, zoo_names
from bench_suite.suites import Row, bundled_suites, load_suite
from tests.acceptance.verdicts.zoo_health import measure_health

MOBILENET = Row(name="mobilenet", source="zoo:mobilenetv2", batch=2)


def skeleton(name):
    return read_skeleton(locate_source(Row(name=name, source=f"zoo:{name}")).path)


def test_the_bundled_suites_use_the_whole_zoo(tmp_path):
    suites = {name: load_suite(name, tmp_path) for name in bundled_suites()}
    assert {name: len(rows) for name, rows in suites.items()} == {"quick": 4, "pr": 12, "full": 34}
    assert sorted({row.source.removeprefix("zoo:") for rows in suites.values() for row in rows}) == zoo_names()


@pytest.mark.parametrize(("precision", "stored"), [("fp16", onnx.TensorProto.FLOAT16), ("int8", onnx.TensorProto.INT8)])
def test_variants_store_narrow_weights_and_compute_much_the_same(precision, stored):
    exact, variant = (build_case(Row(name="p", source="zoo:policy", precision=name)) for name in ("fp32", precision))
    weights = max(onnx.load(variant.model).graph.initializer, key=lambda tensor: np.prod(tensor.dims))
    assert weights.data_type == stored
    assert 0 < output_error(*(read_arrays(case.references[0])[0] for case in (variant, exact))) < 0.1


@pytest.mark.parametrize("name", zoo_names())
def test_skeletons_are_small_and_hold_no_local_paths(name):
    model = skeleton(name)
    data = model.SerializeToString()
    assert locate_source(Row(name=name, source=f"zoo:{name}")).path.stat().st_size < 30_000
    assert not any(trace in data for trace in (b".py", b"site-packages", b"pkg.torch"))
    assert len({node.name for node in model.graph.node}) == len(model.graph.node)
    assert {value.type.tensor_type.shape.dim[0].dim_param for value in model.graph.input} == {"batch"}


@pytest.mark.parametrize(
    ("name", "op", "count", "millions"),
    [
        ("resnet50", "Conv", 53, 25.5),
        ("inceptionv3", "Conv", 94, 23.8),
        ("mobilenetv2", "Conv", 52, 3.5),
        ("bert-base", "Softmax", 12, 109.5),
    ],
)
def test_skeletons_are_the_whole_architectures(name, op, count, millions):
    model = skeleton(name)
    assert Counter(node.op_type for node in model.graph.node)[op] == count
    assert round(sum(np.prod(tensor.dims) for tensor in stripped_tensors(model)) / 1e6, 1) == millions


def test_bert_inputs_follow_its_tables():
    graph = skeleton("bert-base").graph
    bind_dims(graph, 1, {}, [])
    for ids, mask, types in generate_inputs(graph):
        assert ids.min() < 2000 and 28000 < ids.max() < 30522
        assert 0 < mask.sum() < 128
        assert set(types.flat) == {0, 1}


def test_seeded_weights_are_healthy():
    health = measure_health("mobilenetv2")
    assert len(health.broken_layers) == 53
    assert health.faults() == []


def test_another_process_builds_the_same_case(tmp_path, monkeypatch):
    case = build_case(MOBILENET)
    assert read_arrays(case.references[0])[0].shape == (2, 1000)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "other"))
    script = f"from bench_suite.cases import *; import sys; build_case({MOBILENET!r}); print('onnx' in sys.modules)"
    cold, warm = (subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2))
    assert (cold, warm) == ("True\n", "False\n")
    other = build_case(MOBILENET)
    assert other.digest == case.digest and other.model != case.model
    assert other.model.read_bytes() == case.model.read_bytes()
    np.testing.assert_array_equal(read_arrays(other.inputs[1]), read_arrays(case.inputs[1]))


def test_what_the_zoo_lacks_is_an_error():
    with pytest.raises(SuiteError, match="did you mean 'bert-base'"):
        build_case(Row(name="a", source="zoo:bert-bsae"))


def test_weights_keep_their_statistics_and_constants_their_values(write_model):
    arrays = {
        "variance": np.random.default_rng(0).uniform(0.1, 2, 10_000).astype("f4"),
        "mask": np.triu(np.full((64, 64), -np.inf, "f4"), 1),
        "positions": np.arange(100),
    }
    model = onnx.load(write_model("(float x) => (float y) { y = Relu(x) }", **arrays))
    strip_weights(model)
    assert [tensor.name for tensor in stripped_tensors(model)] == ["variance"]
    fill_weights(model)
    variance, mask, positions = map(onnx.numpy_helper.to_array, model.graph.initializer)
    assert variance.min() >= 0.1 and (variance.mean(), variance.std()) == pytest.approx((1.05, 0.55), rel=0.1)
    assert np.array_equal(mask, arrays["mask"]) and np.array_equal(positions, arrays["positions"])


def test_nodes_are_named_by_module_and_metadata_goes(write_model):
    graph = "(float[1] x) => (float[1] y) { a = Mul(x, w)  b = Relu(a)  c = Relu(b)  y = Neg(c) }"
    model = onnx.load(
        write_model(graph.replace("w)", '"block.conv.weight")'), **{"block.conv.weight": np.ones(1, "f4")})
    )
    for node, scopes in zip(
        model.graph.node, (["", "block.bn", "bn"], None, ["", "block", "relu"], ["", "neg"]), strict=True
    ):
        node.doc_string = "/home/someone/model.py"
        if scopes:
            node.metadata_props.add(key=SCOPES_KEY, value=repr(scopes))
    name_nodes_by_scope(model.graph)
    remove_metadata(model)
    assert [node.name for node in model.graph.node] == ["block/conv/Mul", "block/Relu", "block/Relu_1", "Neg"]
    assert not any(node.doc_string or node.metadata_props for node in model.graph.node)
