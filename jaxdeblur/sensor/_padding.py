"""Bars, frames, margins and no-data values: one exact value, with a border too abrupt to have passed the lens."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ..optics import AbstractPSF


def find_padding(
    blocks: Float[Array, "N 16 16 C"], corners: Float[Array, "4 C"], step: Array, psf: AbstractPSF | None
) -> Float[Array, "3 C"]:
    """The values that are padding, and NaN. The candidates are the darkest, the brightest and a corner's flat value."""
    lines = jnp.concatenate([blocks[:, 0], blocks[:, -1], blocks[:, :, 0], blocks[:, :, -1]])
    flat, values = (lines == lines[:, :1]).all((1, 2)), lines[:, 0]
    at_corner = flat & (values[:, None] == corners[None]).all(2).any(1)
    darkest, brightest = (jnp.where(flat, sign * values.sum(1), -jnp.inf).argmax() for sign in (-1, 1))
    blurred_along = [True, True] if psf is None else [_softens_edges(psf, axis) for axis in (0, 1)]

    def judge(line: Array) -> Array:
        def abrupt() -> Array:
            across, beyond = _border_steps(blocks, (blocks == values[line][None, None, None]).all(3), blurred_along)
            # A real flat area fades into its surroundings. Clipping steepens that, but a frame is also at a corner.
            return across > jnp.where(at_corner[line], 4, 6) * beyond + 3 * step

        # The flat top of a saturated lamp can end as abruptly as any frame.
        eligible = flat[line] & (at_corner[line] | (values[line].sum() < jnp.nanmax(blocks.sum(3))))
        return jnp.where(jax.lax.cond(eligible, abrupt, lambda: False), values[line], jnp.nan)

    return jax.lax.map(judge, jnp.stack([darkest, brightest, at_corner.argmax()]))


def is_padding(pixels: Float[Array, "*batch H W C"], values: Float[Array, "3 C"]) -> Bool[Array, "*batch H W"]:
    values = values.reshape(3, *[1] * (pixels.ndim - 1), -1)
    return _in_runs(jnp.asarray(sum((pixels == value).all(-1) for value in values)) > 0)


def _in_runs(matches: Bool[Array, "*batch H W"]) -> Array:
    """Without pixels that match by chance: those that are in no run of three."""
    runs = jnp.zeros_like(matches)
    for axis in (-2, -1):
        middle = matches & jnp.roll(matches, 1, axis) & jnp.roll(matches, -1, axis)
        runs |= middle | jnp.roll(middle, 1, axis) | jnp.roll(middle, -1, axis)
    return runs


def _softens_edges(psf: AbstractPSF, axis: int) -> Array:
    profile = psf.normalised().mean((0, 1)).sum(1 - axis)
    return jnp.max(profile[1:] + profile[:-1], initial=profile[0]) < 0.85


def _border_steps(blocks: Array, matches: Array, axes: list) -> tuple[Array, Array]:
    """The mean change over the two pixels outside the matching ones, and over the next two."""
    brightness, inside = blocks.mean(3), _in_runs(matches)
    totals = jnp.zeros(3, blocks.dtype)
    for axis, counts in zip((1, 2), axes, strict=True):
        for order in (range(5), range(4, -1, -1)):
            (here, *outside), (level, _, second, _, fourth) = (
                [jax.lax.slice_in_dim(planes, n, n + 12, axis=axis) for n in order] for planes in (inside, brightness)
            )
            border = counts & here & ~jnp.stack(outside).any(0) & jnp.isfinite(second + fourth)
            parts = (jnp.abs(second - level), jnp.abs(fourth - second), jnp.ones_like(level))
            totals += jnp.stack([jnp.sum(part, where=border) for part in parts])
    return jnp.where(totals[2] >= 12, totals[0], 0) / (totals[2] + 1), totals[1] / (totals[2] + 1)
