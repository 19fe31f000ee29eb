"""Graphs that other compilers have got wrong."""

import numpy as np
import onnx
import pytest

import compiler
from tests.compiler.graphs import check, every_target, model, normal


def run(proto, *inputs, **options):
    return compiler.compile(proto, **options).run(inputs)[0]


def test_a_zero_pad_is_not_a_max_pools_padding():
    proto = model("float[1,2,4,4] x", "p = Pad(x, pads) y = MaxPool<kernel_shape=[2,2]>(p)", pads=[0, 0, 1, 1] * 2)
    result = run(proto, -np.ones((1, 2, 4, 4), np.float32))
    np.testing.assert_array_equal(result[0, 1], np.pad(-np.ones((3, 3)), 1))


def test_a_full_shaped_constant_after_a_grouped_conv_is_no_bias():
    body = "c = Conv<group=2>(x, w) a = Add(c, full) y = Mul(a, full)"
    check(model("float[1,4,4,4] x", body, w=normal(4, 2, 1, 1), full=normal(1, 4, 4, 4)))


def test_an_identity_transpose_transposes_nothing():
    check(model("float[4,4] x", "t = Transpose<perm=[0,1]>(x) y = MatMul(t, w)", w=normal(4, 4)))


def test_statistics_without_keepdims_broadcast_along_the_other_axis():
    body = """m = ReduceMean<keepdims=0>(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean<keepdims=0>(s, last)
              q = Sqrt(v) y = Div(d, q)"""
    check(model("float[5,5] x", body, last=[-1]))


def test_a_constant_of_higher_rank_raises_the_rank():
    proto = model("float[3,4] x", "m = MatMul(x, w) y = Mul(m, c)", w=normal(4, 5), c=normal(1, 1, 1))
    assert check(proto).run([normal(3, 4)])[0].shape == (1, 3, 5)


def test_biases_of_different_heights_are_not_joined():
    body = "a = Gemm(x, wa, ba) b = Gemm(x, wb, bb) c = Gemm(x, wc, ba)"
    constants = {"wa": normal(40, 4), "wb": normal(40, 5), "wc": -normal(40, 4), "ba": normal(1, 4), "bb": normal(2, 5)}
    assert check(model("float[2,40] x", body, "a, b, c", **constants)).pass_counts()["combine_parallel_dense"] == 1


@every_target
@pytest.mark.parametrize("weights_are_constant", [True, False])
def test_byte_products_do_not_saturate(weights_are_constant, target):
    a, b = np.full((1, 8), 255, np.uint8), np.full((8, 1), 127, np.int8)
    if weights_are_constant:
        result = run(model("uint8[1,8] a", "y = MatMulInteger(a, b)", b=b), a, target=target)
    else:
        result = run(model("uint8[1,8] a, int8[8,1] b", "y = MatMulInteger(a, b)"), a, b, target=target)
    assert result.tolist() == [[259_080]]


def test_ceil_mode_does_not_count_what_lies_past_the_padding():
    body = "y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1, count_include_pad=1>(x)"
    along_an_axis = [2 / 3, 1, 1, 1, 1 / 2]
    result = run(model("float[1,1,8,8] x", body), np.ones((1, 1, 8, 8), np.float32))
    np.testing.assert_allclose(result[0, 0], np.outer(along_an_axis, along_an_axis), rtol=1e-6)


def test_softmax_before_opset_13_spans_all_later_axes():
    result = run(model("float[2,3,4] x", "y = Softmax<axis=1>(x)", opset=11), normal(2, 3, 4))
    np.testing.assert_allclose(result.sum(axis=(1, 2)), 1, rtol=1e-6)


def recurrent(op, gates, attributes, directions=1, shape="4,2,5"):
    sizes = {"w": (directions, gates * 6, 5), "r": (directions, gates * 6, 6), "b": (directions, gates * 12)}
    body = f"y, h = {op}<hidden_size=6, {attributes}>(x, w, r, b, lengths)"
    weights = {name: normal(*size) / 2 for name, size in sizes.items()}
    return model(f"float[{shape}] x", body, "y, h", lengths=np.array([4, 2], np.int32), **weights)


@pytest.mark.parametrize(
    ("op", "gates", "attributes"),
    [
        ("GRU", 3, "clip=0.3"),
        ("GRU", 3, "linear_before_reset=1"),
        ("GRU", 3, 'activations=["HardSigmoid", "LeakyRelu"], activation_alpha=[0.3, 0.2], activation_beta=[0.4]'),
        ("GRU", 3, 'direction="bidirectional"'),
        ("LSTM", 4, 'direction="reverse", input_forget=1'),
        ("LSTM", 4, 'direction="bidirectional"'),
        ("RNN", 1, 'activations=["Relu"]'),
    ],
)
def test_recurrent_attributes_are_honoured(op, gates, attributes):
    check(recurrent(op, gates, attributes, directions=1 + ("bidirectional" in attributes)))


def test_a_batch_first_gru_is_the_same_gru():
    x = normal(4, 2, 5)
    swapped = run(recurrent("GRU", 3, "layout=1", shape="2,4,5"), x.swapaxes(0, 1))
    np.testing.assert_allclose(swapped.transpose(1, 2, 0, 3), run(recurrent("GRU", 3, "layout=0"), x), atol=1e-6)


def test_an_unknown_activation_is_refused():
    with pytest.raises(compiler.UnsupportedError, match="ScaledTanh"):
        compiler.compile(recurrent("GRU", 3, 'activations=["Sigmoid", "ScaledTanh"]'))


def test_a_fused_intermediate_that_is_an_output_is_still_produced():
    body = "c = Conv(x, w) s = Mul(c, k) r = Relu(s) y = Neg(r)"
    check(model("float[1,4,5,5] x", body, "c, s, r, y", w=normal(4, 4, 3, 3), k=normal(4, 1, 1)))


def test_a_relu_stays_before_symmetric_quantisation():
    body = "r = Relu(x) q = QuantizeLinear(r, scale, zero) y = DequantizeLinear(q, scale, zero)"
    assert run(model("float[2] x", body, scale=0.5, zero=np.int8(0)), np.array([-3, 3], np.float32)).tolist() == [0, 3]


def test_local_functions_take_attributes_and_a_constant_if_takes_its_branch():
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]>
        graph (float[3] x) => (float[3] y) {
            a = own.leak<slope = 0.5>(x)
            b = own.leak(a)
            size = Size(x)
            three = Constant<value_int = 3>()
            fits = Equal(size, three)
            y = If(fits) <then_branch = yes () => (float[3] z) { z = Neg(b) },
                          else_branch = no () => (float z) { z = Det(x) }>
        }
        <domain: "own", opset_import: ["": 20]>
        leak <slope: float = 0.25> (input) => (output) { output = LeakyRelu<alpha: float = @slope>(input) }
    """)
    assert run(proto, np.array([-8, 0, 8], np.float32)).tolist() == [1, 0, -8]


def test_a_function_that_calls_itself_is_refused():
    proto = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 20, "own": 1]> graph (float[3] x) => (float[3] y) { y = own.again(x) }
        <domain: "own", opset_import: ["": 20, "own": 1]> again (input) => (output) { output = own.again(input) }
    """)
    with pytest.raises(compiler.UnsupportedError, match="nest more than"):
        compiler.compile(proto)
