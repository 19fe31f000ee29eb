"""Each pass fires where it should and refuses where it must. `check` holds the numbers to the reference either way."""

import numpy as np
import pytest

import compiler
from compiler.frontend.importer import import_model
from compiler.ir import build
from compiler.ir.evaluate import evaluate
from compiler.ir.graph import FLOAT32, Graph, Node, ShapeError, TensorType
from compiler.ir.ops import Input
from compiler.ir.verify import verify
from compiler.passes import LEVELS, OPTIONAL, run_passes
from tests.compiler.graphs import check, kinds, model, normal, reference
from tests.compiler.random_graphs import RandomGraph

IMAGE, MATRIX = "float[1,16,6,6] x", "float[6,16] x"
CONSTANTS = {
    "w": normal(16, 16, 1, 1),
    "m": normal(16, 16),
    "v": normal(16),
    "positive": np.abs(normal(16)) + 1,
    "full": normal(6, 16),
    "last": [-1],
    "flat": [96],
    "matrix": [6, 16],
    "two": 2.0,
}
NORM = "BatchNormalization(c, v, v, v, positive)"

CASES = {
    # pass: (input, body that fires, body that refuses)
    "fold_constants": (MATRIX, "e = Exp(full) y = Add(x, e)", "y = Add(x, full)"),
    "simplify_views": (MATRIX, "t = Transpose(x) y = Transpose(t)", "t = Transpose(x) y = Reshape(t, matrix)"),
    "sink_views": (IMAGE, "c = Conv(x, w) y = Relu(c)", "y = Relu(x)"),
    "merge_duplicates": (
        MATRIX,
        "a = Sub(x, full) b = Sub(x, full) y = Mul(a, b)",
        "a = Sub(x, full) b = Sub(full, x) y = Mul(a, b)",
    ),
    "fold_scales": (IMAGE, f"c = Conv(x, w, v) y = {NORM}", f"c = Conv(x, w) n = {NORM} y = Add(n, c)"),
    "fuse_pointwise": (MATRIX, "a = Relu(x) y = Add(a, x)", "a = Exp(x) b = MatMul(a, m) y = Add(a, b)"),
    "fuse_epilogues": (MATRIX, "a = MatMul(x, m) y = Relu(a)", "a = MatMul(x, m) b = Relu(a) y = Concat<axis=0>(a, b)"),
    "write_in_place": (MATRIX, "a = Relu(x) y = Concat<axis=1>(a, x)", "y = Concat<axis=1>(x, x)"),
    "reuse_memory": (MATRIX, "a = MatMul(x, m) y = MatMul(a, m)", "y = Relu(x)"),
}


def test_every_pass_has_its_cases():
    assert set(CASES) == set(OPTIONAL)


@pytest.mark.parametrize("name", CASES)
def test_fires_refuses_and_can_be_disabled(name):
    inputs, fires, refuses = CASES[name]
    assert check(model(inputs, fires, **CONSTANTS)).pass_counts()[name] > 0
    assert check(model(inputs, refuses, **CONSTANTS)).pass_counts()[name] == 0
    assert check(model(inputs, fires, **CONSTANTS), disable=[name]).pass_counts().get(name, 0) == 0


def test_a_residual_block_is_one_kernel_for_each_conv():
    body = f"c = Conv(x, w) n = {NORM} r = Relu(n) d = Conv(r, w) s = Add(d, r) t = Relu(s) y = GlobalMaxPool(t)"
    profile = check(model(IMAGE, body, **CONSTANTS)).profile()
    assert [kernel["nodes"] for kernel in profile] == [["c", "n", "r"], ["d"], ["s", "t", "y"]]


def test_a_layer_norm_that_is_spelled_out_is_one_kernel():
    body = """a = ReduceMean(x, last) d = Sub(x, a) s = Pow(d, two) b = ReduceMean(s, last) e = Add(b, two) q = Sqrt(e)
              n = Div(d, q) y = Mul(n, v)"""
    assert kinds(check(model(MATRIX, body, **CONSTANTS))) == ["pointwise"]


def test_dead_code_is_dropped_even_if_unsupported():
    assert kinds(compiler.compile(model(MATRIX, "unused = NonZero(x) y = Relu(x)"))) == ["pointwise"]


def test_the_verifier_catches_a_wrong_type_and_a_changed_output():
    x = build.apply(Input("x", TensorType((2, 3), FLOAT32)))
    flipped = build.transpose(x, (1, 0))
    wrong = Graph((x,), (Node(flipped.op, (x,), x.type),))
    with pytest.raises(ShapeError, match=r"should be float32\[3, 2\]"):
        verify(wrong, wrong)
    with pytest.raises(ShapeError, match="outputs changed"):
        verify(Graph((x,), (flipped,)), Graph((x,), (x,)))


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_the_numpy_meaning_survives_the_passes(seed):
    drawn = RandomGraph(seed)
    types = {name: TensorType(array.shape, array.dtype) for name, array in drawn.inputs.items()}
    graph, _ = run_passes(import_model(drawn.model(), types, {}), LEVELS)
    results = evaluate(graph.outputs, dict(zip(graph.inputs, drawn.inputs.values(), strict=True)))
    for actual, wanted in zip(results, reference(drawn.model(), drawn.inputs), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=2e-5 * max(1, np.abs(wanted).max()), strict=True)
