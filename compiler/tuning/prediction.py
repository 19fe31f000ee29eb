"""A model of cost that learns from the trials: a Gaussian process over how far each knob is from its default."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from compiler.ir.graph import Array
from compiler.kernels.knobs import Choice, Settings, Split
from compiler.tuning.trials import NOISE

Features = Mapping[tuple[str, object], float]

_SPREAD = 0.12  # of gains, before anything is measured
_LOSS_FOR_DISTANCE = 0.03  # the defaults are good, so most changes lose
_WORST_GAIN = -0.4  # how much worse than this does not matter
_KNOB_SCALE, _SHAPE_SCALE = 3.0, 4.0  # distances over which gains stop being alike


@dataclass(frozen=True)
class Observation:
    features: Features
    gain: float
    doublings: Array  # the logarithms of its task's shape, less those of the task in question


def features_of(settings: Settings, defaults: Mapping[str, Choice | Split]) -> Features:
    features: dict[tuple[str, object], float] = {}
    for name, value in settings.items():
        default = defaults.get(name)
        if isinstance(default, Split) and isinstance(value, tuple):
            for at, (factor, usual) in enumerate(zip(value, default.value, strict=False)):
                features[name, at] = math.log2(factor / usual)
        elif default is None or value != default.value:
            features[name, repr(value)] = 1.0
    return features


def predict(observed: Sequence[Observation], wanted: Sequence[Features]) -> tuple[Array, Array]:
    """The expected gain of each of `wanted`, and its standard deviation."""
    rows = [*(one.features for one in observed), *wanted]
    names = list(dict.fromkeys(name for row in rows for name in row))
    knobs = np.array([[row.get(name, 0.0) for name in names] for row in rows])
    shapes = np.array([one.doublings for one in observed])
    points = np.hstack([knobs / _KNOB_SCALE, np.pad(shapes, [(0, len(wanted)), (0, 0)]) / _SHAPE_SCALE])
    known = len(observed)
    covariance = _SPREAD**2 * np.exp(-np.abs(points[:known, None] - points).sum(axis=2))
    prior = -_LOSS_FOR_DISTANCE * np.abs(knobs).sum(axis=1)
    surprises = np.maximum([one.gain for one in observed], _WORST_GAIN) - prior[:known]
    weights = np.linalg.solve(covariance[:, :known] + NOISE**2 * np.eye(known), covariance[:, known:])
    variance = _SPREAD**2 - (weights * covariance[:, known:]).sum(axis=0)
    return prior[known:] + surprises @ weights, np.sqrt(np.maximum(variance, 0))
