"""Gets inputs to the kernels and outputs from them. Small ones are copied, and large ones are used where they lie."""

import mmap
import weakref

import numpy as np

from compiler.ir.graph import Array
from compiler.runtime.artifact import Port

_VECTOR = 64  # bytes: an operand's best alignment, and the farthest that a kernel reads past its end
_KEPT_BLOCKS = 2  # a caller's loop still holds one result while it asks for the next


class CopiedPort:
    def __init__(self, port: Port, memory: Array) -> None:
        self._view = port.view(memory)

    def put(self, array: Array) -> None:
        self._view[...] = array

    def take(self) -> Array:
        return self._view.copy()


class DirectPort(CopiedPort):
    """It rewrites its entries in `operands`, the table of addresses that the steps read."""

    def __init__(self, port: Port, memory: Array, operands: Array) -> None:
        super().__init__(port, memory)
        self._operands, self._uses = operands, np.array(port.uses, int)
        self._distances = operands[self._uses] - self._view.ctypes.data
        self._lent: list[tuple[Array, weakref.ref[Array]]] = []
        self._result = self._view

    def _point_at(self, address: int) -> None:
        self._operands[self._uses] = self._distances + address

    def put(self, array: Array) -> None:
        address = array.ctypes.data
        # The page after the caller's array may not be readable.
        if array.flags.c_contiguous and array.flags.aligned and -(address + array.nbytes) % mmap.PAGESIZE >= _VECTOR:
            self._point_at(address)
        else:
            super().put(array)
            self._point_at(self._view.ctypes.data)

    def open_result(self) -> None:
        """Fresh memory costs a fault for each page, so a result that nobody can see any more is used again."""
        block = next((block for block, holder in self._lent if holder() is None), None)
        if block is None:
            block = np.empty(self._view.nbytes + 2 * _VECTOR, np.uint8)
        # Every view of the result keeps `holder` alive: NumPy shortens chains of views only up to a memoryview.
        holder = np.frombuffer(block.data, self._view.dtype, self._view.size, -block.ctypes.data % _VECTOR)
        others = [entry for entry in self._lent if entry[0] is not block]
        self._lent = [(block, weakref.ref(holder)), *others][:_KEPT_BLOCKS]
        self._result = holder.reshape(self._view.shape)
        self._point_at(holder.ctypes.data)

    def take(self) -> Array:
        result, self._result = self._result, self._view
        return result


def open_port(port: Port, memory: Array, operands: Array) -> CopiedPort:
    return CopiedPort(port, memory) if port.uses is None else DirectPort(port, memory, operands)
