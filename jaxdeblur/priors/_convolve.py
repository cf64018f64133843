"""A channels-last convolution that is fast on a CPU, and whose gradient is fast inside a loop.

XLA's CPU compiler (jaxlib 0.10) runs the transposed convolutions of reverse mode a hundred times slower when they lie
in a scan. Here both are written as operations that keep their fast kernels.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

_BAND = 6
_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
_FEWEST_CHANNELS, _FEWEST_VALUES = 32, 32 * 32 * 96
"""With fewer, Winograd's transforms cost more than they save."""


def _evaluation(terms: int) -> np.ndarray:
    """From a polynomial's coefficients to its values at `_POINTS` and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INTERPOLATION = np.linalg.inv(_evaluation(_BAND + 2)).T.round(14)


def _forward(features: Float[Array, "H W C"], weight: Float[Array, "k k C O"]) -> Float[Array, "H W O"]:
    """Zero-padded correlation with a kernel of odd size."""
    if len(weight) == 1:
        return jnp.matmul(features, weight[0, 0], precision="highest")
    large = min(weight.shape[2:]) >= _FEWEST_CHANNELS and features.size >= _FEWEST_VALUES
    # Accelerators' libraries choose among such algorithms themselves.
    if len(weight) == 3 and large and jax.default_backend() == "cpu":
        return _in_bands(features, weight)
    return _directly(features, weight)


def _directly(features: Float[Array, "H W C"], weight: Float[Array, "h w C O"]) -> Float[Array, "H W O"]:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        features[None], weight, (1, 1), "SAME", dimension_numbers=layout, precision="highest"
    )[0]


@jax.jit
def _in_bands(features: Float[Array, "H W C"], weight: Float[Array, "3 3 C O"]) -> Float[Array, "H W O"]:
    """Winograd's F(6, 3) down the columns (Lavin and Gray 2016): 8 row convolutions give 6 rows, in place of 18.

    Along the rows too it would save more arithmetic, and lose as much in moving memory.
    """
    height, width, channels = features.shape
    count = -(-height // _BAND)
    padded = jnp.pad(features, ((1, (count + 1) * _BAND - height - 1), (0, 0), (0, 0)))
    bands = padded.reshape(count + 1, _BAND, width, channels)
    rows = [bands[n // _BAND : n // _BAND + count, n % _BAND] for n in range(_BAND + 2)]
    products = map(
        _directly, _combined(_INTERPOLATION, rows), _combined(_evaluation(3), jnp.split(weight, 3)), strict=True
    )
    shares = _evaluation(_BAND).astype(features.dtype)[:, None, :, None, None]
    result = functools.reduce(jnp.add, (part[:, None] * share for part, share in zip(products, shares, strict=True)))
    return result.reshape(count * _BAND, width, -1)[:height]


def _combined(matrix: np.ndarray, arrays: list[Array]) -> list[Array]:
    """`matrix @ arrays`, as sums that the compiler fuses with their neighbours."""
    terms = ([float(share) * array for share, array in zip(row, arrays, strict=True) if share] for row in matrix)
    return [functools.reduce(jnp.add, row) for row in terms]


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    features, weight = saved
    (height, width, _), (size, _, inputs, outputs) = features.shape, weight.shape
    margin = (size // 2, size // 2)
    # Shifting one factor down and the other across gives all size² taps from one product and 2·size copies.
    tall, wide = jnp.pad(features, (margin, (0, 0), (0, 0))), jnp.pad(cotangent, ((0, 0), margin, (0, 0)))
    down = jnp.concatenate([tall[n : n + height] for n in range(size)], -1).reshape(height * width, -1)
    across = jnp.concatenate([wide[:, n : n + width] for n in reversed(range(size))], -1).reshape(height * width, -1)
    taps = jnp.matmul(down.T, across, precision="highest").reshape(size, inputs, size, outputs)
    return _forward(cotangent, weight[::-1, ::-1].swapaxes(2, 3)), taps.swapaxes(1, 2)


convolve = jax.custom_vjp(_forward)
convolve.defvjp(lambda features, weight: (_forward(features, weight), (features, weight)), _backward)
