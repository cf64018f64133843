"""Cholesky factors that never make a batched LAPACK call, whatever transformations surround them.

jaxlib 0.10 deadlocks on two cores when two batched calls overlap, which a user's `vmap`, `grad` or sharding can bring
about. One matrix at a time is as fast on a CPU.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Factors = tuple[Float[Array, "K D D"], Float[Array, "K D D"]]


@jax.custom_jvp
def factorise(matrices: Float[Array, "K D D"]) -> Factors:
    """L with LLᵀ = each matrix, and L⁻¹."""
    cholesky = functools.partial(jnp.linalg.cholesky, symmetrize_input=False)
    in_turn = jax.custom_batching.sequential_vmap(lambda stack: jax.lax.map(cholesky, stack))
    factors = jax.lax.platform_dependent(matrices, cpu=in_turn, default=cholesky)
    size = factors.shape[-1]
    padded = 1 << (size - 1).bit_length()
    filler = jnp.diag(jnp.arange(padded) >= size).astype(factors.dtype)
    whole = jnp.pad(factors, ((0, 0), (0, padded - size), (0, padded - size))) + filler[None]
    return factors, _triangular_inverse(whole)[:, :size, :size]


def _triangular_inverse(factors: Float[Array, "K D D"]) -> Float[Array, "K D D"]:
    """By halves, for D a power of two. OpenBLAS's own solve wakes threads that then spin, and halve XLA's speed."""
    half = factors.shape[-1] // 2
    if not half:
        return 1 / factors
    first, last = jnp.split(_triangular_inverse(jnp.vstack([factors[:, :half, :half], factors[:, half:, half:]])), 2)

    def product(left: Array, right: Array) -> Array:
        if half > 4:
            return jnp.matmul(left, right, precision="highest")
        return functools.reduce(jnp.add, (left[:, :, n, None] * right[:, None, n] for n in range(half)))

    return jnp.block([[first, jnp.zeros_like(first)], [-product(product(last, factors[:, half:, :half]), first), last]])


@factorise.defjvp
def _derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Factors, Factors]:
    """dL = L·Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal. It needs products alone."""
    factors, inverses = factorise(*primals)
    size = factors.shape[-1]
    half = jnp.tri(size, dtype=factors.dtype) - jnp.eye(size, dtype=factors.dtype) / 2
    with jax.default_matmul_precision("highest"):
        inner = inverses @ tangents[0] @ inverses.mT * half[None]
        return (factors, inverses), (factors @ inner, -inner @ inverses)
