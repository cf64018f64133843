"""The direct network: it reads a photo and a kernel's restoration of it, judges both, and finishes the picture."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from .. import storage
from ..optics import check_picture_axes, from_opponent, from_planes, to_opponent, to_planes
from ._bands import CHANGE_BANDS, COLOUR_BANDS, ENVELOPES, PHOTO_BANDS, envelopes, split
from ._layers import Block, Convolution, GatedBlock, fold_features, in_turn, unfold_features
from ._local_spectra import BINS, HOP, LocalSpectra, to_cells, to_frames

COARSER = 3
"""Where no kernel fits, the restoration is the network's own of a copy that is this many times smaller."""
CELL = HOP // 2
"""A judgement has one value for each square of this many pixels a side."""

_INPUTS, _CONTEXT = 7 + ENVELOPES // 2, 5
_GATES = PHOTO_BANDS + CHANGE_BANDS + COLOUR_BANDS + 2


class Judgement(NamedTuple):
    """What the network expects of each 8×8 cell. Errors are 10·log10 of mean squares, for a white of 1."""

    error: Float[Array, "h w"]
    """Of the photo."""
    kernel_gain: Float[Array, "h w"]
    """How much less the restoration's is."""
    gain: Float[Array, "h w"]
    """How much less the finished picture's is."""
    size: Float[Array, "h w"]
    """If the cell is blurred, the length of the motion or the diameter of the defocus, in pixels."""
    kinds: Float[Array, "h w 3"]
    """The probabilities that it is sharp, moved, and out of focus."""
    contrast: Float[Array, "h w"]
    """Measured, not learned. Where there is none, the blur cannot be told."""


class Finished(NamedTuple):
    image: Array
    judgement: Judgement


class DirectNetwork(eqx.Module):
    """A three-level U-Net for the blur that one kernel cannot undo, and for the ringing that a wrong kernel leaves.

    At each pixel it takes as much of the restoration as it trusts, raises or lowers bands of the photo and the
    frequencies of its local spectra, moves towards the darkest or brightest level nearby, and adds a residual. It is
    trained for the least squared error alone, so where it cannot tell, it stays soft.

    Example:
        >>> import numpy as np, jaxdeblur
        >>> jaxdeblur.DirectNetwork.shipped()(np.zeros((40, 50, 3))).image.shape
        (40, 50, 3)
    """

    head: Convolution
    context: Convolution
    encoders: tuple[tuple[Block | GatedBlock, ...], ...]
    downs: tuple[Convolution, ...]
    middle: tuple[GatedBlock, ...]
    ups: tuple[Convolution, ...]
    decoders: tuple[tuple[Block | GatedBlock, ...], ...]
    residual: Convolution
    gates: Convolution
    envelope_gates: Convolution
    from_spectra: Convolution
    to_spectra: tuple[Convolution, Convolution]
    judge: tuple[Convolution, Convolution]

    def __init__(self, *, key: PRNGKeyArray, widths: tuple[int, int, int] = (32, 64, 96), depth: int = 5) -> None:
        fine, medium, coarse = widths
        keys = iter(jax.random.split(key, 19 + depth))
        self.head = Convolution(4 * _INPUTS, fine, key=next(keys))
        self.context = Convolution(_CONTEXT, fine, key=next(keys), size=1, gain=0.5)
        self.encoders = (Block(fine, key=next(keys)),), tuple(GatedBlock(medium, key=next(keys)) for _ in range(2))
        steps = ((fine, medium), (medium, coarse))
        self.downs = tuple(Convolution(4 * upper, lower, key=next(keys), size=1) for upper, lower in steps)
        self.middle = tuple(GatedBlock(coarse, key=next(keys)) for _ in range(depth))
        self.ups = tuple(Convolution(lower, 4 * upper, key=next(keys), size=1, gain=0.3) for upper, lower in steps)
        self.decoders = (Block(fine, key=next(keys)),), (GatedBlock(medium, key=next(keys)),)
        self.residual = Convolution(fine, 4 * 3, key=next(keys), gain=0.01)
        self.gates = Convolution(fine, _GATES, key=next(keys), size=1, gain=0.01)
        self.envelope_gates = Convolution(fine, 4 * ENVELOPES, key=next(keys), size=1, gain=0.01)
        self.from_spectra = Convolution(2 * BINS + 1, coarse, key=next(keys), size=1, gain=0.5)
        self.to_spectra = (
            Convolution(2 * coarse, 128, key=next(keys), size=1),
            Convolution(128, 2 * BINS, key=next(keys), size=1, gain=0.01),
        )
        self.judge = Convolution(coarse, 48, key=next(keys)), Convolution(48, 6, key=next(keys), size=1, gain=0.1)

    @staticmethod
    def shipped() -> "DirectNetwork":
        """The trained network that `deblur` uses."""
        return storage.shipped("direct", DirectNetwork, Convolution, Block, GatedBlock)

    def __call__(self, photo: ArrayLike, restoration: ArrayLike | None = None, *, focus: ArrayLike = True) -> Finished:
        """
        Args:
            photo: (H, W), or (H, W, C) with one channel or three, as it is displayed: black is 0 and white is 1.
            restoration: what a kernel made of the photo, in the same values.
            focus: False undoes motion alone, and leaves what is out of focus as soft as it is.
        """
        shape = jnp.shape(photo)
        check_picture_axes(shape, "the photo")
        if shape[2:] not in ((), (1,), (3,)) or (restoration is not None and jnp.shape(restoration) != shape):
            raise ValueError(f"the photo needs one channel or three, and any restoration its shape, which is {shape}")
        planes = _in_cells(photo)
        # The restoration of a lamp may be hundreds of times white, and shows no more than one of twice that.
        restored = planes if restoration is None else jnp.clip(_in_cells(restoration), -0.25, 1.25)
        opponent, change = to_opponent(planes), to_opponent(restored - planes)
        bands = split(opponent, change)
        unit, extremes, local = bands.contrast, envelopes(planes), LocalSpectra.of(opponent[0])

        detail = jnp.concatenate([bands.photo[None, :5].sum(1), bands.colour.sum(0)])
        inputs = jnp.concatenate([detail, 3 * bands.photo[None, :2].sum(1), change, extremes[1::2].mean(1) / 2])
        inputs /= unit[None]
        given = jnp.any(change != 0)
        context = [2 * opponent[0] - 1, 8 * jax.nn.relu(planes.max(0) - 0.85), jnp.log(unit / 0.03)]
        context = [_pooled(plane, 2) for plane in context]
        context += [jnp.full_like(context[0], 2 * jnp.asarray(flag, unit.dtype) - 1) for flag in (given, focus)]
        features = self.head.from_planes(dict(enumerate(inputs))) + self.context(jnp.stack(context, -1))
        spectral = self.from_spectra(local.features())
        features, coarse = self._u_net(features, to_cells(spectral))
        hidden = jax.nn.silu(self.to_spectra[0](jnp.concatenate([spectral, to_frames(coarse)], -1)))

        residual = jnp.stack(list(self.residual.to_planes(features, range(3)).values()))
        gates = jnp.moveaxis(self.gates(features), 2, 0).repeat(2, 1).repeat(2, 2)
        photo_gates, change_gates, colour_gates, (colour_share, spectral_share) = jnp.split(
            gates, [PHOTO_BANDS, PHOTO_BANDS + CHANGE_BANDS, _GATES - 2]
        )
        brightness = jnp.sum(2 * photo_gates * bands.photo, 0) + jnp.sum(_share(change_gates) * bands.change, 0)
        brightness += _share(spectral_share) * local.filtered(self.to_spectra[1](hidden))
        colours = jnp.sum(colour_gates[:, None] * bands.colour, 0) + _share(colour_share)[None] * change[1:]
        mended = jnp.concatenate([brightness[None], colours]) + unit[None] * residual
        steps = jnp.stack(list(self.envelope_gates.to_planes(features, range(ENVELOPES)).values()))
        mended += to_opponent(jnp.sum(steps[:, None] * extremes, 0) / 2)
        finished = planes + from_opponent(mended) if shape[2:] == (3,) else (opponent + mended)[:1]

        cells = tuple(slice(-(-side // CELL)) for side in shape[:2])
        judgement = self._judgement(coarse[cells], _pooled(unit, CELL)[cells], given)
        return Finished(from_planes(finished[:, : shape[0], : shape[1]], len(shape)), judgement)

    def _judgement(self, coarse: Array, contrast: Array, given: Array) -> Judgement:
        error, kernel_gain, gain, size, *odds = jnp.unstack(self.judge[1](jax.nn.relu(self.judge[0](coarse))), axis=2)
        kinds = jax.nn.softmax(2 * jnp.stack([jnp.zeros_like(size), *odds], -1))
        error = 5 * error + 20 * jnp.log10(contrast) - 6
        return Judgement(error, 3 * given * kernel_gain, 3 * gain, 8 * jnp.exp(size), kinds, contrast)

    def _u_net(self, features: Array, spectral: Array) -> tuple[Array, Array]:
        """The features at the end, and at the coarsest level."""
        skipped = []
        for blocks, down in zip(self.encoders, self.downs, strict=True):
            skipped.append(in_turn(blocks, features))
            features = down(fold_features(skipped[-1]))
        features = coarse = in_turn(self.middle, features + spectral)
        for blocks, up, beside in reversed(list(zip(self.decoders, self.ups, skipped, strict=True))):
            features = in_turn(blocks, beside + unfold_features(up(features)))
        return features, coarse


def _in_cells(picture: ArrayLike) -> Float[Array, "3 H W"]:
    planes = to_planes(picture)
    planes = jnp.pad(planes, [(0, 0), *((0, -side % HOP) for side in planes.shape[1:])], "edge")
    return jnp.broadcast_to(planes, (3, *planes.shape[1:]))


def _pooled(plane: Float[Array, "H W"], side: int) -> Array:
    return plane.reshape(len(plane) // side, side, -1, side).mean((1, 3))


def _share(gate: Array) -> Array:
    """Of the restoration. It can pass 0 and 1 a little, so that it reaches them."""
    return 0.5 + 0.7 * jax.nn.soft_sign(2 * gate)
