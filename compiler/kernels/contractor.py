"""Chooses how one contraction multiplies, and prepares its weights for that."""

import math
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, TypeVar

from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.balanced_contraction import BalancedContraction
from compiler.kernels.balanced_weights import STRASSEN, balance_weights
from compiler.kernels.contraction import Contraction
from compiler.kernels.contraction_schedule import (
    FEWEST_BALANCED_ROWS,
    Method,
    Problem,
    Schedule,
    choose_schedule,
    row_cycles,
)
from compiler.kernels.kernel import Launch, ceil_div, layouts_of
from compiler.kernels.knobs import Knobs
from compiler.kernels.products import BrainProducts, PairProducts, Products, pack_panels, products_for
from compiler.kernels.staged_contraction import StagedContraction
from compiler.kernels.storage import Place, constant_storage
from compiler.kernels.strassen import StrassenContraction
from compiler.target import Target

_Prepared = TypeVar("_Prepared")
_SHORTEST_STAGED_RUN = 6  # of adjacent elements; each run is copied as whole vectors
_FEWEST_STRASSEN_ROWS = 96  # its weights are 7/4 as large, and serve half as many rows
# A sparse row's error grows with the depth. Up to these, the worst rows that were found stay within 1e-5.
_DEEPEST_PAIRED, _DEEPEST_STRASSEN = 32768, 6144


@dataclass(frozen=True)
class Operands:
    """Left is [batch..., rows..., depth...], and right [batch..., depth, columns]."""

    left: Place
    right: Place
    weights: Array | None  # right's value, if it is constant, so `right` is the key of what is prepared from it
    outer: Sequence[Place]  # the epilogue's other arguments, and then the result
    epilogue: Program
    prologue: Program | None = None
    sides: Sequence[Place] = ()  # the prologue's other arguments
    sample_rows: int = 1  # rows come in runs of this many that are known to be one sample's
    row_elements: int | None = None  # new input that each row brings, if less than its depth

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Batches, rows, depth and columns."""
        result, batch_rank = self.outer[-1].layout.shape, len(self.right.layout.shape) - 2
        return math.prod(result[:batch_rank]), math.prod(result[batch_rank:-1]), self.depth.size, result[-1]

    @property
    def depth(self) -> Layout:
        return self.left.layout.with_axes(self.left.layout.axes[len(self.outer[-1].layout.shape) - 1 :])


@dataclass(frozen=True)
class Contractor:
    target: Target
    threads: int
    enabled: Collection[str]
    _prepared: dict[Hashable, Any] = field(default_factory=dict)

    def once(self, key: Hashable, prepare: Callable[[], _Prepared]) -> _Prepared:
        """Each step of a recurrent cell, and each sample of a split batch, uses the same weights."""
        if key not in self._prepared:
            self._prepared[key] = prepare()
        prepared: _Prepared = self._prepared[key]
        return prepared

    @property
    def serial(self) -> "Contractor":
        """For a contraction that is a stage of another kernel's task."""
        return replace(self, threads=1)

    def contract(self, operands: Operands, knobs: Knobs) -> Launch:
        (batches, rows, _, columns), depth, right = operands.shape, operands.depth, operands.right
        products, method, weights, tables = self._prepare(operands, knobs)
        if weights is not None and not method.is_staged:
            depth = products.arrange_depth(depth)
        steps = depth.size if weights is None else weights.shape[-2]
        column_bytes = steps * (right.layout if weights is None else weights).dtype.itemsize
        input_bytes = (operands.row_elements or operands.depth.size) * depth.dtype.itemsize
        problem = Problem(
            batches=batches,
            rows=ceil_div(rows, method.fold),
            depth=steps // len(STRASSEN.right) if method.is_strassen else steps,
            columns=weights.shape[-1] if weights is not None and method.is_strassen else columns,
            row_bytes=column_bytes if method.is_staged else input_bytes,
            column_bytes=column_bytes,
            operand_registers=products.operand_registers(self.target),
            packed=weights is not None,
            method=method,
        )
        schedule = choose_schedule(problem, self.target, self.threads, knobs)
        width = schedule.tile_columns // method.fold
        if weights is None:
            *batch, by_step, (_, stride) = right.layout.axes
            panels = (ceil_div(columns, width), width * stride)
            constants = [right.seen_as(right.layout.with_axes([*batch, panels, by_step, (width, stride)]))]
        else:
            constants = self.once(
                (operands.right, *depth.axes, products, method, width),
                lambda: [constant_storage(array) for array in (pack_panels(weights, width), *tables)],
            )
        return _launch(operands, depth, constants, products, method, schedule)

    def _prepare(self, operands: Operands, knobs: Knobs) -> tuple[Products, Method, Array | None, list[Array]]:
        """Also gives the weights [batch..., steps, columns], and their tables."""
        weights, depth = operands.weights, operands.depth
        products = products_for(depth.dtype, operands.right.layout.dtype)
        method = Method(changes_rows=operands.prologue is not None)
        if weights is None:
            return products, method, None, []
        run, stride = (depth.merged().axes or [(1, 0)])[-1]
        if depth.dtype == FLOAT32 and stride == 1 and run >= _SHORTEST_STAGED_RUN:
            if self.target.rounds_to_bfloat16:
                products, method = BrainProducts(FLOAT32), Method(changes_rows=True)
            elif (chosen := self._choose_method(operands, run, knobs)).is_balanced and (
                balanced := self.once(
                    (operands.right, chosen.is_strassen),
                    lambda: balance_weights(weights, self.target.lanes, chosen.is_strassen),
                )
            ):
                products = PairProducts(FLOAT32) if chosen.is_paired else products
                return products, chosen, balanced.triples, balanced.tables
        arranged = self.once((operands.right, *depth.axes, products), lambda: products.arrange_weights(depth, weights))
        return products, method, arranged, []

    def _choose_method(self, operands: Operands, run: int, knobs: Knobs) -> Method:
        (_, rows, depth, columns), target = operands.shape, self.target
        method_with = partial(Method, operands.prologue is not None)
        can_pair = "pair_products" in self.enabled and target.has_add_pipes and depth <= _DEEPEST_PAIRED
        can_halve = "strassen" in self.enabled and operands.sample_rows > 1 and target.lanes > 4
        can_halve = can_halve and depth <= _DEEPEST_STRASSEN
        pairings, halvings = (False, True)[: 1 + can_pair], (False, True)[: 1 + can_halve]
        fitting = [
            method_with(is_paired, is_strassen)
            for is_paired, is_strassen in product(pairings, halvings)
            if rows >= (_FEWEST_STRASSEN_ROWS if is_strassen else FEWEST_BALANCED_ROWS * is_paired)
            and not (is_strassen and operands.sample_rows % 2 and operands.sample_rows < _FEWEST_STRASSEN_ROWS // 2)
        ]
        best = min(fitting, key=lambda method: row_cycles(depth // run, run, columns, method, target))
        is_paired = knobs.choose("paired", pairings, best.is_paired)
        is_strassen = knobs.choose("strassen", halvings, best.is_strassen)
        return method_with(is_paired, is_strassen)


def _launch(
    operands: Operands, depth: Layout, constants: list[Place], products: Products, method: Method, schedule: Schedule
) -> Launch:
    shape, batch_rank = operands.outer[-1].layout.shape, len(operands.right.layout.shape) - 2
    left = operands.left.seen_as(depth.with_axes(operands.left.layout.axes[: len(shape) - 1] + depth.axes))
    spread = (
        place.seen_as(place.layout.broadcast(shape[:batch_rank] + place.layout.shape[batch_rank:]))
        for place in constants
    )
    places = [left, *spread, *operands.sides, *operands.outer]
    common = layouts_of(places), products, operands.epilogue, schedule
    prologue = operands.prologue or Program.identity(FLOAT32)
    if method.is_strassen:
        return Launch(StrassenContraction(*common, prologue, operands.sample_rows), places)
    if method.is_staged:
        return Launch((BalancedContraction if method.is_balanced else StagedContraction)(*common, prologue), places)
    return Launch(Contraction(*common), places)
