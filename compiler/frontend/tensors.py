"""ONNX's tensors and element types as NumPy's."""

import numpy as np
import onnx

from compiler.errors import ModelError, UnsupportedError
from compiler.ir.graph import BOOL, FLOAT32, FLOAT64, HALVES, Array, DType

_INTEGERS = (np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))
_SUPPORTED: dict[int, DType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in (BOOL, *_INTEGERS, *HALVES, FLOAT32, FLOAT64)
}


def element_dtype(element_type: int) -> DType:
    if element_type not in _SUPPORTED:
        if element_type not in onnx.helper.get_all_tensor_dtypes():
            raise ModelError(f"{element_type} is not an element type")
        raise UnsupportedError(f"{onnx.TensorProto.DataType.Name(element_type).lower()} tensors are not supported")
    return _SUPPORTED[element_type]


def tensor_array(tensor: onnx.TensorProto, data: memoryview | None = None) -> Array:
    """`data` stands for the tensor's `raw_data`, and is not copied."""
    dtype = element_dtype(tensor.data_type)
    if onnx.external_data_helper.uses_external_data(tensor):
        raise ModelError(f"the data of tensor {tensor.name!r} is in another file; pass the model's path instead")
    damaged = ModelError(f"tensor {tensor.name!r} is damaged: its data is not {dtype}{list(tensor.dims)}")
    if min(tensor.dims, default=0) < 0:
        raise damaged
    try:
        return onnx.numpy_helper.to_array(tensor) if data is None else np.frombuffer(data, dtype).reshape(tensor.dims)
    except ValueError as error:
        raise damaged from error
