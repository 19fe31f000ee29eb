"""Seeded matmuls and convs whose weights may have structure and whose inputs are awkward, with float64 results."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.compiler.graphs import model

DENSE = ("normal", "mixed scales", "dead rows and columns", "stray small weights")
STRUCTURED = (
    "banded",
    "one-hot",
    "block-diagonal",
    "single-signed",
    "pruned",
    "whole numbers",
    "one structured column",
    "a head that ignores features",
    "a head that nearly ignores features",
    "a head with outsized weights",
    "masked taps",
    "a faint block",
    "a faint row",
    "whole numbers but for one row",
    "single-signed but for one row",
)
INPUTS = (
    "normal",
    "non-negative",
    "zero regions",
    "sparse",
    "sentinels",
    "sentinel features",
    "features of mixed scale",
    "pixels of mixed scale",
    "any scale",
    "whole numbers",
    "not finite",
)


class Layer:
    """A conv of an image [N, H, W, C] by weights [taps, taps, C / groups, filters]. A matmul is one with one tap.

    `sizes` is what each weight counts for in the bound on the error: its magnitude, or more if it is a stray small one.
    """

    def __init__(self, seed, weights=None, inputs=None, is_conv=None):
        self.random = random = np.random.default_rng(seed)
        self.is_conv = random.random() < 0.5 if is_conv is None else is_conv
        self.weights_kind = weights or self.pick(DENSE if random.random() < 0.5 else STRUCTURED)
        self.inputs_kind = inputs or self.pick(INPUTS)
        if self.is_conv:
            self.window = self.pick([(3, 3), (3, 3), (5, 5), (1, 7), (3, 1), (2, 2)])
            self.stride, self.groups = self.pick([1, 1, 1, 2]) if min(self.window) > 2 else 1, self.pick([1, 1, 1, 2])
            depth, filters = random.integers(24, 72), 32 if self.groups > 1 else random.integers(24, 80)
            size = random.integers(12, 24, 2)
        else:
            self.window, self.stride, self.groups = (1, 1), 1, 1
            depth, filters, size = random.integers(48, 700), random.integers(24, 200), (1, random.integers(40, 130))
        self.pads = [taps // 2 * self.pick([0, 1, 1]) for taps in self.window]
        self.weights, self.sizes = self._draw_weights((*self.window, depth, filters * self.groups))
        self.image_shape = (2, *size, depth * self.groups)

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def _decades(self, most, shape):
        return 10 ** self.random.uniform(-most, most, shape)

    def _draw_weights(self, shape):
        random, (*_, depth, filters) = self.random, shape
        weights, typical = random.standard_normal(shape), np.ones(shape)
        row, column = np.arange(depth)[:, None], np.arange(filters)
        head, features = column < filters * self.pick([0.1, 0.33]), row % self.pick([2, 3]) == 0
        match self.weights_kind:
            case "mixed scales":
                typical *= self._decades(2, (depth, 1)) * self._decades(6, filters)
            case "dead rows and columns":
                typical *= (row % 7 != 3) * (column % 5 != 1)
            case "stray small weights":
                weights[random.random(shape) < 0.01] *= 1e-9
            case "banded":
                typical *= abs(row / depth - column / filters) < self.pick([0.05, 0.3, 0.7])
            case "one-hot":
                weights = np.broadcast_to(row == random.integers(depth, size=filters), shape) * 1.0
            case "block-diagonal":
                typical *= row * 2 // depth == column * 2 // filters
            case "single-signed":
                weights = np.abs(weights) * random.choice([-1, 1], filters)
            case "pruned":
                typical *= random.random(shape) > self.pick([0.02, 0.1, 0.5, 0.9])
            case "whole numbers":
                weights = random.integers(1, self.pick([2, 8, 200]), shape) * np.sign(weights) / self.pick([1, 1, 16])
            case "one structured column":
                weights[..., 5] = np.abs(weights[..., 5]) * features[:, 0]
            case "a head that ignores features":
                typical *= ~(head & self.pick([features, row == 0]))
            case "a head that nearly ignores features":
                typical *= np.where(head & features, 1e-8, 1)
            case "a head with outsized weights":
                typical *= np.where(head & self.pick([features, row == 0]), 1e6, 1)
            case "masked taps" if self.is_conv:
                typical[self.window[0] // 2, self.window[1] // 2] = self.pick([0, 1e-20])
            case "a faint block":
                typical *= np.where(head & (row % 6 == 0), 1e-30, 1)
            case "a faint row":
                typical *= np.where(~head & (row == 0), 1e-12, 1)
            case "whole numbers but for one row":
                weights = np.where(row == 1, weights, np.sign(weights) * random.integers(1, 4, shape))
            case "single-signed but for one row":
                weights = np.abs(weights) * np.where(row == 1, -1, 1) * np.where(random.random(shape) < 0.1, 1e-5, 1)
        weights = (weights * typical).astype(np.float32)
        is_exact = self.weights_kind.startswith(("one-hot", "single-signed", "whole numbers"))
        if self.weights_kind == "one structured column":
            typical[..., 5] = 0
        return weights, np.maximum(np.abs(weights), 0 if is_exact else typical)

    def draw_image(self):
        random, shape = self.random, self.image_shape
        image, sentinel = random.standard_normal(shape), self.pick([1e2, -1e3, 1e4, -1e9, 1e20, -1e30])
        match self.inputs_kind:
            case "non-negative":
                image = np.maximum(image, 0) ** 2
            case "zero regions":
                image[:, shape[1] // 3 :, shape[2] // 4 : -2] = 0
            case "sparse":
                image *= random.random(shape) < self.pick([0.002, 0.02])
            case "sentinels":
                image.flat[random.integers(image.size, size=12)] = sentinel
            case "sentinel features":
                image[..., :: self.pick([6, 1000])] *= sentinel
            case "features of mixed scale":
                image *= self._decades(6, shape[-1])
            case "pixels of mixed scale":
                image *= self._decades(self.pick([0.5, 1, 2, 8]), (*shape[:-1], 1))
            case "any scale":
                image[:, :, : shape[2] // 2] *= 1e4
                image *= self.pick([1e-40, 1e-33, 1e-22, 1e20])
            case "whole numbers":
                image = random.integers(0, 16, shape)
            case "not finite":
                image.flat[random.integers(image.size, size=3)] = np.inf, -np.inf, np.nan
        return image.astype(np.float32)

    def model(self):
        if not self.is_conv:
            return model(f"float{list(map(int, self.image_shape))} x", "y = MatMul(x, w)", w=self.weights[0, 0])
        attributes = f"group={self.groups}, strides={[self.stride] * 2}, pads={self.pads * 2}"
        body = f"i = Transpose<perm=[0,3,1,2]>(x) c = Conv<{attributes}>(i, w) y = Transpose<perm=[0,2,3,1]>(c)"
        return model(f"float{list(map(int, self.image_shape))} x", body, w=self.weights.transpose(3, 2, 0, 1))

    def convolve(self, image, weights):
        padded = np.pad(image.astype(np.float64), [(0, 0), *((pad, pad) for pad in self.pads), (0, 0)])
        patches = sliding_window_view(padded, self.window, axis=(1, 2))[:, :: self.stride, :: self.stride]
        groups = zip(np.split(patches, self.groups, 3), np.split(weights, self.groups, 3), strict=True)
        with np.errstate(invalid="ignore"):
            return np.concatenate([np.tensordot(x, w, ((4, 5, 3), (0, 1, 2))) for x, w in groups], axis=-1)

    def error(self, result, image):
        """Of the worst element, over the sum of its own terms' magnitudes. Where that is 0, so must the element be."""
        exact = self.convolve(image, self.weights)
        own = self.convolve(np.abs(np.nan_to_num(image, posinf=0, neginf=0)), self.sizes)
        is_finite = np.isfinite(exact)
        np.testing.assert_array_equal(result[~is_finite], exact[~is_finite])
        judged = is_finite & (own < np.finfo(np.float32).max)  # or a plain sum could overflow too
        assert not result[judged & (own == 0)].any()
        # No sum is more exact than float32's smallest normal number lets each of its terms be.
        floor = np.finfo(np.float32).tiny * np.maximum(self.sizes.max(axis=(0, 1, 2)), 1) * self.weights[..., 0].size
        return np.max(np.abs(result[judged] - exact[judged]) / (own + floor)[judged], initial=0)
