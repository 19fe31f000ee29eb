"""The inputs that a model declares, and the check of real shapes against them."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import onnx

from compiler.errors import InputError, ModelError, UnsupportedError, unknown_name
from compiler.frontend.convert import require_text
from compiler.frontend.tensors import element_dtype
from compiler.ir.graph import Array, DType, Shape


@dataclass(frozen=True)
class Declared:
    name: str
    dtype: DType
    dims: tuple[int | str, ...] | None  # a symbol's name, "?" for any extent; None for any rank

    @property
    def static_shape(self) -> Shape | None:
        if self.dims is None or any(isinstance(dim, str) for dim in self.dims):
            return None
        return tuple(map(int, self.dims))


def declared_inputs(graph: onnx.GraphProto, overridden: Collection[str] = ()) -> list[Declared]:
    """Those without a default, and then those whose default is overridden."""
    weights = {tensor.name for tensor in graph.initializer}
    require_text(value.name for value in (*graph.input, *graph.output))
    inputs = [_declared(value) for value in graph.input if value.name not in weights]
    inputs += [_declared(value) for value in graph.input if value.name in weights and value.name in overridden]
    if repeated := [name for name, count in Counter(entry.name for entry in inputs).items() if count > 1]:
        raise ModelError(f"two inputs are called {repeated[0]!r}")
    return inputs


def defaulted_inputs(model: onnx.ModelProto) -> list[str]:
    """Since IR version 4, an initializer that is also an input is its default. Before, each had to be an input."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return [value.name for value in model.graph.input if value.name in weights and model.ir_version >= 4]


def _declared(value: onnx.ValueInfoProto) -> Declared:
    if not value.type.HasField("tensor_type"):
        raise UnsupportedError(f"input {value.name!r} is not a tensor")
    tensor = value.type.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or "?"
        for dim in tensor.shape.dim
    )
    require_text(dim.dim_param for dim in tensor.shape.dim)
    try:
        return Declared(value.name, element_dtype(tensor.elem_type), dims if tensor.HasField("shape") else None)
    except UnsupportedError as error:
        raise UnsupportedError(f"input {value.name!r}: {error}") from None


def check_names(given: Collection[str], expected: Collection[str], *, partial: bool = False) -> None:
    valid = dict.fromkeys(expected)
    if unknown := [name for name in given if name not in valid]:
        raise InputError(unknown_name("input", unknown[0], valid))
    if not partial and (missing := [name for name in valid if name not in given]):
        raise InputError(f"missing input {missing[0]!r}" + f" and {len(missing) - 1} more" * (len(missing) > 1))


def check_inputs(declared: list[Declared], inputs: Mapping[str, Array]) -> None:
    check_names(inputs, [entry.name for entry in declared])
    for entry in declared:
        if (dtype := inputs[entry.name].dtype) != entry.dtype:
            raise InputError(f"input {entry.name!r} is {dtype}, but the model takes {entry.dtype}")
    check_shapes(declared, {name: array.shape for name, array in inputs.items()})


def check_shapes(declared: list[Declared], shapes: Mapping[str, Shape]) -> None:
    for entry in declared:
        if entry.name not in shapes or entry.dims is None:
            continue
        shape = shapes[entry.name]
        fits = len(shape) == len(entry.dims) and all(
            isinstance(dim, str) or dim == extent for dim, extent in zip(entry.dims, shape, strict=True)
        )
        if not fits:
            raise InputError(f"input {entry.name!r} has shape {list(shape)}, but the model takes {list(entry.dims)}")
