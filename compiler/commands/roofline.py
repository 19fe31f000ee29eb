"""Measures how fast this machine multiplies and reads, with loops that do nothing else."""

import math
import timeit
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from compiler.codegen.kernel_code import compile_kernels
from compiler.ir.graph import BFLOAT16, FLOAT32, INT8, INT32, UINT8, DType, TensorType
from compiler.ir.layout import Layout
from compiler.kernels.gemm.products import Bfloat16Products, Products, products_for
from compiler.kernels.kernel import Kernel
from compiler.llvm.address import Address
from compiler.llvm.emitter import Emitter
from compiler.llvm.values import Value
from compiler.runtime.memory import allocate
from compiler.runtime.native import Library
from compiler.runtime.thread_pool import NativeCall, ThreadPool
from compiler.target import Target

_PRODUCTS = {FLOAT32: Products(FLOAT32), BFLOAT16: Bfloat16Products(FLOAT32), UINT8: products_for(UINT8, INT8)}
_SUMS = 10  # independent ones: enough to hide the latency of two units, and few enough for 16 registers
_ITERATIONS = 200_000
_STREAMS = 4  # a core's prefetchers fetch more for several than for one
_READ_BYTES = 32 << 20  # by each thread, at least, in one timing
_SMALLEST, _LARGEST = 16 << 10, 512 << 20  # bytes that a read rate is measured for


@dataclass(frozen=True)
class _Loop(Kernel):
    """The only operand has a row for each thread."""

    kind = "limit"

    @property
    def tasks(self) -> int:
        return self.operands[0].shape[0]


@dataclass(frozen=True)
class _Multiply(_Loop):
    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        products = _PRODUCTS[self.operands[0].dtype]
        row = (addresses[0] + task * self.operands[0].shape[1]).as_type(products.sums)
        sums = [code.variable((row + at * code.lanes).load(code.lanes)) for at in range(_SUMS)]
        scalar = products.scalar(code, row)
        parts, left = products.factor(code, sums[0].get()), code.variable(code.index(_ITERATIONS))
        with code.forever() as done:  # tested at its end, or LLVM keeps two copies of the sums
            # Each sum is its own factor, so that no product can be lifted out of the loop.
            for total in sums:
                factor = [total.get().bits_as(part.dtype) for part in parts]
                total.set(products.accumulate(code, total.get(), scalar, factor))
            left.set(left.get() - 1)
            code.leave_if(left.get().equals(0), done)
        row.store(reduce(add, (total.get() for total in sums)))


@dataclass(frozen=True)
class _Read(_Loop):
    passes: int

    def emit(self, code: Emitter, addresses: Sequence[Address], task: Value) -> None:
        length = self.operands[0].shape[1]
        row, share = addresses[0] + task * length, length // _STREAMS
        sums = [code.variable(code.vector(0, INT32)) for _ in range(2 * _STREAMS)]
        with code.loop(0, self.passes), code.loop(0, share, 2 * code.lanes) as position:
            for at, total in enumerate(sums):
                total.set(total.get() + (row + position + (at // 2 * share + at % 2 * code.lanes)).load(code.lanes))
        row.store(reduce(add, (total.get() for total in sums)))


class Roofline:
    """Each is measured when it is first needed, on all the threads together."""

    def __init__(self, target: Target, threads: int) -> None:
        self._target, self._threads = target, threads
        self.flop_rates: dict[str, float] = {}  # for each dtype
        self.byte_rates: dict[int, float] = {}  # for each size of the data

    def flop_rate(self, dtype: DType) -> float:
        """Of plain multiply-adds on such operands."""
        dtype = dtype if dtype in _PRODUCTS else FLOAT32
        if dtype.name not in self.flop_rates:
            flops = 2 * _ITERATIONS * _SUMS * self._target.lanes * _PRODUCTS[dtype].terms * self._threads
            self.flop_rates[dtype.name] = flops / self._seconds(_Multiply(self._rows(1024, dtype)))
        return self.flop_rates[dtype.name]

    def byte_rate(self, nbytes: int) -> float:
        """Of reading this much again and again, from whichever cache holds it. Sizes are rounded down."""
        size = 1 << min(max(nbytes, _SMALLEST), _LARGEST).bit_length() - 1
        if size not in self.byte_rates:
            share = max(size // self._threads // 1024, 1) * 1024
            passes = math.ceil(_READ_BYTES / share)
            loop = _Read(self._rows(share // INT32.itemsize, INT32), passes)
            self.byte_rates[size] = self._threads * share * passes / self._seconds(loop)
        return self.byte_rates[size]

    def _rows(self, length: int, dtype: DType) -> tuple[Layout]:
        return (Layout.dense(TensorType((self._threads, length), dtype)),)

    def _seconds(self, loop: _Loop) -> float:
        memory = allocate(loop.operands[0].size * loop.operands[0].dtype.itemsize)
        memory[:] = 0  # untouched pages are all one page
        library = Library(compile_kernels({loop: loop.kind}, self._target)[0], [loop.kind])
        pool = ThreadPool(
            [NativeCall(library, loop.kind, np.array([memory.ctypes.data]), loop.tasks)], self._threads, 0
        )
        return min(timeit.repeat(pool.run, number=1, repeat=7))
