"""g(concat(f1(a), f2(b))) = concat(g(f1(a)), g(f2(b))), computed by one kernel.

`push_into_concat` moves g up to the pieces, where the producers' own kernels can absorb it. `fuse_concat` runs after
those fusions, and joins the pointwise pieces that are left. Both flatten nested concats.
"""

from collections.abc import Sequence

from compiler.ir import build
from compiler.ir.fused import PointwiseAssemble
from compiler.ir.graph import Node, Shape, joined_origins
from compiler.ir.ops import Assemble, Pointwise
from compiler.ir.program import Program
from compiler.passes.rewrite import Refusal, Uses

_MOST_PIECES = 32  # past this, a chain of concats would be walked, and its ops copied, once for each of its links


def _refuse_no_ops(no_ops: int, pieces: int) -> Refusal | None:
    limit = max(1, pieces // 4)
    return Refusal(f"{no_ops} of {pieces} inputs are no-ops, and the limit is {limit}") if no_ops > limit else None


def _flattened(whole: Node, uses: Uses) -> list[tuple[Node, Shape]]:
    """The pieces and their corners."""
    pieces: list[tuple[Node, Shape]] = []
    pending = [(whole, (0,) * whole.rank)]
    while pending:
        node, corner = pending.pop()
        if (
            isinstance(node.op, Assemble)
            and (uses[node] == 1 or node is whole)
            and len(pieces) + len(pending) < _MOST_PIECES
        ):
            moved = [tuple(map(sum, zip(corner, inner, strict=True))) for inner in node.op.corners]
            pending += reversed(list(zip(node.inputs, moved, strict=True)))
        else:
            pieces.append((node, corner))
    return pieces


def _assemble(shape: Shape, pieces: Sequence[tuple[Node, Shape]]) -> Assemble:
    return Assemble(shape, tuple(corner for _, corner in pieces))


def push_into_concat(node: Node, uses: Uses) -> Node | Refusal | None:
    if not isinstance(node.op, Pointwise) or node.op.axes:
        return None
    whole = next(
        (source for source in node.inputs if isinstance(source.op, Assemble) and source.shape == node.shape), None
    )
    if whole is None:
        return None
    if uses[whole] > 1:
        return Refusal("the concat has another reader")
    pieces = _flattened(whole, uses)
    if len(pieces) > _MOST_PIECES:
        return Refusal(f"the concat has more than {_MOST_PIECES} pieces")
    if refusal := _refuse_no_ops(sum(uses[piece] > 1 and not piece.is_known for piece, _ in pieces), len(pieces)):
        return refusal
    results = []
    for piece, corner in pieces:
        ranges = [range(start, start + extent) for start, extent in zip(corner, piece.shape, strict=True)]
        operands = (
            piece if source is whole else build.folded(build.take_operand(source, ranges)) for source in node.inputs
        )
        results.append(build.folded(build.apply(node.op, *operands)))
    assembled = build.apply(_assemble(node.shape, pieces), *results)
    assembled.origins = whole.origins
    return assembled


def fuse_concat(node: Node, uses: Uses) -> Node | Refusal | None:
    if not isinstance(node.op, Assemble):
        return None
    pieces = _flattened(node, uses)
    programs = {
        piece: piece.op.program
        for piece, _ in pieces
        if isinstance(piece.op, Pointwise) and not piece.op.axes and uses[piece] == 1
    }
    if not programs:
        return None
    if refusal := _refuse_no_ops(sum(piece not in programs for piece, _ in pieces), len(pieces)):
        return refusal
    runs = [piece.inputs if piece in programs else (piece,) for piece, _ in pieces]
    listed = tuple(programs.get(piece, Program.identity(node.dtype)) for piece, _ in pieces)
    op = PointwiseAssemble(_assemble(node.shape, pieces), listed, tuple(map(len, runs)))
    fused = build.apply(op, *(source for run in runs for source in run))
    fused.origins = joined_origins(programs)
    return fused
