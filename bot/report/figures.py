"""Numbers as the reports write them."""

import math

from bot.core.samples import UNCOMPARABLE

ABSENT = "-"
_ACCURACY_MARKS = {"pass": "✅", "fixed": "✅", "drifted": "🟡", "already-failing": "🟡", "broken": "❌"}


def rate(value: float | None) -> str:
    if value is None:
        return ABSENT
    return f"{value:.{max(0, 3 - math.floor(math.log10(value)))}f}"


def percent(change: float) -> str:
    return f"{_signed(change)}%"


def interval(bounds: tuple[float, float]) -> str:
    return f"{_signed(bounds[0])} … {_signed(bounds[1])}"


def resolution(fraction: float) -> str:
    return f"{fraction * 100:g}%"


def accuracy(finding: str, value: float | None) -> str:
    if value is None:
        return "unchecked"
    return "🟡 random" if finding == "plausible" else f"{_ACCURACY_MARKS[finding]} {error(value)}"


def error(value: float, digits: int = 1) -> str:
    if value >= UNCOMPARABLE:
        return "∞"
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return f"{mantissa.removesuffix('.0')}e{int(exponent)}" if value else "0"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def call_time(seconds: float, like: float, sign: str = "") -> str:
    """With the unit and the decimals that give `like` two or three digits."""
    unit, scale = ("ms", 1e3) if abs(like) >= 1e-5 else ("µs", 1e6)
    decimals = min(3, max(0, 1 - math.floor(math.log10(abs(like) * scale or 1))))
    return f"{seconds * scale:{sign}z.{decimals}f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")


def _signed(change: float) -> str:
    return f"{change * 100:+z.1f}"
