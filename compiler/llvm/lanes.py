"""Moving values between lanes, and between vectors."""

from collections.abc import Callable, Sequence

from compiler.ir.graph import FLOAT32, Array
from compiler.llvm.values import Value, call_external, literal

TABLE_ENTRIES = 16
_PERMUTES = {8: "llvm.x86.avx2.permps", 16: "llvm.x86.avx512.permvar.sf.512"}


def across_lanes(combine: Callable[[Value, Value], Value], value: Value) -> Value:
    """The reduction of a vector, in every lane."""
    lanes = value.lanes
    while value.lanes > 2:
        value = combine(*parts_of(value, value.lanes // 2))
    return combine(value.lane(0), value.lane(1)).splat(lanes) if lanes > 1 else value


def across_each(combine: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """The reduction of each vector, in the lane of its position. Later lanes repeat earlier ones."""
    lanes = values[0].lanes
    for _ in range(lanes.bit_length() - 1):
        values = [
            combine(*(one.shuffle(range(odd, 2 * lanes, 2), other) for odd in (0, 1))) for one, other in _pairs(values)
        ]
    return values[0]


def _pairs(values: Sequence[Value]) -> list[tuple[Value, Value]]:
    return list(zip(values[::2], [*values[1::2], values[-1]], strict=False))


def joined(values: Sequence[Value]) -> Value:
    """One long vector. LLVM cuts it up again, and interleaves the parts' instructions, which hides their latency."""
    while len(values) > 1:
        values = [one.shuffle(range(2 * one.lanes), other) for one, other in _pairs(values)]
    return values[0]


def parts_of(value: Value, lanes: int) -> list[Value]:
    starts = range(0, value.lanes, lanes)
    return [value.shuffle(range(start, start + lanes)) for start in starts] if len(starts) > 1 else [value]


def look_up(table: Array, index: Value, native_lanes: int) -> Value:
    """The entry at each lane's low four bits."""
    builder = index.builder
    if native_lanes not in _PERMUTES or index.lanes < native_lanes:
        entries, result = literal(builder, table, FLOAT32, TABLE_ENTRIES), literal(builder, 0, FLOAT32, index.lanes)
        for lane in range(index.lanes):
            entry = builder.extract_element(entries.llvm, (index.lane(lane) & TABLE_ENTRIES - 1).llvm)
            result = result.with_lane(lane, Value(builder, entry, FLOAT32))
        return result

    def permuted(start: int, picks: Value) -> Value:
        entries = literal(builder, table[start : start + native_lanes], FLOAT32, native_lanes)
        called = call_external(builder, _PERMUTES[native_lanes], entries.llvm.type, [entries.llvm, picks.llvm])
        return Value(builder, called, FLOAT32, native_lanes)

    def entries_at(picks: Value) -> Value:
        first = permuted(0, picks)
        return first if native_lanes == TABLE_ENTRIES else permuted(native_lanes, picks).where(picks << 28 < 0, first)

    return joined([entries_at(picks) for picks in parts_of(index, native_lanes)])
