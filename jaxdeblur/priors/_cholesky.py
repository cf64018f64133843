"""Cholesky factors that never make a batched LAPACK call, whatever transformations surround them.

jaxlib 0.10 deadlocks on two cores when two batched calls overlap, which a user's `vmap`, `grad` or sharding can bring
about. One matrix at a time is as fast on a CPU.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Factors = tuple[Float[Array, "K D D"], Float[Array, "K D D"]]


def _one(matrix: Array) -> tuple[Array, Array]:
    factor = jnp.linalg.cholesky(matrix, symmetrize_input=False)
    return factor, jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(matrix), dtype=matrix.dtype), lower=True)


@jax.custom_jvp
def factorise(matrices: Float[Array, "K D D"]) -> Factors:
    """L with LLᵀ = each matrix, and L⁻¹."""
    in_turn = jax.custom_batching.sequential_vmap(lambda stack: jax.lax.map(_one, stack))
    return jax.lax.platform_dependent(matrices, cpu=in_turn, default=jax.vmap(_one))


@factorise.defjvp
def _derivative(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Factors, Factors]:
    """dL = L·Φ(L⁻¹ dA L⁻ᵀ), where Φ keeps the lower triangle and halves the diagonal. It needs products alone."""
    factors, inverses = factorise(*primals)
    size = factors.shape[-1]
    half = jnp.tri(size, dtype=factors.dtype) - jnp.eye(size, dtype=factors.dtype) / 2
    with jax.default_matmul_precision("highest"):
        inner = inverses @ tangents[0] @ inverses.mT * half[None]
        return (factors, inverses), (factors @ inner, -inner @ inverses)
