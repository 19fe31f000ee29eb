"""The reference sums integers exactly, also on CPUs where ONNX Runtime's own byte products saturate."""

import numpy as np
import onnx
import pytest

from bench_suite.reference import open_session, reference_outputs
from tests.compiler.graphs import model

ONE = np.float32(1)
SCALE = np.float32(2**11)


def random_bytes(dtype, *shape):
    return np.random.default_rng(shape).integers(0, 256, shape).astype(dtype)


def with_contrib_ops(proto):
    proto.opset_import.add(domain="com.microsoft", version=1)
    return proto


# Each multiplies x [16, 64] by w [64, 24]. The flag says whether it then quantises by SCALE.
AS_IMAGE = "i = Reshape(x, image) t = Transpose(w) f = Reshape(t, filters)"
PRODUCTS = {
    "MatMulInteger": ("y = MatMulInteger(x, w, xz, wz)", False),
    "QLinearMatMul": ("y = QLinearMatMul(x, one, xz, w, one, wz, scale, xz)", True),
    "ConvInteger": (f"{AS_IMAGE} y = ConvInteger(i, f, xz, wz)", False),
    "QLinearConv": (f"{AS_IMAGE} y = QLinearConv(i, one, xz, f, one, wz, scale, xz)", True),
    "MatMulIntegerToFloat": ("y = com.microsoft.MatMulIntegerToFloat(x, w, one, one, xz, wz)", False),
    "QGemm": ("y = com.microsoft.QGemm(x, one, xz, w, one, wz)", False),
}


BYTES = [("uint8", "int8"), ("int8", "int8"), ("uint8", "uint8")]
CASES = [(op, *types) for op in PRODUCTS for types in BYTES] + [("ConvInteger", "int8", "uint8")]


@pytest.mark.parametrize(("op", "data", "weights"), CASES)
@pytest.mark.parametrize("zero", [0, 3])
def test_products_of_bytes_are_exact(op, zero, data, weights):
    (body, requantises), x, w = PRODUCTS[op], random_bytes(data, 16, 64), random_bytes(weights, 64, 24)
    zeros = {"xz": np.array(100, data), "wz": np.array(zero, weights)}
    proto = model(f"{data}[16,64] x", body, w=w, one=ONE, scale=SCALE, image=[16, 64, 1], filters=[24, 64, 1], **zeros)
    exact = (x.astype(int) - 100) @ (w.astype(int) - zero)
    if requantises:
        exact = (np.rint(exact / SCALE) + 100).clip(np.iinfo(data).min, np.iinfo(data).max)
    np.testing.assert_array_equal(open_session(with_contrib_ops(proto)).run(None, {"x": x})[0].reshape(16, 24), exact)


def test_a_dynamically_quantised_matmul_is_exact():
    x, w = random_bytes("uint8", 16, 64).astype(np.float32), random_bytes("int8", 64, 24)
    x[0, :2] = 0, 255
    proto = with_contrib_ops(model("float[16,64] x", "y = com.microsoft.DynamicQuantizeMatMul(x, w, s)", w=w, s=ONE))
    np.testing.assert_array_equal(open_session(proto).run(None, {"x": x})[0], x @ w)


def test_weights_in_inputs_branches_functions_and_external_data_are_found(tmp_path):
    x, w = random_bytes("uint8", 16, 64), random_bytes("int8", 64, 24)
    branch = "g () => (int32[16,24] r) { r = MatMulInteger(x, w) }"
    body = f"a = MatMulInteger(x, v) b = own.f(x, w) c = If<then_branch={branch}, else_branch={branch}>(yes)"
    proto = model("uint8[16,64] x, int8[64,24] v", body, "a, b, c", w=w, yes=True)
    proto.opset_import.add(domain="own", version=1)
    header = '<domain: "own", opset_import: ["": 20]> f (p, q) => (s)'
    proto.functions.append(onnx.parser.parse_function(header + "{ s = MatMulInteger(p, q) }"))
    onnx.save(proto, tmp_path / "model.onnx", save_as_external_data=True)
    (outputs,) = reference_outputs(tmp_path / "model.onnx", [[x, w]])
    np.testing.assert_array_equal(outputs, [x.astype(int) @ w] * 3)
