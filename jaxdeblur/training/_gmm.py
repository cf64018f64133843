"""Training a generic patch prior."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from ..priors import PatchPrior, PatchShape, fit_gmm
from ._scenes import photo, to_grey

_CROP = 128
_BATCH = 100_000
_RIDGE = 1e-6


def train_gmm(
    pictures: Sequence[np.ndarray],
    shape: PatchShape,
    *,
    components: int,
    patches: int = 2_000_000,
    steps: int = 60,
    seed: int = 0,
    announce: Callable[[str], None] = lambda _: None,
) -> PatchPrior:
    """Fit a mixture to random patch-pyramids of sharp RGB `pictures` in [0, 1], by mini-batch EM.

    The mixture lives in the principal components of their brightness.
    """
    announce(f"Cutting {patches:,} patches")
    samples = _sample_patches(np.random.default_rng(seed), pictures, shape, patches)
    samples *= np.sqrt(shape.precisions, dtype=np.float32)
    some = samples[:: max(len(samples) // 200_000, 1)].astype(np.float64)
    free = shape.size - shape.layers
    basis = np.linalg.eigh(some.T @ some)[1][:, ::-1][:, :free].astype(np.float32)
    announce(f"Fitting {components} components in {basis.shape[1]} dimensions")
    key = jax.random.key(seed)
    gmm = fit_gmm(samples @ basis, components, key=key, iterations=steps, batch_size=_BATCH, ridge=_RIDGE)
    return PatchPrior(jax.device_get(gmm), basis, shape)


def _sample_patches(
    rng: np.random.Generator, pictures: Sequence[np.ndarray], shape: PatchShape, count: int
) -> np.ndarray:
    side = _CROP + 2 * shape.reach
    centres = jnp.arange(shape.reach, shape.reach + _CROP, 6)

    @jax.jit
    def cut(crop: jax.Array) -> jax.Array:
        pyramid = shape.pyramid(jnp.moveaxis(crop, -1, 0))
        return shape.without_means(shape.cut(pyramid, centres, centres)).reshape(-1, shape.size)

    crops = (photo(rng, pictures, side) for _ in range(-(-count // len(centres) ** 2)))
    return np.concatenate([cut(to_grey(crop)) for crop in crops])[:count]
