"""Resize, one axis at a time: a lookup of each output's neighbours and their weighted sum."""

import math
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from compiler.errors import UnsupportedError
from compiler.frontend.ops.shapes import drop_axes, pick
from compiler.frontend.ops.windows import channels_first, channels_last
from compiler.frontend.registry import converts, distinct_axes, integers_of, value_of
from compiler.ir import build
from compiler.ir.graph import FEW_CHANNELS, Array, Node, require


@dataclass(frozen=True)
class _Axis:
    before: int
    after: int
    scale: float
    region: tuple[float, float]

    def sources(self, mode: str) -> Array:
        """Where each output lies in the input. In float32, as in ONNX Runtime, because ties decide `nearest`."""
        at, scale, last = np.arange(self.after, dtype=np.float32), np.float32(self.scale), self.before - 1
        start, end = self.region
        centred = (at + 0.5) / scale - 0.5
        gaps = np.float32(self.after - 1 if self.after > 1 else 1)
        return {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + self.before / 2 * (1 - self.after / (scale * max(self.before, 1))),
            "pytorch_half_pixel": centred if self.after > 1 else at,
            "tf_half_pixel_for_nn": (at + 0.5) / scale,
            "asymmetric": at / scale,
            "align_corners": at * last / gaps,
            "tf_crop_and_resize": start * last + at * (end - start) * last / gaps
            if self.after > 1
            else at + (start + end) / 2 * last,
        }[mode]


def _nearest(x: Node, axis: int, sources: Array, rounding: str) -> Node:
    choices = {
        "round_prefer_floor": np.ceil(sources - 0.5),
        "round_prefer_ceil": np.floor(sources + 0.5),
        "floor": np.floor(sources),
        "ceil": np.ceil(sources),
    }
    return pick(x, axis, choices[rounding].clip(0, x.shape[axis] - 1).astype(np.int64))


def _interpolate(x: Node, axis: int, sources: Array, stretch: float, cubic: float | None, exclude_outside: int) -> Node:
    """`stretch` widens the filter, against aliasing."""
    reach = math.ceil((1 if cubic is None else 2) * stretch)
    taps = np.floor(sources).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(taps - sources.astype(np.float64)) / stretch
    if cubic is None:
        weights = np.maximum(1 - distance, 0)
    else:
        near, far = np.polyval([cubic + 2, -cubic - 3, 0, 1], distance), cubic * np.polyval([1, -5, 8, -4], distance)
        weights = np.where(distance <= 1, near, far * (distance < 2))
    inside = taps.clip(0, x.shape[axis] - 1)
    weights = weights * (taps == inside) if exclude_outside else weights
    totals = weights.sum(axis=0)
    weights = (weights / np.where(totals == 0, 1, totals)).reshape(taps.shape + (1,) * (x.rank - axis - 1))
    weighted = build.mul(pick(x, axis, inside), build.constant(weights, x.dtype))
    if not weights.all():  # an infinity that does not count must not give NaN
        weighted = build.call("where", build.constant(weights != 0), weighted, 0)
    return drop_axes(build.reduce("add", weighted, [axis]), [axis])


def _plan(
    x: Node, axes: list[int], roi: Node | None, scales: Node | None, sizes: Node | None, policy: str
) -> dict[int, _Axis]:
    lengths = [x.shape[axis] for axis in axes]
    regions = value_of(roi).reshape(2, -1).T.tolist() if roi else [(0, 1)] * len(axes)
    if sizes and sizes.type.size:
        results = integers_of(sizes)
        factors = [after / before for after, before in zip(results, lengths, strict=True)]
        if policy != "stretch":
            factors = [{"not_larger": min, "not_smaller": max}[policy](factors)] * len(axes)
            results = [math.floor(factors[0] * length + 0.5) for length in lengths]
    else:
        require(scales is not None, "it needs scales or sizes")
        factors = value_of(scales).ravel().tolist() if scales else []
        require(len(factors) == len(axes), f"it has {len(factors)} scales for {len(axes)} axes")
        results = [
            int(np.float32(factor) * np.float32(length)) for factor, length in zip(factors, lengths, strict=True)
        ]
    require(min(factors) > 0, "scales and sizes must be positive")
    return dict(zip(axes, starmap(_Axis, zip(lengths, results, factors, regions, strict=True)), strict=True))


@converts("Resize")
def resize(
    x: Node,
    roi: Node | None = None,
    scales: Node | None = None,
    sizes: Node | None = None,
    *,
    opset: int,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Node:
    transform = coordinate_transformation_mode
    if opset < 11:
        roi, scales, transform = None, roi, "asymmetric"
    require(mode in ("nearest", "linear", "cubic"), f"unknown mode {mode!r}")
    if mode != "nearest" and x.dtype.kind != "f":
        raise UnsupportedError(f"{mode} interpolation of {x.dtype} is not supported")
    crops = transform == "tf_crop_and_resize"
    plan = _plan(
        x, distinct_axes(axes or range(x.rank), x.rank), roi if crops else None, scales, sizes, keep_aspect_ratio_policy
    )
    changed = {axis: entry for axis, entry in plan.items() if entry.before != entry.after or entry.scale != 1 or crops}
    is_image = x.rank > 2 and min(changed, default=0) >= 2 and x.shape[1] >= FEW_CHANNELS
    x = channels_last(x) if is_image else x
    for axis, entry in sorted(changed.items(), reverse=True):
        axis, sources = axis - is_image, entry.sources(transform)
        if mode == "nearest":
            x = _nearest(x, axis, sources, nearest_mode if opset >= 11 else "floor" if entry.scale >= 1 else "ceil")
        else:
            stretch = max(1 / entry.scale, 1) if antialias else 1
            x = _interpolate(x, axis, sources, stretch, cubic_coeff_a if mode == "cubic" else None, exclude_outside)
        if crops:
            is_inside = ((sources >= 0) & (sources <= entry.before - 1)).reshape((-1,) + (1,) * (x.rank - axis - 1))
            x = build.call("where", build.constant(is_inside), x, extrapolation_value)
    return channels_first(x) if is_image else x


@converts("Upsample")
def upsample(
    x: Node, scales_input: Node | None = None, *, mode: str = "nearest", scales: list[float] | None = None
) -> Node:
    return resize(x, scales_input or build.constant(scales or []), opset=10, mode=mode)
