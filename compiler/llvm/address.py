"""Typed pointers, and vector loads and stores at any stride."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

from compiler.ir.graph import BOOL, INT32, UINT8, DType
from compiler.ir.layout import Layout
from compiler.llvm.values import INDEX, Index, Value, call_external, literal, llvm_type, type_suffix


def offset_of(layout: Layout, position: Index) -> Index:
    """Where the element at `position`, in C order, lies."""
    offset: Index = 0
    axes = layout.merged().axes
    for extent, stride in axes[:0:-1]:
        offset, position = offset + position % extent * stride, position // extent
    return offset + position * axes[0][1] if axes else 0


def first_lanes(builder: Any, count: int, lanes: int) -> Value:
    return literal(builder, np.arange(lanes) < count, BOOL, lanes)


@dataclass(frozen=True)
class Address:
    builder: Any
    llvm: Any
    dtype: DType

    @property
    def _stored(self) -> DType:
        return UINT8 if self.dtype == BOOL else self.dtype

    def __add__(self, elements: Index) -> Address:
        if isinstance(elements, int):
            if elements == 0:
                return self
            elements = literal(self.builder, elements, INDEX)
        return replace(self, llvm=self.builder.gep(self.llvm, [elements.llvm], source_etype=llvm_type(self._stored)))

    def as_type(self, dtype: DType) -> Address:
        return replace(self, dtype=dtype)

    def load(self, lanes: int = 1, count: int | None = None, stride: int = 1, alignment: int | None = None) -> Value:
        """`count` elements into the first lanes. Memory past them is not touched."""
        count, stored = count or lanes, self._stored
        vector_type = llvm_type(stored, lanes)
        if lanes > 1 and stride == 0:
            return self.load(alignment=alignment).splat(lanes)
        if lanes > 1 and (stride != 1 or count == 1):
            vector = literal(self.builder, 0, self.dtype, lanes)
            for lane in range(count):
                vector = vector.with_lane(lane, (self + lane * stride).load())
            return vector
        if count == lanes:
            loaded = self.builder.load(self.llvm, typ=vector_type, align=alignment or stored.itemsize)
        else:
            operands = [self.llvm, first_lanes(self.builder, count, lanes).llvm, vector_type(None)]
            loaded = call_external(
                self.builder, f"llvm.masked.load.{type_suffix(stored, lanes)}.p0", vector_type, operands
            )
        return Value(self.builder, loaded, stored, lanes).to(self.dtype)

    def store(self, value: Value, count: int | None = None, stride: int = 1) -> None:
        count, stored = count or value.lanes, value.to(self._stored)
        if value.lanes > 1 and (stride != 1 or count == 1):
            for lane in range(count):
                (self + lane * stride).store(value.lane(lane))
        elif count == value.lanes:
            self.builder.store(stored.llvm, self.llvm, align=self._stored.itemsize)
        else:
            operands = [stored.llvm, self.llvm, first_lanes(self.builder, count, value.lanes).llvm]
            call_external(
                self.builder, f"llvm.masked.store.{type_suffix(stored.dtype, value.lanes)}.p0", ir.VoidType(), operands
            )

    def prefetch(self) -> None:
        """Any address is safe. It asks for L1, which measured quicker than L2 even for lines used much later."""
        read, locality, data = (llvm_type(INT32)(number) for number in (0, 3, 1))
        call_external(self.builder, "llvm.prefetch.p0", ir.VoidType(), [self.llvm, read, locality, data])
