"""A channels-last convolution whose gradient is fast inside a loop.

XLA's CPU compiler (jaxlib 0.10) runs the transposed convolutions of reverse mode a hundred times slower when they lie
in a scan. Here both are written as operations that keep their fast kernels.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def _forward(features: Float[Array, "H W C"], weight: Float[Array, "k k C O"]) -> Float[Array, "H W O"]:
    """Zero-padded correlation with a kernel of odd size."""
    if weight.shape[0] == 1:
        return jnp.matmul(features, weight[0, 0], precision="highest")
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        features[None], weight, (1, 1), "SAME", dimension_numbers=layout, precision="highest"
    )[0]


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
