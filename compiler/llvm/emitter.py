"""Control flow and variables inside one generated function."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir

from compiler.ir.graph import UINT8, Array, DType
from compiler.llvm.address import Address
from compiler.llvm.values import INDEX, POINTER, Index, Value, literal, llvm_type
from compiler.target import CACHE_LINE, Target, aligned


@dataclass(frozen=True)
class Variable:
    """A stack slot, which LLVM turns into a register."""

    slot: Any
    like: Value

    def get(self) -> Value:
        like = self.like
        return Value(like.builder, like.builder.load(self.slot), like.dtype, like.lanes)

    def set(self, value: Value | float) -> None:
        self.like.builder.store(self.like.like(value).llvm, self.slot)


KERNEL_SIGNATURE = ir.FunctionType(llvm_type(INDEX), [POINTER, llvm_type(INDEX), POINTER])


class Emitter:
    """Writes one function. A kernel takes its operands' addresses, a task, and its thread's scratch memory."""

    def __init__(self, module: Any, name: str, target: Target, signature: Any = KERNEL_SIGNATURE) -> None:
        function = ir.Function(module, signature, name)
        self.scratch_sizes: list[int] = []
        function.attributes.add("nounwind")
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.builder = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.builder.block))
        self.target, self.lanes = target, target.lanes
        self.words = Address(self.builder, function.args[0], INDEX)
        self.number = Value(self.builder, function.args[1], INDEX)
        self.result = self.variable(self.index(0))

    def finish(self) -> None:
        self.builder.ret(self.result.get().llvm)

    def subroutine(self) -> "Emitter":
        """For another function of the module, with a kernel's signature. LLVM's time grows faster than a function."""
        inner = Emitter(self.builder.module, self.builder.module.get_unique_name("part"), self.target)
        inner.builder.function.linkage, inner.scratch_sizes = "internal", self.scratch_sizes
        return inner

    def hand_over(self, subroutine: "Emitter", words: Address, task: Value) -> None:
        """Returns what the subroutine does."""
        arguments = [words.llvm, task.llvm, self.builder.function.args[2]]
        self.builder.ret(self.builder.call(subroutine.builder.function, arguments, tail=True))

    def widened_for(self, dtypes: Iterable[DType]) -> "Emitter":
        """With as many lanes as fill a register, if all these dtypes are narrower than 32 bits."""
        factor = max(4 // max(dtype.itemsize for dtype in dtypes), 1)
        return self.with_lanes(self.target.lanes * factor) if self.lanes > 1 else self

    def with_lanes(self, lanes: int) -> "Emitter":
        other = copy.copy(self)
        other.lanes = lanes
        return other

    def index(self, number: Index) -> Value:
        return number if isinstance(number, Value) else literal(self.builder, number, INDEX)

    def vector(self, number: Any, dtype: DType) -> Value:
        return literal(self.builder, number, dtype, self.lanes)

    def pointer(self, word: Address, dtype: DType) -> Address:
        """The pointer that is stored at `word`."""
        return Address(self.builder, self.builder.load(word.llvm, typ=POINTER), dtype)

    def variable(self, initial: Value) -> Variable:
        variable = Variable(self._entry.alloca(initial.llvm.type), initial)
        variable.set(initial)
        return variable

    def scratch(self, elements: int, dtype: DType) -> Address:
        start = Address(self._entry, self.builder.function.args[2], UINT8) + sum(self.scratch_sizes)
        self.scratch_sizes.append(aligned(elements * dtype.itemsize))
        return Address(self.builder, start.llvm, dtype)

    def table(self, numbers: Array) -> Address:
        data = bytearray(np.array(numbers, INDEX).tobytes())
        contents = ir.Constant(ir.ArrayType(llvm_type(UINT8), len(data)), data)
        table = ir.GlobalVariable(self.builder.module, contents.type, self.builder.module.get_unique_name("table"))
        table.initializer, table.global_constant, table.linkage, table.align = contents, True, "private", CACHE_LINE
        return Address(self.builder, self.builder.bitcast(table, POINTER), INDEX)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self.builder.if_then(condition.llvm):
            yield

    @contextmanager
    def forever(self) -> Iterator[Any]:
        """Repeats its body. It yields the block after the loop, for `leave_if`."""
        body, after = self.builder.append_basic_block(), self.builder.append_basic_block()
        self.builder.branch(body)
        self.builder.position_at_end(body)
        yield after
        self.builder.branch(body)
        self.builder.position_at_end(after)

    def leave_if(self, condition: Value, after: Any) -> None:
        rest = self.builder.append_basic_block()
        self.builder.cbranch(condition.llvm, after, rest)
        self.builder.position_at_end(rest)

    @contextmanager
    def loop(self, start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
        counter = self.variable(self.index(start))
        with self.forever() as after:
            position = counter.get()
            self.leave_if(position >= stop, after)
            yield position
            counter.set(position + step)

    def pieces(
        self, extent: int, size: int, start: Index = 0, stop: Index | None = None
    ) -> Iterator[tuple[Index, int]]:
        """Walks `range(extent)[start:stop]`, giving each piece's position and length.

        The caller's loop body runs at most twice: once inside a loop over the whole pieces, and once for the tail.
        `start` and `stop` are multiples of `size`.
        """
        whole = extent - extent % size
        end = self.index(extent if stop is None else stop)
        if whole:
            with self.loop(start, end.at_most(whole), size) as position:
                yield position, size
        if whole < extent:
            with self.when(end > whole):
                yield whole, extent - whole
