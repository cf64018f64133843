"""The gain, offset and read noise, from how the blocks' variance grows with their level (Foi et al. 2008)."""

from typing import Any, NamedTuple

import numpy as np

from ..optics import constant, namespace, product, repeat, safe_divide, safe_sqrt, when
from ._blocks import COARSE, FINE, MIDDLE, RADII, BlockSpectra, quantile
from ._noise import Noise

_SCATTER = 0.22
"""Of the log of one block's variance about the true one, which has some 45 degrees of freedom."""
_LEAST_EVIDENCE = 12.0
"""In nats, for a gain over white noise."""
_LEAST_GROWTH = 1.35
"""Of the variance, from the dark blocks to the bright ones. Less may be faint texture, and costs nothing to ignore."""
_DEPTHS = np.append(np.geomspace(1e-6, 30, 31), 1e6)
"""How far below the darkest blocks the variance may reach zero, in units of the range. The last is white noise."""


class _Blocks(NamedTuple):
    height: Any
    """Above the darkest blocks."""
    variance: Any
    detail: Any
    """How much of `variance` may be the scene's."""
    usable: Any

    def weights(self, expected: Any) -> Any:
        return self.usable / (1 + (self.detail / (0.15 * expected)) ** 2)


def photon_noise(spectra: BlockSpectra, usable: Any, detail: Any, independent: float) -> Noise:
    """The model, in units of the range, or one with no gain and no noise if white noise explains the blocks as well.

    `detail` is from `blurred_detail`, or None. `independent` is the share of the blocks that are not mostly repeats of
    others, as they are in a small picture.
    """
    xp, dtype = namespace(spectra), spectra.level.dtype
    usable = usable & (spectra.flatness < 0.99)
    darkest = xp.nan_to_num(quantile(spectra.level, usable, 0.02), posinf=0)
    blocks = _Blocks(spectra.level - darkest, *_variance_and_detail(spectra.power, detail), usable.astype(dtype))
    depths = xp.asarray(_DEPTHS, dtype)
    gains, costs = _fit_gains(constant(blocks), depths)
    best, zero = costs[:-1].argmin(), xp.zeros((), dtype)

    def line() -> tuple[Any, Any]:
        gain, dark_variance = _refined(blocks, gains[best], gains[best] * depths[best])
        trusted = usable & (blocks.weights(dark_variance + gain * xp.abs(blocks.height) + 1e-14) > 0.3)
        bright = xp.nan_to_num(quantile(blocks.height, trusted, 0.995), posinf=0)
        grows = gain * bright > (_LEAST_GROWTH - 1) * dark_variance
        return xp.where(grows, gain, 0), xp.where(grows, dark_variance, 0)

    gain, dark_variance = when(independent * (costs[-1] - costs[best]) > _LEAST_EVIDENCE, line, lambda: (zero, zero))
    # Read noise looks just like more light on a lower offset. Only a dark field, where there is no light, tells them
    # apart: a large part of the picture at its darkest level, and not much noisier there than read noise can be.
    depth, deviation = safe_divide(dark_variance, gain), safe_sqrt(dark_variance)
    level_with_it = xp.sum(usable & (blocks.height < deviation))
    dark_field = (level_with_it > 0.15 * usable.sum()) & (depth < 0.1 + 3 * deviation)
    return Noise(gain=gain, offset=darkest - xp.where(dark_field, 0, depth), read=xp.where(dark_field, deviation, 0))


def _variance_and_detail(power: Any, detail: Any) -> tuple[Any, Any]:
    """Each block's power at the frequencies that the blur passes least, and how much of that may be the scene's."""
    xp = namespace(power)
    fading = ((RADII + 0.2) / 0.8).astype(power.dtype) ** -3 if detail is None else detail[1]
    emphasis, passed = FINE / (1e-4 + xp.maximum(fading, xp.median(fading[FINE]))), MIDDLE * fading
    bands = xp.stack([emphasis, passed, xp.asarray(COARSE, power.dtype)])
    bands = bands / bands.sum(1, keepdims=True)
    (variance, middle, coarse), (leak, middle_leak, _) = product(bands, power.T), product(bands, fading)
    # The scene's share follows from what it has at coarser scales, where the blur passes more of it.
    scene = xp.maximum(0.3 * (coarse - 1.5 * variance), (middle - 1.3 * variance) / (middle_leak + 0.02))
    return variance + 1e-14, (leak + 1e-5) * xp.maximum(scene, 0)


def _fit_gains(blocks: _Blocks, depths: Any) -> tuple[Any, Any]:
    """The gain if the variance is zero at each depth, and a cost in nats that no one block can raise by much."""
    xp = namespace(blocks)
    logs = xp.log(blocks.variance[None] / xp.maximum(blocks.height[None] + depths[:, None], 0.3 * depths[:, None]))
    clear = blocks.weights(blocks.variance) + 1e-9

    def centre(state: tuple[Any, Any]) -> tuple[Any, Any]:
        estimate, width = state
        weights = 1 / (1 + ((logs - estimate[:, None]) / width) ** 2) ** 2
        return product(weights * logs, clear) / product(weights, clear), 0.75 * width

    # Detail and hot pixels only ever add power, and may be in most blocks, so the search starts low.
    usable = clear > 0.3 * clear.max()
    start = xp.sort(xp.where(usable[None], logs, np.inf), 1)[:, usable.sum() // 4]
    estimate, _ = repeat(centre, (start, xp.asarray(0.9, logs.dtype)), 3)
    return xp.exp(estimate), 2.5 * product(xp.log1p(((logs - estimate[:, None]) / (2 * _SCATTER)) ** 2), clear)


def _refined(blocks: _Blocks, gain: Any, dark_variance: Any) -> tuple[Any, Any]:
    """Reweighted least squares for the line. Unlike a fit to logarithms it has no bias."""
    xp = namespace(blocks)

    def step(line: tuple[Any, Any]) -> tuple[Any, Any]:
        gain, dark_variance = constant(line)
        expected = xp.maximum(dark_variance + gain * blocks.height, 0.3 * dark_variance) + 1e-14
        ratio = xp.minimum(blocks.variance / expected, 10)
        weights = constant(blocks.weights(expected) / (1 + ((ratio - 1) / (4 * _SCATTER)) ** 4))
        # Both unknowns are factors on the present line, which keeps the sums near 1 in any units.
        terms = xp.stack([gain * blocks.height / expected, dark_variance / expected, ratio])
        (aa, ab, ay), (_, bb, by) = product(weights[None] * terms[:2], terms.T) + np.float32(1e-3) * np.array(
            [[1, 0, 1], [0, 1, 1]], bool
        )
        factors = xp.clip(xp.stack([ay * bb - by * ab, by * aa - ay * ab]) / xp.maximum(aa * bb - ab**2, 1e-6), 0.3, 3)
        return gain * factors[0], dark_variance * factors[1]

    return repeat(step, (gain, dark_variance), 4)
