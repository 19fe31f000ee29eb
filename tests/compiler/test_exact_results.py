"""Results that are exact by definition stay exact: ties, infinities, integers and constant rows."""

from fractions import Fraction

import numpy as np
import pytest

import compiler
from tests.compiler.graphs import every_target, model, normal, reference

TYPE_NAMES = {"float32": "float", "float64": "double"}


def run(body, outputs="y", constants=None, options=None, **inputs):
    declared = ", ".join(
        f"{TYPE_NAMES.get(array.dtype.name, array.dtype.name)}{list(array.shape)} {name}"
        for name, array in inputs.items()
    )
    results = compiler.compile(model(declared, body, outputs, 21, **constants or {}), **options or {}).run(inputs)
    return results[0] if len(results) == 1 else results


def floats(*values):
    return np.array(values, np.float32)


def transposed_conv(x, w, strides, dilations, group):
    """By its definition, for [N, C, H, W]."""
    spans = [
        (size - 1) * s + (k - 1) * d + 1
        for size, s, k, d in zip(x.shape[2:], strides, w.shape[2:], dilations, strict=True)
    ]
    result = np.zeros((len(x), group, w.shape[1], *spans))
    for channel, *tap in np.ndindex(len(w), *w.shape[2:]):
        rows, columns = (
            slice(at * d, at * d + (size - 1) * s + 1, s)
            for at, d, size, s in zip(tap, dilations, x.shape[2:], strides, strict=True)
        )
        with np.errstate(invalid="ignore"):
            result[:, channel * group // len(w), :, rows, columns] += x[:, [channel]] * w[channel, :, *tap, None, None]
    return result.reshape(len(x), -1, *spans)


def test_a_transposed_conv_keeps_an_infinity_where_its_taps_reach():
    x, w = floats([[1, np.inf, 1, 1]]), floats([[1, 2, 3]])
    result = run("y = ConvTranspose<strides=[2]>(x, w)", constants={"w": w}, x=x)
    assert result.tolist() == [[[1, 2, np.inf, np.inf, np.inf, 2, 4, 2, 3]]]


@pytest.mark.parametrize("seed", range(12))
def test_no_zero_that_a_transposed_conv_inserts_meets_an_infinity(seed):
    random = np.random.default_rng(seed)
    kernel, strides, dilations = (random.integers(1, most, 2).tolist() for most in (5, 4, 3))
    group = int(random.integers(1, 3))
    x, w = normal(2, 2 * group, 4, 5, seed=seed), normal(2 * group, 3, *kernel, seed=seed)
    poisoned = w if seed % 3 == 0 else x
    poisoned.flat[random.integers(poisoned.size)] = np.inf
    body = f"y = ConvTranspose<strides={strides}, dilations={dilations}, group={group}>(x, w)"
    result = run(body, x=x, w=w) if seed % 4 == 0 else run(body, constants={"w": w}, x=x)
    np.testing.assert_allclose(result, transposed_conv(x, w, strides, dilations, group), atol=1e-5)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resizing_gives_no_nan_where_an_infinity_has_no_weight(mode):
    body = f'y = Resize<mode="{mode}", coordinate_transformation_mode="asymmetric">(x, "", scales)'
    result = run(body, constants={"scales": floats(1, 2)}, x=floats([1, 2, np.inf, 4, 5, 6]))
    assert result[0, ::2].tolist() == [1, 2, np.inf, 4, 5, 6]


@every_target
@pytest.mark.parametrize("scale", [7, 3, 49, 2**-130, floats(7, 41)], ids=str)
def test_quantising_sends_ties_to_the_even_step(scale, target):
    steps, scale = np.repeat(np.arange(-100, 100) + 0.5, 2).reshape(-1, 2), np.float32(scale)
    constants = {"s": scale, "z": np.full(scale.shape, 3, np.int8)}
    x = (steps * scale).astype(np.float32)
    result = run("y = QuantizeLinear(x, s, z)", constants=constants, options={"target": target}, x=x)
    np.testing.assert_array_equal(result, np.rint(steps) + 3)


@pytest.mark.parametrize("divisor", [7, 49, 1e-39, 3e38])
@pytest.mark.parametrize("body", ["y = Div(x, d)", "m = MatMul(x, eye) y = Div(m, d)"], ids=["alone", "after a matmul"])
def test_a_division_by_a_constant_is_a_division(body, divisor):
    divisor = np.float32(divisor)
    x = (np.linspace(-1, 1, 64) * float(divisor)).astype(np.float32).reshape(2, 32)
    result = run(body, constants={"d": divisor, "eye": np.eye(32, dtype=np.float32)}, x=x)
    np.testing.assert_array_equal(result, x / divisor)


def test_an_average_of_equal_whole_numbers_is_that_number():
    x = np.broadcast_to(np.arange(1, 65, dtype=np.float32)[:, None, None], (1, 64, 9, 9))
    for result in run("y = AveragePool<kernel_shape=[7,7], pads=[3,3,3,3]>(x) z = GlobalAveragePool(x)", "y, z", x=x):
        np.testing.assert_array_equal(result, np.broadcast_to(x[..., :1, :1], result.shape))


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64", "uint64"])
def test_an_integer_mean_is_exact_at_any_size(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.random.default_rng(0).integers(low, high, (40, 7), dtype)
    x[0], x[1], x[2] = high, low, [high, low, 0, 0, 0, 0, 0]
    result = run("y = ReduceMean<keepdims=0>(x, last)", constants={"last": [-1]}, x=x)
    assert result.tolist() == [int(Fraction(sum(row), 7)) for row in x.tolist()]


@pytest.mark.parametrize(("dtype", "unit"), [("int32", 10**4), ("int32", 4 * 10**8), ("int64", 10**12)])
def test_an_integer_norm_does_not_overflow_midway(dtype, unit):
    highest = np.iinfo(dtype).max
    x = np.array([[3 * unit, -4 * unit], [highest, 0]], dtype)
    assert run("y = ReduceL2<keepdims=0>(x, last)", constants={"last": [-1]}, x=x).tolist() == [5 * unit, highest]


NORMS = {
    "layer": "y = LayerNormalization<epsilon=1e-12>(x, ones, bias)",
    "spelled out": """m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, last) e = Add(v, epsilon)
                      q = Sqrt(e) n = Div(d, q) y = Add(n, bias)""",
    "after a product": "p = Mul(x, x) y = LayerNormalization<epsilon=1e-12>(p, ones, bias)",
    "instance": "n = InstanceNormalization<epsilon=1e-12>(x, gains, zeros) y = Add(n, bias)",
    "group": "n = GroupNormalization<epsilon=1e-12, num_groups=4>(x, gains, zeros) y = Add(n, bias)",
    "mean and variance": "n = MeanVarianceNormalization<axes=[2]>(x) y = Add(n, bias)",
}


@pytest.mark.parametrize(("dtype", "width"), [("float32", 768), ("float32", 5001), ("float64", 771)])
@pytest.mark.parametrize("name", NORMS)
def test_the_norm_of_a_constant_row_is_its_bias(name, dtype, width):
    x = np.repeat(np.array([[[1234.567], [0.1], [777.7], [98765.4]]], dtype), width, -1)
    arrays = {
        "ones": np.ones(width),
        "bias": normal(width),
        "gains": np.ones(4),
        "zeros": np.zeros(4),
        "epsilon": 1e-12,
    }
    constants = {key: np.asarray(value, dtype) for key, value in arrays.items()} | {"last": [-1]}
    result = run(NORMS[name], constants=constants, x=x)
    np.testing.assert_array_equal(result, np.broadcast_to(constants["bias"], x.shape))


def test_the_log_of_a_sum_of_exponentials_keeps_its_small_terms():
    x = floats([0, -20, -21], [-30, 0, -30])
    result = run("e = Exp(x) s = ReduceSum(e, last) y = Log(s)", constants={"last": [-1]}, x=x)
    np.testing.assert_allclose(result, np.log(np.exp(x.astype(np.float64)).sum(-1, keepdims=True)), atol=1e-7)


def test_a_product_is_rounded_before_another_op_takes_it():
    x, q = normal(4, 64), np.arange(64, dtype=np.uint8)
    assert not run("a = Mul(x, z) b = Mul(u, v) d = Sub(a, b) y = Sqrt(d)", x=x, z=x + 1, u=x + 1, v=x).any()
    body = "a = DequantizeLinear(p, s) b = DequantizeLinear(q, s) y = Sub(a, b)"
    assert not run(body, constants={"s": 0.1}, p=q, q=q).any()
    assert run("p = Mul(x, s) q = Add(p, h) y = Floor(q)", constants={"s": 10.0, "h": -7.0}, x=floats(0.7)) == 0


def test_a_running_sum_never_goes_down_or_overflows_midway():
    x = np.maximum(normal(4, 300), 0)
    assert (np.diff(run("y = CumSum(x, last)", constants={"last": -1}, x=x)) >= 0).all()
    x = floats(-3e38, 3e38, 3e38, -3e38)
    np.testing.assert_array_equal(run("y = CumSum(x, last)", constants={"last": -1}, x=x), np.cumsum(x))


def test_a_batch_norm_of_its_own_mean_is_its_bias():
    mean = floats(1234.567, 0.1, 777.7, 98765.4)
    constants = {"s": mean * 0 + 1, "b": mean * 0 + 0.3, "m": mean, "v": mean * 0}
    result = run("y = BatchNormalization(x, s, b, m, v)", constants=constants, x=np.tile(mean[:, None], (1, 1, 8)))
    assert (result == np.float32(0.3)).all()


@pytest.mark.parametrize("exponent", [0.5, -0.5])
def test_a_power_of_a_half_is_no_square_root_at_minus_zero_or_minus_infinity(exponent):
    result = run("y = Pow(x, p)", constants={"p": exponent}, x=floats(-np.inf, -0.0, 4))
    assert result.tolist() == ([np.inf, 0, 2] if exponent > 0 else [0, np.inf, 0.5])


def test_a_long_quantised_sum_does_not_wrap_around():
    body = "a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = MatMul(a, b)"
    constants = {"s": 0.01, "w": np.full((70000, 2), 127, np.int8)}
    result = run(body, constants=constants, x=np.full((1, 70000), 255, np.uint8))
    np.testing.assert_allclose(result, 70000 * 2.55 * 1.27, rtol=1e-3)


def test_a_pool_is_not_moved_before_weights_that_promise_something():
    body = "c = Conv(x, w) y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)"
    x, w = normal(1, 16, 8, 8), normal(16, 16, 1, 1)
    x[:, 3], w[:, 3] = np.finfo(np.float32).min, 0
    assert np.isfinite(run(body, constants={"w": w}, x=x)).all()
    x = (9e6 + np.arange(8, dtype=np.float32) ** 2).reshape(1, 2, 2, 2)
    x[0, 0, 0, 0] += 1
    assert run(body, constants={"w": floats(1, -1).reshape(1, 2, 1, 1)}, x=x) == -27.75


@every_target
class TestEveryMethod:
    """Whole graphs whose later ops turn a small error into a wrong answer."""

    @pytest.fixture(autouse=True)
    def fewest_products(self, force):
        force("winograd", "paired", "strassen")

    def test_a_conv_of_squares_is_not_negative(self, target):
        x = np.maximum(normal(1, 32, 24, 24), 0)
        x[:, :, 7:15, 7:15] = 0
        body, w = "s = Mul(x, x) e = Conv<pads=[1,1,1,1]>(s, w) y = Sqrt(e)", np.abs(normal(32, 32, 3, 3))
        result = run(body, constants={"w": w}, options={"target": target}, x=x)
        assert (result >= 0).all()
        assert not result[:, :, 8:14, 8:14].any()

    def test_a_filter_bank_has_a_logarithm(self, target):
        power = normal(1, 300, 513) ** 2 * np.where(np.arange(513) < 256, 1e9, 1).astype(np.float32)
        bank = np.maximum(0, 1 - np.abs(np.arange(513)[:, None] - 4 * np.arange(128)) / 5).astype(np.float32)
        result = run("m = MatMul(x, w) y = Log(m)", constants={"w": bank}, options={"target": target}, x=power)
        np.testing.assert_allclose(result, np.log(power.astype(np.float64) @ bank), atol=1e-5)

    def test_whole_numbers_survive_a_scale_and_a_cast(self, target):
        random = np.random.default_rng(0)
        x, w = (random.integers(-9, 10, shape).astype(np.float32) for shape in ((1, 128, 300), (300, 200)))
        body, constants = "m = MatMul(x, w) d = Div(m, three) y = Cast<to=6>(d)", {"w": w, "three": 3.0}
        result = run(body, constants=constants, options={"target": target}, x=x * 3)
        np.testing.assert_array_equal(result, x @ w)

    def test_equal_columns_tie(self, target):
        w = np.tile(normal(200, 8), (1, 12))
        result = run("y = MatMul(x, w)", constants={"w": w}, options={"target": target}, x=normal(1, 128, 200))
        np.testing.assert_array_equal(result, np.tile(result[..., :8], 12))

    def test_the_batch_of_a_recurrent_op_is_its_second_axis(self, target):
        weights = {"d": normal(48, 48) / 7, "w": normal(1, 48, 48) / 7, "r": normal(1, 48, 48) / 7}
        proto = model("float[3,4,48] x", "m = MatMul(x, d) y = RNN<hidden_size=48>(m, w, r)", **weights)
        compiled, x = compiler.compile(proto, target=target), normal(3, 4, 48)
        (before,) = compiled.run([x])
        x[:, 1] *= 3
        np.testing.assert_array_equal(compiled.run([x])[0][:, :, 0], before[:, :, 0])

    def test_a_head_is_not_spoilt_by_features_that_only_its_siblings_read(self, target):
        x, weights = normal(1, 256, 256), {name: normal(256, 256, seed=ord(name)) for name in "uvw"}
        x[..., ::2] *= 1e4
        weights["u"][::2] = 0
        proto = model("float[1,256,256] x", "a = MatMul(x, u) b = MatMul(x, v) c = MatMul(x, w)", "a, b, c", **weights)
        compiled = compiler.compile(proto, target=target)
        assert compiled.pass_counts()["combine_parallel_dense"] == 1
        np.testing.assert_allclose(compiled.run([x])[0], reference(proto, {"x": x})[0], atol=1e-4)
