"""Integer sums are exact, and requantising is within one step."""

import numpy as np
import pytest

import compiler
from tests.compiler.graphs import check, every_target, model, normal, reference

SIGNS = pytest.mark.parametrize(("data", "weights"), [(d, w) for d in ("uint8", "int8") for w in ("uint8", "int8")])


def stored(dtype, *shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8).view(dtype)


@every_target
@SIGNS
def test_matmul_is_exact_with_zero_points_for_each_row_and_column(data, weights, target):
    a, b, a_zero, b_zero = stored(data, 19, 1027), stored(weights, 1027, 70), stored(data, 19), stored(weights, 70)
    proto = model(f"{data}[19,1027] a", "y = MatMulInteger(a, b, a_zero, b_zero)", b=b, a_zero=a_zero, b_zero=b_zero)
    compiled = compiler.compile(proto, target=target)
    assert compiled.pass_counts()["fold_quantisation"] == 1
    np.testing.assert_array_equal(compiled.run([a])[0], (a.astype(int) - a_zero[:, None]) @ (b.astype(int) - b_zero))


@every_target
@SIGNS
@pytest.mark.parametrize(("channels", "groups"), [(3, 1), (18, 2), (20, 20)])
def test_a_padded_conv_is_exact(channels, groups, data, weights, target):
    x, w = stored(data, 2, channels, 7, 9), stored(weights, 20, channels // groups, 3, 3)
    x_zero, w_zero = stored(data), stored(weights, seed=1)
    attributes = f"<group={groups}, pads=[1,1,1,1], strides=[1,2]>"
    proto = model(
        f"{data}{list(x.shape)} x",
        f"y = ConvInteger{attributes}(x, w, x_zero, w_zero)",
        w=w,
        x_zero=x_zero,
        w_zero=w_zero,
    )
    in_floats = model(f"float{list(x.shape)} x", f"y = Conv{attributes}(x, w)", w=w.astype(np.float32) - w_zero)
    (expected,) = reference(in_floats, {"x": x.astype(np.float32) - x_zero})  # exact: the sums are below 2^24
    np.testing.assert_array_equal(compiler.compile(proto, target=target).run([x])[0], expected)


@every_target
@pytest.mark.parametrize("zero", [np.uint8(120), np.int8(-7)])
def test_qdq_conv_and_pool_run_on_integers_within_one_step(zero, target):
    body = """q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) f = DequantizeLinear<axis=0>(w, steps)
              c = Conv<pads=[1,1,1,1]>(d, f, b) r = QuantizeLinear(c, s, z) e = DequantizeLinear(r, s, z)
              p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(e) y = QuantizeLinear(p, s, z)"""
    constants = {
        "w": stored("int8", 24, 16, 3, 3),
        "steps": np.abs(normal(24)) / 900,
        "b": normal(24),
        "s": 0.03,
        "z": zero,
    }
    proto, inputs = model("float[1,16,9,9] x", body, **constants), {"x": normal(1, 16, 9, 9)}
    compiled = compiler.compile(proto, target=target)
    assert np.abs(compiled.run(inputs)[0].astype(int) - reference(proto, inputs)[0]).max() <= 1
    assert all("int8" in kernel["result"] for kernel in compiled.profile())


@every_target
def test_dynamic_quantisation(target):
    body = "q, s, z = DynamicQuantizeLinear(x) m = MatMulInteger(q, w, z) f = Cast<to=1>(m) y = Mul(f, s)"
    assert check(model("float[9,64] x", body, w=stored("int8", 64, 33) // 2), target=target).pass_counts()[
        "fold_quantisation"
    ]
