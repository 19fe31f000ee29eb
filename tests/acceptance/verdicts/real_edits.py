"""Ten mistakes that a change to the compiler could make, and what the report must name for each."""

from dataclasses import dataclass

from bot.judge.results import Report, RowResult
from tests.acceptance.verdicts.live_subject import Edit


@dataclass(frozen=True)
class Mistake:
    edit: Edit
    culprit: str  # a pass, or a kind of kernel
    op: str | None = None  # of the first wrong node, where only one is right


MISTAKES = {
    "epilogue-fusion-off": Mistake(
        ("compiler/passes/__init__.py", "_rule(fuse_epilogues, level=2)", "_rule(fuse_epilogues, level=4)"),
        "fuse_epilogues",
    ),
    "pointwise-fusion-off": Mistake(
        ("compiler/passes/fuse_pointwise.py", "_MOST_NODES = 128", "_MOST_NODES = 1"), "fuse_pointwise"
    ),
    "worse-tile": Mistake(("compiler/kernels/gemm/schedule.py", "_MOST_ROWS = 8", "_MOST_ROWS = 2"), "contraction"),
    "dropped-prefetch": Mistake(
        ("compiler/kernels/gemm/schedule.py", "(False, True), problem.rows > 2)", "(False, True), False)"),
        "contraction",
    ),
    "one-pixel-at-a-time": Mistake(("compiler/kernels/stencil.py", "_PIXELS = 8", "_PIXELS = 1"), "stencil"),
    "wrong-constant": Mistake(
        ("compiler/llvm/vector_math.py", "_LN2_LOW = math.log(2) - _LN2_HIGH", "_LN2_LOW = 0.01"),
        "pointwise",
        "Softmax",
    ),
    "skipped-row-tail": Mistake(
        (
            "compiler/kernels/gemm/kernel.py",
            "code.pieces(spec.rows, ",
            "code.pieces(spec.rows - spec.rows % schedule.tile_rows, ",
        ),
        "contraction",
    ),
    "skipped-last-tap": Mistake(
        ("compiler/kernels/stencil.py", "range(self.tile[1]), range(taps))", "range(self.tile[1]), range(taps - 1))"),
        "stencil",
        "Conv",
    ),
    "unscaled-bias": Mistake(("compiler/passes/fold_scales.py", "biased[1] * scale", "biased[1]"), "fold_scales"),
    "buffer-freed-early": Mistake(
        (
            "compiler/memory/arena.py",
            "dying[position].append(buffer)",
            "dying[position - (position > 0 and buffer in steps[position - 1])].append(buffer)",
        ),
        "reuse_memory",
    ),
}


def named_first(row: RowResult) -> str | None:
    """The one pass or kind of kernel that the row's note puts first."""
    if not (cause := row.cause):
        return None
    if row.accuracy == "broken":
        return "+".join(cause.mended_by) if cause.mended_by else cause.wrong_kernel
    if cause.passes:
        return cause.passes[0].name
    return "+".join(cause.time.families[0].kinds["head"]) if cause.time and cause.time.families else None


def table_line(name: str, report: Report) -> tuple[str, bool, bool]:
    """With whether the edit was flagged, and whether every flagged row names the culprit."""
    mistake, flagged = MISTAKES[name], [row for row in report.rows if row.is_regression]
    # Wrong code may be slower or faster too, which is beside the point.
    flagged = [row for row in flagged if row.accuracy == "broken"] or flagged
    ops = {row.cause.wrong_node.op for row in flagged if row.cause and row.cause.wrong_node}
    right = {named_first(row) for row in flagged} == {mistake.culprit} and (not mistake.op or ops == {mistake.op})
    findings = ", ".join(
        f"{row.name} " + ("broken" if row.accuracy == "broken" else f"{row.change or 0:+.1%}") for row in flagged
    )
    named = ", ".join(f"`{each}`" for each in dict.fromkeys(map(named_first, flagged)))
    return f"| {name} | {findings or 'nothing'} | {named} | {'yes' if right else 'no'} |", bool(flagged), right
