"""exp, log, tanh, erf, sin and cos on float32 vectors, each within 3 units in the last place.

Polynomials interpolate at Chebyshev nodes, which is close to the best fit of their degree.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Final

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from compiler.ir.graph import FLOAT32, FLOAT64, INT32, INT64, Array
from compiler.llvm.lanes import TABLE_ENTRIES, look_up
from compiler.llvm.values import Value

_MANTISSA_BITS: Final = 23
_SMALLEST = float(np.finfo(FLOAT32).smallest_normal)
_LARGEST_EXPONENT = float(np.nextafter(np.float32(128 * math.log(2)), np.float32(0)))
# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
_LN2_HIGH = round(math.log(2) * 512) / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this leaves a small number rounded to an integer, in the low bits.
ROUNDER = 1.5 * 2**_MANTISSA_BITS


def _approximation(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> Callable[[Value], Value]:
    @cache
    def coefficients() -> list[float]:
        fit = Chebyshev.interpolate(np.vectorize(function), degree, domain=[low, high])
        return [float(coefficient) for coefficient in fit.convert(kind=Polynomial).coef]

    def evaluate(x: Value) -> Value:
        *lower, highest = coefficients()
        total = x.like(highest)
        for coefficient in reversed(lower):
            total = total * x + coefficient
        return total

    return evaluate


_expm1_over_x = _approximation(lambda x: math.expm1(x) / x, -0.35, 0.35, degree=5)
_atanh_rest = _approximation(lambda u: (math.atanh(u**0.5) / u**0.5 - 1) / u, 0, 0.0295, degree=2)
_tanh_rest = _approximation(lambda u: (math.tanh(u**0.5) / u**0.5 - 1) / u, 0, 0.625**2, degree=4)
_sin_rest = _approximation(lambda u: (math.sin(u**0.5) / u**0.5 - 1) / u, 0, 2.47, degree=4)


def _exp_in_range(x: Value) -> Value:
    """exp(x) = 2^n * exp(x - n ln 2), for results that are normal numbers."""
    rounded = x * (1 / math.log(2)) + ROUNDER
    power = rounded - ROUNDER
    rest = power * -_LN2_LOW + (power * -_LN2_HIGH + x)
    scaled = (_expm1_over_x(rest) * rest + 1).bits_as(INT32) + (rounded.bits_as(INT32) << _MANTISSA_BITS)
    return scaled.bits_as(FLOAT32)


def exp(x: Value) -> Value:
    """Results below the smallest normal number are 0, which spares their readers the slow subnormal path."""
    lowest = float(np.nextafter(np.float32(math.log(_SMALLEST)), np.float32(0)))
    return x.like(0).where(x < lowest, _exp_in_range(x).where(x <= _LARGEST_EXPONENT, x + math.inf))


def log(x: Value) -> Value:
    """log(2^n * m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m between sqrt(1/2) and sqrt(2)."""
    subnormal = x < _SMALLEST
    bits = (x * 2**_MANTISSA_BITS).where(subnormal, x).bits_as(INT32)
    power = (bits - int(np.float32(math.sqrt(0.5)).view(INT32))) >> _MANTISSA_BITS
    excess = (bits - (power << _MANTISSA_BITS)).bits_as(FLOAT32) - 1
    ratio = excess / (excess + 2)
    square = ratio * ratio
    # 2 * ratio = excess - ratio * excess, which keeps the division's rounding out of the leading term.
    of_mantissa = excess - ratio * (excess - _atanh_rest(square) * square * 2)
    exponent = (power - _MANTISSA_BITS).where(subnormal, power).to(FLOAT32)
    result = exponent * _LN2_HIGH + (exponent * _LN2_LOW + of_mantissa)
    return result.where(x < math.inf, x).where(x > 0, x.like(-math.inf).where(x.equals(0), math.nan))


def tanh(x: Value) -> Value:
    size = x.intrinsic("fabs")
    square = x * x
    far = 1 - 2 / (_exp_in_range(size.at_most(10) * 2) + 1)
    return far.intrinsic("copysign", x).where(size >= 0.625, _tanh_rest(square) * square * x + x)


_ERF_STEP = 17 / 64  # the last piece's centre is where erf rounds to 1


@cache
def _erf_pieces() -> Array:
    """[powers, pieces]: polynomials around each multiple of the step. The first is odd, so it is exact at zero."""

    def fit(centre: float) -> Array:
        around = np.vectorize(lambda x: math.erf(centre + x))
        return Chebyshev.interpolate(around, 5, domain=[-_ERF_STEP / 2, _ERF_STEP / 2]).convert(kind=Polynomial).coef

    pieces = np.array([fit(at * _ERF_STEP) for at in range(TABLE_ENTRIES)])
    pieces[0, ::2] = 0
    return pieces.T


def erf(x: Value, native_lanes: int) -> Value:
    size, last = x.intrinsic("fabs"), (TABLE_ENTRIES - 1) * _ERF_STEP
    size = x.like(last).where(size > last, size)
    piece = size * (1 / _ERF_STEP) + ROUNDER
    rest = (piece - ROUNDER) * -_ERF_STEP + size
    total, *lower = (look_up(row, piece.bits_as(INT32), native_lanes) for row in _erf_pieces()[::-1])
    for coefficient in lower:
        total = total * rest + coefficient
    return total.intrinsic("copysign", x)


LARGEST_ANGLE = 1e6  # past this, two parts of pi are too few
_PI_HIGH = round(math.pi * 2**30) / 2**30
_PI_LOW = (math.pi - _PI_HIGH) + math.sin(math.pi)  # the last term is what float64's pi lacks


def sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns * pi / 2) = ±sin(x - n pi), reduced in float64 to keep the results near zero exact."""
    wide, rounder = x.to(FLOAT64), 1.5 * 2**52
    rounded = (wide * (1 / math.pi) + quarter_turns / 2) + rounder
    turns = (rounded - rounder) - quarter_turns / 2
    rest = ((wide - turns * _PI_HIGH) - turns * _PI_LOW).to(FLOAT32)
    square = rest * rest
    result = _sin_rest(square) * square * rest + rest
    return (result.bits_as(INT32) ^ (rounded.bits_as(INT64).to(INT32) << 31)).bits_as(FLOAT32)
