"""Layouts, dtypes, and arithmetic whose gradient stays finite at zero."""

from typing import Any

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

_PLAIN = (np.ndarray, np.generic, float, int)


def is_concrete(*trees: Any) -> bool:
    """Whether the values can be read now, outside any JAX transformation."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def namespace(*trees: Any) -> Any:
    """`jax.numpy` if any array is JAX's, and otherwise NumPy, which slices and pads without compiling."""
    # Asking whether something is a jax.Array is slow, and this is asked often.
    return (
        jnp
        if any(not isinstance(leaf, _PLAIN) and isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees))
        else np
    )


def check_picture_axes(shape: tuple[int, ...], name: str) -> None:
    if len(shape) not in (2, 3):
        remedy = "write row[None, :] for one row" if len(shape) < 2 else "use jax.vmap for a batch"
        raise ValueError(f"{name} has shape {shape}, but must be (H, W) or (H, W, C); {remedy}")


def float_dtype(array: Array | np.ndarray) -> np.dtype:
    """float64 for float64 input when x64 is on, and float32 for everything else."""
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64) if array.dtype == np.float64 else np.float32)


def as_parameter(value: ArrayLike) -> Array | np.ndarray:
    """A number as a module's field. A Python float would be static under a filtered jit, and recompile when changed."""
    return value if isinstance(value, jax.Array) else np.asarray(value, np.float32)


def to_planes(image: ArrayLike, dimensions: int = 2) -> Array:
    """(H, W) or (H, W, C) of any real dtype to floating (C, H, W), or likewise in other `dimensions`."""
    image = jnp.asarray(image)
    image = image.astype(float_dtype(image))
    return image[None] if image.ndim == dimensions else jnp.moveaxis(image, -1, 0)


def from_planes(planes: Array, ndim: int) -> Array:
    return planes[0] if ndim < planes.ndim else jnp.moveaxis(planes, 0, -1)


def safe_divide(top: Any, bottom: Any, tiny: float = 1e-18) -> Any:
    """top / bottom, or 0 where the gradient, which divides by bottom², would overflow."""
    xp, usable = namespace(top, bottom), bottom > tiny
    return xp.where(usable, top / xp.where(usable, bottom, 1), 0)


def safe_sqrt(value: Any) -> Any:
    xp, positive = namespace(value), value > 0
    return xp.where(positive, xp.sqrt(xp.where(positive, value, 1)), 0)


def product(left: Any, right: Any) -> Any:
    """`left @ right`, at full precision on every back end."""
    return left @ right if namespace(left, right) is np else jnp.matmul(left, right, precision="highest")
