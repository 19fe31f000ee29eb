"""Casts a matmul or a conv as a matrix product, and turns that into a kernel with its packed weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from compiler.ir.contractions import Conv
from compiler.ir.graph import FLOAT32, Array
from compiler.ir.layout import Layout
from compiler.ir.program import Program
from compiler.kernels.buffers import BufferView, constant_buffer
from compiler.kernels.gemm.kernel import Gemm
from compiler.kernels.gemm.method import Layer, Method, choose_method
from compiler.kernels.gemm.products import Bfloat16Products, PairProducts, Products, products_for
from compiler.kernels.gemm.schedule import TilingProblem, choose_schedule
from compiler.kernels.gemm.spec import GemmOperands, GemmSpec
from compiler.kernels.gemm.weights import equilibrate_weights, pack_panels
from compiler.kernels.kernel import Lowering, ceil_div, layouts_of
from compiler.kernels.knobs import Decision, Knobs, Tuning, TuningTask


@dataclass(frozen=True)
class GemmProblem:
    views: GemmOperands[BufferView]
    epilogue: Program
    weights: Array | None = None  # right's value, if it is constant, so right is the key of what is prepared from it
    prologue: Program | None = None
    sample_rows: int = 1  # rows come in groups of this many that are known to be one sample's
    row_elements: int | None = None  # new input that each row brings, if less than K

    @property
    def batch_rank(self) -> int:
        return len(self.views.right.layout.shape) - 2

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Batches, rows, K and columns."""
        *outer, columns = self.views.result.layout.shape
        return math.prod(outer[: self.batch_rank]), math.prod(outer[self.batch_rank :]), self.k_axes.size, columns

    @property
    def k_axes(self) -> Layout:
        left = self.views.left.layout
        return left.with_axes(left.axes[len(self.views.result.layout.shape) - 1 :])

    @property
    def layer(self) -> Layer:
        """Only float32 rows that meet weights are worth packing, so any others count as runs of one element."""
        (_, rows, k, columns), (run, stride) = self.shape, (self.k_axes.merged().axes or [(1, 0)])[-1]
        run = run if self.weights is not None and self.k_axes.dtype == FLOAT32 and stride == 1 else 1
        return Layer(rows, k // run, run, columns, self.sample_rows, self.prologue is not None)

    def decision(self, family: str, form: str, tuning: Tuning) -> Decision:
        left, right = self.views.left.layout.dtype, self.views.right.layout.dtype
        kind = "weights" if self.weights is not None else "values"
        return Decision.of(TuningTask(family, f"{left} by {right} {kind}{form}", self.shape), tuning)


def matmul_as_gemm(problem: GemmProblem) -> GemmProblem:
    """From a `MatMul`'s own inputs."""
    views = problem.views
    shape, right = views.result.layout.shape, views.right.layout
    # Leading axes over which the right operand does not change are just more rows.
    batch_rank = max((axis + 1 for axis, extent in enumerate(right.shape[:-2]) if extent > 1), default=0)
    matrices = right.pick([*range(batch_rank), -2, -1])
    left, *others = (view.broadcast((*shape[:-1], matrices.shape[-2])) for view in (views.left, *views.prologue_inputs))
    return replace(
        problem,
        views=replace(views, left=left, right=views.right.seen_as(matrices), prologue_inputs=tuple(others)),
        weights=None if problem.weights is None else problem.weights.reshape(matrices.shape),
        sample_rows=math.gcd(problem.sample_rows, math.prod(shape[batch_rank:-1])),
    )


def conv_as_gemm(op: Conv, problem: GemmProblem, lowering: Lowering) -> GemmProblem:
    """From a `Conv`'s own inputs. Its groups are the batch."""
    views = problem.views

    def by_group(view: BufferView) -> BufferView:
        *others, (channels, stride) = view.layout.axes
        share = channels // op.groups
        return view.seen_as(view.layout.with_axes([(op.groups, stride * share), *others, (share, stride)]))

    def patches(view: BufferView) -> BufferView:
        return by_group(view.seen_as(op.window.look(view.layout.broadcast(views.left.layout.shape))))

    filters, weights = views.right, problem.weights
    *taps, channels, count = filters.layout.shape
    matrix = (math.prod(taps) * channels, count)
    if weights is None:
        filters = filters.seen_as(filters.layout.reshape(matrix))
    else:
        filters = filters.seen_as(Layout(matrix, (count, 1), weights.dtype))
        weights = weights.reshape(-1, op.groups, count // op.groups).swapaxes(0, 1)
    left, right = patches(views.left), by_group(filters)
    if weights is not None and not views.prologue_inputs and left.layout.strides[-2] == 1 and channels > 1:
        # In an image of planes, the neighbours in memory are along a line of the window, so K ends there.
        first = len(left.layout.shape) - len(taps) - 1
        left = left.seen_as(left.layout.pick([*range(first), -1, *range(first, first + len(taps))]))
        right, weights = lowering.once((right, _channels_first), partial(_channels_first, weights, channels))
    grouped = GemmOperands(
        left,
        right,
        by_group(views.result),
        prologue_inputs=tuple(map(patches, views.prologue_inputs)),
        epilogue_inputs=tuple(map(by_group, views.epilogue_inputs)),
    )
    return replace(
        problem,
        views=grouped,
        weights=weights,
        sample_rows=math.gcd(problem.sample_rows, math.prod(views.result.layout.shape[1:-1])),
        row_elements=channels * math.prod(map(min, op.window.strides, op.window.size)),
    )


def _channels_first(weights: Array, channels: int) -> tuple[BufferView, Array]:
    """[groups, taps * channels, filters] as [groups, channels * taps, filters], in a buffer of their own."""
    reordered = weights.reshape(len(weights), -1, channels, weights.shape[-1]).swapaxes(1, 2).reshape(weights.shape)
    return constant_buffer(reordered), reordered


def lower_gemm(problem: GemmProblem, lowering: Lowering, knobs: Knobs) -> tuple[Gemm, GemmOperands[BufferView]]:
    """The kernel, and what it is called on."""
    views, k_axes = problem.views, problem.k_axes
    method, products, weights, tables = _prepare_weights(problem, lowering, knobs)
    if weights is not None and not method.is_packed:
        k_axes = products.arrange_k(k_axes)
    tiling = _tiling_problem(problem, method, weights, products.operand_registers(lowering.target))
    schedule = choose_schedule(tiling, lowering.target, lowering.threads, knobs)
    width = schedule.tile_columns // method.fold
    if weights is None:
        *batch, k_axis, (_, stride) = views.right.layout.axes
        panels = (ceil_div(problem.shape[-1], width), width * stride)
        constants = [views.right.seen_as(views.right.layout.with_axes([*batch, panels, k_axis, (width, stride)]))]
    else:
        constants = lowering.once(
            (views.right, *k_axes.axes, products, method, width),
            lambda: [constant_buffer(array) for array in (pack_panels(weights, width), *tables)],
        )
    shape, batch_rank = views.result.layout.shape, problem.batch_rank
    left = views.left.seen_as(k_axes.with_axes(views.left.layout.axes[: len(shape) - 1] + k_axes.axes))
    right, *scaling = (view.broadcast(shape[:batch_rank] + view.layout.shape[batch_rank:]) for view in constants)
    views = replace(views, left=left, right=right, scaling=tuple(scaling))
    layouts = layouts_of(list(views))
    prologue = problem.prologue or Program.identity(FLOAT32)
    sample_rows = problem.sample_rows if method.is_strassen else None
    spec = GemmSpec(views.with_items(layouts), method, products, schedule, prologue, problem.epilogue, sample_rows)
    return Gemm(layouts, spec), views


def _prepare_weights(
    problem: GemmProblem, lowering: Lowering, knobs: Knobs
) -> tuple[Method, Products, Array | None, Sequence[Array]]:
    """Settles the method. Also gives the weights [batch..., K, columns] as it reads them, and their scaling tables."""
    weights, k_axes, right = problem.weights, problem.k_axes, problem.views.right
    plain, products = Method(problem.prologue is not None), products_for(k_axes.dtype, right.layout.dtype)
    if weights is None:
        return plain, products, None, []
    method = choose_method(problem.layer, lowering.target, lowering.enabled, knobs)
    if method.is_equilibrated:
        equilibrate = partial(equilibrate_weights, weights, lowering.target.lanes, method.is_strassen)
        if scaled := lowering.once((right, method.is_strassen), equilibrate):
            return method, PairProducts(FLOAT32) if method.is_paired else products, scaled.triples, scaled.tables
        method = plain
    products = Bfloat16Products(FLOAT32) if method.is_bfloat16 else products
    arranged = lowering.once((right, *k_axes.axes, products), partial(products.arrange_weights, k_axes, weights))
    return method, products, arranged, []


def _tiling_problem(problem: GemmProblem, method: Method, weights: Array | None, registers: int) -> TilingProblem:
    batches, rows, k, columns = problem.shape
    stored_k = k if weights is None else weights.shape[-2]
    column_bytes = stored_k * (problem.views.right.layout if weights is None else weights).dtype.itemsize
    return TilingProblem(
        batches=batches,
        rows=ceil_div(rows, method.fold),
        k=stored_k // method.subproducts,
        columns=weights.shape[-1] if weights is not None and method.is_strassen else columns,
        row_bytes=column_bytes if method.is_packed else (problem.row_elements or k) * problem.k_axes.dtype.itemsize,
        column_bytes=column_bytes,
        operand_registers=registers,
        has_weights=weights is not None,
        method=method,
    )
