import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxdeblur import GradNet
from jaxdeblur.priors._convolve import _forward, convolve


@pytest.mark.parametrize("size", [1, 3])
def test_the_convolutions_own_gradient_is_autodiffs(size, x64):
    rng = np.random.default_rng(0)
    features, weight, cotangent = (
        rng.normal(size=(5, 6, 3)),
        rng.normal(size=(size, size, 3, 4)),
        rng.normal(size=(5, 6, 4)),
    )
    ours, theirs = (jax.vjp(function, features, weight)[1](cotangent) for function in (convolve, _forward))
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def test_gradnets_filters_have_unit_norm_and_its_table_agrees_with_the_sum():
    prior = jax.tree.map(lambda leaf: jnp.asarray(leaf[3]), GradNet().parameters.stages.prior)
    np.testing.assert_allclose(np.linalg.norm(prior.filters, axis=(1, 2)), 1, atol=1e-5)
    np.testing.assert_allclose(prior.filters.sum((1, 2)), 0, atol=1e-5)
    responses = jnp.asarray(np.random.default_rng(0).normal(0, 80, (24, 500)), jnp.float32)
    table, direct = (prior.influence(jnp.float32(12), table=table)(responses) for table in (True, False))
    assert np.linalg.norm(table - direct) < 2e-3 * np.linalg.norm(direct)
