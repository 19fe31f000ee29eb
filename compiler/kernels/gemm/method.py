"""Chooses how a layer multiplies: plainly, in bfloat16, by paired products, by Strassen's method, or by both."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product

from compiler.kernels.kernel import ceil_div, round_up
from compiler.kernels.knobs import Knobs
from compiler.target import Target

TRIPLES_A_K_STEP = 2
FEWEST_PAIRED_ROWS = 20  # with fewer, the weights cannot arrive fast enough anyway
_FEWEST_STRASSEN_ROWS = 96  # its weights are 7/4 as large, and serve half as many rows
_SHORTEST_PACKED_RUN = 6  # of adjacent elements; each run is copied as whole vectors
# A sparse row's error grows with K. Up to these, the worst rows that were found stay within 1e-5.
_LARGEST_PAIRED_K, _LARGEST_STRASSEN_K = 32768, 6144


@dataclass(frozen=True)
class _Cycles:
    """Measured, for one vector of multiply-adds in a large product."""

    plain: float = 0.51
    bfloat16: float = 0.26
    paired: float | None = None  # only where vector adds have pipes of their own


# By microarchitecture and target. Any other CPU has the defaults.
_CYCLES = {
    ("zen", "avx512"): _Cycles(paired=0.36),
    ("zen", "avx2"): _Cycles(paired=0.46),  # a small tile waits for its loads
}


def _cycles_on(target: Target) -> _Cycles:
    return _CYCLES.get((target.microarchitecture, target.name), _Cycles())


@dataclass(frozen=True)
class Method:
    has_prologue: bool = False
    is_bfloat16: bool = False
    is_paired: bool = False
    is_strassen: bool = False

    @property
    def is_equilibrated(self) -> bool:
        return self.is_paired or self.is_strassen

    @property
    def is_packed(self) -> bool:
        """Whether each task copies its rows of the left operand first."""
        return self.has_prologue or self.is_bfloat16 or self.is_equilibrated

    @property
    def fold(self) -> int:
        """Rows of the result for each row of a tile's sums, and likewise columns."""
        return 1 + self.is_strassen

    @property
    def subproducts(self) -> int:
        """They lie one after another along K, and each has sums of its own."""
        return 7 if self.is_strassen else 1


@dataclass(frozen=True)
class Layer:
    """A product with float32 weights. Each row of its left operand is `runs` runs of `run` adjacent elements."""

    rows: int
    runs: int
    run: int
    columns: int
    sample_rows: int = 1  # rows come in groups of this many that are known to be one sample's
    has_prologue: bool = False

    @property
    def k(self) -> int:
        return self.runs * self.run


def choose_method(layer: Layer, target: Target, enabled: Collection[str], knobs: Knobs) -> Method:
    """The fastest, unless a tuning record says otherwise."""
    allowed, fastest = _allowed_methods(layer, target, enabled), fastest_method(layer, target, enabled)
    return replace(
        fastest,
        is_paired=knobs.choose("paired", sorted({one.is_paired for one in allowed}), fastest.is_paired),
        is_strassen=knobs.choose("strassen", sorted({one.is_strassen for one in allowed}), fastest.is_strassen),
    )


def fastest_method(layer: Layer, target: Target, enabled: Collection[str]) -> Method:
    candidates = (method for method in _allowed_methods(layer, target, enabled) if _has_enough_rows(layer, method))
    return min(candidates, key=lambda method: row_cycles(layer, method, target))


def _allowed_methods(layer: Layer, target: Target, enabled: Collection[str]) -> list[Method]:
    plain = Method(layer.has_prologue)
    if layer.run < _SHORTEST_PACKED_RUN:
        return [plain]
    if target.rounds_to_bfloat16:
        return [replace(plain, is_bfloat16=True)]
    can_pair = "pair_products" in enabled and _cycles_on(target).paired is not None and layer.k <= _LARGEST_PAIRED_K
    can_halve = "strassen" in enabled and layer.sample_rows > 1 and target.lanes > 4 and layer.k <= _LARGEST_STRASSEN_K
    choices = product((False, True)[: 1 + can_pair], (False, True)[: 1 + can_halve])
    return [replace(plain, is_paired=is_paired, is_strassen=is_strassen) for is_paired, is_strassen in choices]


def _has_enough_rows(layer: Layer, method: Method) -> bool:
    if not method.is_strassen:
        return layer.rows >= FEWEST_PAIRED_ROWS or not method.is_paired
    # A sample with an odd number of rows wastes one.
    is_wasteful = layer.sample_rows % 2 == 1 and layer.sample_rows < _FEWEST_STRASSEN_ROWS // 2
    return layer.rows >= _FEWEST_STRASSEN_ROWS and not is_wasteful


@lru_cache(maxsize=4096)
def row_cycles(layer: Layer, method: Method, target: Target) -> float:
    """For one row of the result, fitted to measurements."""
    table = _cycles_on(target)
    each = (method.is_paired and table.paired) or (table.bfloat16 if method.is_bfloat16 else table.plain)
    inputs = layer.runs * ceil_div(layer.run, target.lanes)
    outputs = ceil_div(layer.columns, target.lanes * method.fold) * method.fold
    k = round_up(layer.k, 3 * TRIPLES_A_K_STEP * method.fold) if method.is_equilibrated else layer.k
    cycles = k * outputs * each + outputs
    cycles += 3 * inputs * method.is_packed + (12 + 1.5 * inputs + 2.5 * outputs) * method.is_equilibrated
    # A gain of under 3% is not worth Strassen's larger weights.
    return cycles * (7 / 8 + 0.03) + 5 * inputs + 4 * outputs if method.is_strassen else cycles
