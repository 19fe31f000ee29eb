"""Each pass fires where it should and refuses where it must. `check` holds the numbers to the reference either way."""

import numpy as np
import pytest

import compiler
from compiler.ir import build
from compiler.ir.evaluate import evaluate
from compiler.ir.graph import FLOAT32, Graph, Node, ShapeError, TensorType
from compiler.ir.ops import Input
from compiler.ir.samples import Samples, find_samples
from compiler.ir.verify import verify
from compiler.passes import OPTIONAL
from tests.compiler.graphs import check, kinds, model, normal, random_inputs, reference
from tests.compiler.jobs import job_for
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
    "first": [0],
    "one": [1],
    "large": normal(1024, 512),
    "narrow": normal(1024, 16),
    "wide": normal(32, 32, 3, 3),
    "square": normal(288, 288),
    "zero": np.uint8(100),
    "bytes": (normal(16, 16) * 40).astype(np.int8),
    "steps": np.abs(normal(16)) / 100,
    "halves": normal(16, 16).astype(np.float16),
    "stack": normal(2, 16, 16),
    **{f"w{at}": normal(width, 16, 1, 1) for at, width in enumerate((3, 5, 8))},
    **{f"m{at}": normal(16, width) for at, width in enumerate((3, 5, 8))},
    **{f"v{at}": normal(width) for at, width in enumerate((3, 5, 8))},
    **{f"s{at}": normal(2, 16, width) for at, width in enumerate((3, 5, 8))},
}
NORM = "BatchNormalization(c, v, v, v, positive)"

QDQ = "q = QuantizeLinear(x, two, zero) d = DequantizeLinear(q, two, zero)"
HALVING = "kernel_shape=[2,2], strides=[2,2]"
SCORES = "t = Transpose(x) s = MatMul(x, t) p = Softmax(s)"


def branches(template, count, axis=-1):
    body = " ".join(template.replace("#", str(at)) for at in range(count))
    return f"{body} y = Concat<axis={axis}>({', '.join(f'r{at}' for at in range(count))})"


def parallel(inputs, template, axis=-1):
    return inputs, branches(template, 3, axis), branches(template, 2, axis)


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
    "keep_halves": (
        MATRIX,
        "c = Cast<to=1>(halves) t = Transpose(c) y = MatMul(x, t)",
        "c = Cast<to=1>(bytes) y = MatMul(x, c)",
    ),
    "fold_quantisation": (
        MATRIX,
        f"{QDQ} e = DequantizeLinear<axis=1>(bytes, steps) y = MatMul(d, e)",
        f"{QDQ} e = DequantizeLinear<axis=0>(bytes, steps) y = MatMul(d, e)",
    ),
    "push_into_concat": (
        MATRIX,
        "a = Exp(x) b = Neg(x) c = Concat<axis=0>(a, b) y = Mul(c, v)",
        "a = Exp(x) b = Add(a, x) c = Concat<axis=0>(a, b, x) y = Mul(c, v)",
    ),
    "fuse_concat": (MATRIX, "a = Exp(x) y = Concat<axis=1>(a, x)", "a = Exp(x) y = Concat<axis=1>(a, x, x)"),
    "fuse_attention": (MATRIX, f"{SCORES} y = MatMul(p, x)", f"{SCORES} o = MatMul(p, x) y = Concat<axis=1>(o, p)"),
    "combine_parallel_conv": parallel(IMAGE, "c# = Conv(x, w#, v#) r# = Relu(c#)", axis=1),
    "combine_parallel_dense": parallel(MATRIX, "c# = Gemm(x, m#, v#) r# = Mul(two, c#)"),
    "combine_parallel_batch_matmul": parallel("float[2,6,16] x", "r# = MatMul(x, s#)"),
    "winograd": ("float[3,32,14,14] x", "y = Conv<pads=[1,1,1,1]>(x, wide)", "y = Conv<dilations=[2,2]>(x, wide)"),
    "pair_products": ("float[24,288] x", "y = MatMul(x, square)", "r = ReduceMax(x, first) y = MatMul(r, square)"),
    "strassen": ("float[1,100,1024] x", "y = MatMul(x, large)", "y = MatMul(x, narrow)"),
    "drop_unread": (
        MATRIX,
        "a = MatMul(x, m) y = Slice(a, first, one)",
        "a = MatMul(x, m) s = Slice(a, first, one) y = Add(a, s)",
    ),
    "swap_pools": (IMAGE, f"c = Conv(x, w) y = AveragePool<{HALVING}>(c)", f"c = Conv(x, w) y = MaxPool<{HALVING}>(c)"),
    "fuse_prologues": (MATRIX, "a = Mul(x, v) y = MatMul(a, m)", "a = Mul(x, v) b = MatMul(a, m) y = Add(b, a)"),
    "split_samples": (
        "float[4,16,128,160] x",
        "c = Conv(x, w) y = Conv(c, w)",
        "r = Softmax<axis=0>(x) y = Conv(r, w)",
    ),
    "vectorise_copies": (MATRIX, "y = Transpose(x)", "y = Reshape(x, flat)"),
    "write_in_place": (MATRIX, "a = MatMul(x, m) y = Concat<axis=1>(a, x)", "y = Concat<axis=1>(x, x)"),
    "reuse_memory": (MATRIX, "a = MatMul(x, m) y = MatMul(a, m)", "y = Relu(x)"),
}


def test_every_pass_has_its_cases():
    assert set(CASES) == set(OPTIONAL)


@pytest.mark.parametrize("name", CASES)
def test_fires_refuses_and_can_be_disabled(name, add_pipes):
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


def test_parallel_convs_take_their_activations_along():
    compiled = check(model(IMAGE, CASES["combine_parallel_conv"][1], **CONSTANTS))
    (wide,) = (kernel for kernel in compiled.profile() if kernel["kind"] == "contraction")
    assert sorted(wide["nodes"]) == ["c0", "c1", "c2", "r0", "r1", "r2"]


def test_a_chain_of_residual_blocks_never_becomes_one_conv():
    body = "a = Conv(x, w) p = Add(a, x) b = Conv(p, w) q = Add(b, p) c = Conv(q, w) y = Add(c, q)"
    assert check(model(IMAGE, body, **CONSTANTS)).pass_counts()["combine_parallel_conv"] == 0


def test_pointwise_concat_pointwise_is_one_kernel_even_when_nested():
    body = "a = Exp(x) b = Neg(x) c = Abs(x) i = Concat<axis=0>(a, b) o = Concat<axis=0>(i, c) y = Mul(o, v)"
    assert kinds(check(model(MATRIX, body, **CONSTANTS))) == ["assemble"]


def test_the_growing_concats_of_a_densenet_copy_nothing():
    body = """a = MatMul(x, m) b = MatMul(a, m) ab = Concat<axis=1>(a, b) c = MatMul(ab, tall)
              abc = Concat<axis=1>(a, b, c) y = Softmax(abc)"""
    assert "assemble" not in kinds(check(model(MATRIX, body, m=normal(16, 16) / 4, tall=normal(32, 16) / 6)))


def test_a_pad_before_a_conv_only_writes_its_border():
    body = "c = Conv(x, w) p = Pad(c, pads) y = Conv(p, w)"
    (border,) = (
        k for k in check(model(IMAGE, body, pads=[0, 0, 1, 1] * 2, **CONSTANTS)).profile() if k["nodes"] == ["p"]
    )
    assert border["bytes"] < 4 * 16 * 6 * 6


@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(x, x) a = ReduceMean(s, last) e = Add(a, two) q = Sqrt(e) n = Div(x, q) y = Mul(v, n)",
        "y = RMSNormalization(x, v)",
        "d = Div(x, two) e = Erf(d) a = Add(e, two) p = Mul(x, a) y = Mul(p, two)",
        "l = ReduceMax(x, last) d = Sub(x, l) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
    ],
    ids=["rms norm", "rms norm op", "gelu", "softmax"],
)
def test_other_spellings_are_one_kernel_too(body):
    assert kinds(check(model(MATRIX, body, opset=23, **CONSTANTS))) == ["pointwise"]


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
    job = job_for(drawn.model(), drawn.inputs)
    graph = job.optimised(job.imported())
    results = evaluate(graph.outputs, dict(zip(graph.inputs, drawn.inputs.values(), strict=True)))
    for actual, wanted in zip(results, reference(drawn.model(), drawn.inputs), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=2e-5 * max(1, np.abs(wanted).max()), strict=True)


def test_only_the_pixels_that_a_strided_conv_reads_are_computed():
    body = "a = Conv<pads=[1,1,1,1]>(x, wide) r = Relu(a) s = Add(r, x) y = Conv<strides=[2,3]>(s, point)"
    compiled = check(model("float[2,32,9,11] x", body, point=normal(8, 32, 1, 1), **CONSTANTS))
    assert {kernel["result"] for kernel in compiled.profile() if kernel["flops"]} == {
        "float32[2, 5, 4, 32]",
        "float32[2, 5, 4, 8]",
    }


def test_a_conv_that_drops_channels_goes_before_an_average_pool():
    pool = "p = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x) c = Conv(p, w2, v2) r2 = Relu(c)"
    body = f"{pool} {branches('r# = Conv(x, w#, v#)', 2, 1)}".replace("r0, r1", "r0, r1, r2")
    assert check(model(IMAGE, body, **CONSTANTS)).pass_counts()["swap_pools"] == 1


def test_a_split_batch_keeps_its_skip_connections_and_late_layers():
    body = """a = Conv(x, w) r = Relu(a) p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r) s = Add(p, a)
              g = GlobalMaxPool(s) f = Flatten(g) y = ReduceSum(f, first) z = Mul(s, g)"""
    compiled = check(model("float[3,16,192,200] x", body, outputs="y, z", **CONSTANTS), threads=2)
    assert kinds(compiled).count("stencil") == 3


def test_a_prologue_of_depth_one():
    check(model("float[5,1] x", "a = Mul(x, x) y = MatMul(a, row)", row=normal(1, 20)))


@pytest.mark.parametrize(("order", "expected"), [("a, b", Samples(range(4), 0)), ("b, a", None)])
def test_samples_are_followed_through_a_concat_only_in_their_order(order, expected):
    proto = model("float[4,3] x", f"a, b = Split<num_outputs=2>(x) y = Concat<axis=0>({order})")
    graph = job_for(proto, random_inputs(proto)).imported()
    assert find_samples(graph, 4)[graph.outputs[0]] == expected


def test_a_scale_that_would_overflow_the_weights_is_not_folded():
    proto = model("float[1,2] x", "m = MatMul(x, w) y = Mul(m, s)", w=normal(2, 2) * 1e20, s=[1e20, 1e20])
    check(proto, {"x": normal(1, 2) * 1e-20})


@pytest.mark.filterwarnings("error")
def test_constants_overflow_silently():
    proto = model("float[1,1] x", "m = MatMul(c, c) y = Add(x, m)", c=[[1e30]])
    assert compiler.compile(proto).run([normal(1, 1)])[0] == np.inf
