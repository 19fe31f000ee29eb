"""Sizes that reach the blocking, the tails and the thread splits which small random graphs do not."""

import numpy as np
import pytest

import compiler
from compiler.ir.graph import BFLOAT16
from compiler.kernels.knobs import Knobs
from compiler.target import find_target
from tests.compiler.graphs import check, every_target, kinds, model, normal


@every_target
@pytest.mark.parametrize(
    ("rows", "depth", "columns"), [(1, 2048, 1000), (131, 1543, 203), (700, 64, 77), (50, 5000, 130)]
)
@pytest.mark.parametrize("threads", [1, 3])
def test_each_row_of_a_matmul_is_accurate(rows, depth, columns, threads, target):
    x, w = normal(rows, depth) * np.logspace(-6, 6, rows, dtype=np.float32)[:, None], normal(depth, columns)
    proto = model(f"float[{rows},{depth}] x", "y = MatMul(x, w)", w=w)
    (actual,) = compiler.compile(proto, threads=threads, target=target).run([x])
    exact = x.astype(np.float64) @ w
    assert (np.linalg.norm(actual - exact, axis=1) / np.linalg.norm(exact, axis=1)).max() < 1e-5


@every_target
@pytest.mark.parametrize(
    ("weights", "attributes"),
    [
        ((70, 192, 3, 3), "pads=[1,1,1,1]"),
        ((96, 192, 1, 7), "pads=[0,3,0,3]"),
        ((64, 48, 3, 3), "group=4, strides=[2,2]"),
        ((192, 1, 5, 5), 'group=192, auto_pad="SAME_LOWER", strides=[2,1]'),
        ((20, 192, 2, 3), 'auto_pad="SAME_UPPER"'),
        ((20, 192, 3, 3), "dilations=[2,3], pads=[2,0,1,3]"),
    ],
)
def test_conv_with_epilogue(weights, attributes, target):
    body = f"c = Conv<{attributes}>(x, w, b) y = Relu(c)"
    check(model("float[2,192,13,19] x", body, w=normal(*weights), b=normal(weights[0])), target=target, threads=2)


@every_target
def test_one_sample_never_affects_another(target):
    body = """c = Conv<pads=[1,1,1,1]>(x, w) r = Relu(c) p = MaxPool<kernel_shape=[2,2]>(r) f = Flatten(p)
              m = MatMul(f, v) y = Softmax(m)"""
    compiled = compiler.compile(
        model("float[3,32,9,9] x", body, w=normal(32, 32, 3, 3) / 17, v=normal(2048, 40) / 45), target=target
    )
    x = normal(3, 32, 9, 9)
    (clean,) = compiled.run([x])
    x[1, 0, 0, 0], x[1, -1, -1, -1] = np.nan, np.inf
    (poisoned,) = compiled.run([x])
    np.testing.assert_array_equal(poisoned[::2], clean[::2])
    assert np.isnan(poisoned[1]).all()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_sum_keeps_its_precision(axis):
    x = np.full((1_000_000, 2) if axis == 0 else (2, 1_000_000), 0.1, np.float32)
    (actual,) = compiler.compile(model(f"float{list(x.shape)} x", "y = ReduceMean(x, axes)", axes=[axis])).run([x])
    np.testing.assert_allclose(actual, 0.1, rtol=1e-6)


def test_softmax_of_rows_too_long_to_stash():
    check(model("float[3,50257] x", "y = Softmax(x)"))


@every_target
@pytest.mark.parametrize(("shape", "axis"), [([8, 100], 1), ([8, 50257], 1), ([5000, 19], 0)])
def test_softmax_of_huge_products(shape, axis, target):
    check(model(f"float{shape} x", f"s = Mul(x, huge) y = Softmax<axis={axis}>(s)", huge=1e12), target=target)


@every_target
def test_integer_division_rounds_towards_zero_and_never_traps(target):
    lowest = np.iinfo(np.int32).min
    compiled = compiler.compile(model("int32[5] a, int32[5] b", "y = Div(a, b)"), target=target)
    (actual,) = compiled.run([np.array([7, -7, 7, 1, lowest], np.int32), np.array([2, 2, -1, 0, -1], np.int32)])
    assert actual.tolist() == [3, -3, -7, 0, lowest]


@every_target
@pytest.mark.parametrize(("queries", "keys"), [(1, 40), (100, 77), (150, 1500)])
def test_attention(queries, keys, target):
    inputs = f"float[2,4,{queries},24] q, float[2,2,{keys},24] k, float[2,2,{keys},20] v, float[{queries},{keys}] mask"
    assert "attention" in kinds(
        check(model(inputs, "y = Attention(q, k, v, mask)", opset=23), target=target, threads=2)
    )


@every_target
@pytest.mark.parametrize("element", ["uint8", "float16", "float", "int64", "bool"])
def test_transposes_and_pads_of_every_width(element, target):
    body = "t = Transpose<perm=[1,2,0]>(x) y = Pad(t, pads)"
    check(model(f"{element}[131,3,150] x", body, pads=[0, 1, 2, 1, 0, 3]), tolerance=0, target=target, threads=2)


@every_target
def test_fp16_weights_stay_fp16_and_sums_are_fp32(target, tmp_path):
    x, w = np.ones((3, 8192), np.float16), np.ones((8192, 40), np.float16)
    compiled = compiler.compile(model("float16[3,8192] x", "y = MatMul(x, w)", w=w), target=target)
    np.testing.assert_array_equal(compiled.run([x])[0], np.full((3, 40), 8192, np.float16), strict=True)
    compiled.save(tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 1.5 * w.nbytes


def test_the_steps_of_a_recurrent_cell_share_their_weights(tmp_path):
    weights = {"w": normal(1, 256, 64) / 8, "r": normal(1, 256, 64, seed=1) / 8}
    check(model("float[30,1,64] x", "y = LSTM<hidden_size=64>(x, w, r)", **weights)).save(tmp_path / "saved")
    assert (tmp_path / "saved").stat().st_size < 4 * sum(array.nbytes for array in weights.values())


@every_target
@pytest.mark.parametrize("width", [2, 3, 4, 6, 8, 12])
def test_narrow_groups_keep_a_nan_to_themselves(width, target):
    proto = model(
        f"float[2,{7 * width},9,11] x", "y = Conv<group=7, pads=[1,1,1,1]>(x, w)", w=normal(7 * width, width, 3, 3)
    )
    x = normal(2, 7 * width, 9, 11)
    x[1, 2 * width, 4, 4] = np.nan
    check(proto, {"x": x}, target=target)


@pytest.mark.parametrize(
    ("inputs", "body", "weights"),
    [
        ("float[37,203] x", "y = MatMul(x, w)", (203, 70)),
        ("float[1,3,30,30] x", "y = Conv<strides=[2,2], pads=[3,3,3,3]>(x, w)", (64, 3, 7, 7)),
        ("float[1,96,14,14] x", "y = Conv<pads=[1,1,1,1]>(x, w)", (96, 96, 3, 3)),
    ],
)
def test_bf16_is_opt_in_and_rounds_only_the_operands(inputs, body, weights):
    proto = model(inputs, body, w=normal(*weights))
    rounded, exact = check(proto, tolerance=2e-2, precision="bf16"), check(proto)
    if find_target("host", "bf16").rounds_to_bfloat16 and "MatMul" in body:
        x = normal(37, 203)
        expected = x.astype(BFLOAT16).astype(np.float64) @ normal(*weights).astype(BFLOAT16).astype(np.float64)
        np.testing.assert_allclose(rounded.run([x])[0], expected, atol=1e-4)
        assert not np.allclose(exact.run([x])[0], expected, atol=1e-4)


def test_a_winograd_conv_that_rounds_is_rated_against_the_bf16_limit(monkeypatch):
    if not find_target("host", "bf16").rounds_to_bfloat16:
        pytest.skip("needs AVX-512 BF16")
    monkeypatch.setattr(Knobs, "choose", lambda _, name, options, default: "2x2" if name == "winograd" else default)
    proto = model("float[1,32,8,8] x", "y = Conv<pads=[1,1,1,1]>(x, w)", w=normal(32, 32, 3, 3))
    steps = check(proto, tolerance=2e-2, precision="bf16").manifest.steps
    assert [step.operand_dtype for step in steps if step.kind == "winograd"] == ["bfloat16"]


@every_target
def test_an_image_is_copied_for_a_grouped_conv_only_if_a_stencil_reads_it(target):
    compiled = check(model("float[1,20,6,6] x", "y = Conv<group=2>(x, w)", w=normal(20, 10, 3, 3)), target=target)
    first, second, *_ = kinds(compiled)
    assert (first, second) == (("assemble", "stencil") if target == "avx512" else ("contraction", "assemble"))


def test_a_large_average_pool_does_not_drift():
    compiled = compiler.compile(model("float[1,8,224,224] x", "y = AveragePool<kernel_shape=[224,224]>(x)"))
    np.testing.assert_allclose(compiled.run([np.full((1, 8, 224, 224), 0.1, np.float32)])[0], 0.1, rtol=1e-6)
