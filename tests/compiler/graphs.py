"""Small ONNX models written as text, and their check against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import compiler
from bench_suite.accuracy import output_error
from bench_suite.reference import open_session
from compiler.frontend.signature import declared_inputs
from compiler.target import TARGETS, missing_features

HOST_TARGETS = [target.name for target in TARGETS if not missing_features(target.features)]
every_target = pytest.mark.parametrize("target", HOST_TARGETS)


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), np.float32)


def model(inputs, body, outputs="y", opset=20, **constants):
    """`model("float[2,3] x", "y = Add(x, c)", c=array)`. Python floats become float32."""
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph ({inputs}) => ({outputs}) {{{body}}}'
    )
    for name, value in constants.items():
        array = np.asarray(value)
        is_python_float = array.dtype == np.float64 and not isinstance(value, np.ndarray | np.generic)
        proto.graph.initializer.append(
            onnx.numpy_helper.from_array(array.astype(np.float32) if is_python_float else array, name)
        )
    return proto


def repeated(template: str, count: int, separator: str = " ") -> str:
    """`#` is a copy's number, from 1, and `@` that of the one before."""
    return separator.join(template.replace("#", str(at + 1)).replace("@", str(at)) for at in range(count))


def nested_functions(depth, calls):
    """Each function calls the one before it `calls` times, and the first is a matmul."""
    proto = model("float[1,16] x", f"y = own.f{depth}(x, w)", w=np.eye(16, dtype=np.float32))
    proto.opset_import.add(domain="own", version=1)
    for level in range(depth + 1):
        body = repeated(f"x# = {f'own.f{level - 1}' if level else 'MatMul'}(x@, w)", calls if level else 1)
        header = f'<domain: "own", opset_import: ["": 20, "own": 1]> f{level} (x0, w) => (x{calls if level else 1})'
        proto.functions.append(onnx.parser.parse_function(f"{header} {{{body}}}"))
    return proto


def random_inputs(proto):
    return {
        entry.name: (normal(*entry.dims, seed=at) * (1 if entry.dtype.kind == "f" else 20)).astype(entry.dtype)
        for at, entry in enumerate(declared_inputs(proto.graph))
    }


def reference(proto, inputs):
    return open_session(proto).run(None, inputs)


def check(proto, inputs=None, tolerance=1e-5, **options):
    """Asserts that the compiled model agrees with the reference, and returns it."""
    inputs = inputs or random_inputs(proto)
    compiled = compiler.compile(proto, **{"threads": 1, **options})
    for name, actual, expected in zip(
        compiled.output_names, compiled.run(inputs), reference(proto, inputs), strict=True
    ):
        assert output_error(actual, expected) <= tolerance, name
    return compiled


def kinds(compiled):
    return [kernel["kind"] for kernel in compiled.profile(repeats=1)]
