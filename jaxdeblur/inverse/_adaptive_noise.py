import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..optics import as_parameter, safe_divide


class AdaptiveNoise(eqx.Module):
    """Jin's noise rule, +NA: σ_n² = (‖y − Kx‖² + Nσ²‖k‖²) / N at every iteration (Eq. 45).

    `width` is σ, the deviation of the Gaussian G over which the posterior is averaged, for intensities that span 1.
    The paper does not state it. Too small a width lets the estimate, and the picture, run away from a good start.
    """

    width: Float[Array, ""] | np.ndarray = eqx.field(default=0.045, converter=as_parameter)

    def variance(self, residual: Array, weight: Array, energy: Array) -> Float[Array, ""]:
        mean_square = safe_divide(jnp.sum(weight * residual**2), jnp.sum(weight > 0).astype(residual.dtype))
        return mean_square + jnp.asarray(self.width, residual.dtype) ** 2 * energy
