import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.signal

from jaxdeblur import GradNet
from jaxdeblur.priors._convolve import _directly, convolve


@pytest.mark.parametrize(("size", "shape"), [(1, (5, 6, 3)), (3, (5, 6, 3)), (3, (66, 64, 32)), (3, (5, 900, 32))])
def test_the_convolutions_own_gradient_is_autodiffs(size, shape, x64):
    rng, outputs = np.random.default_rng(0), shape[2] + 1
    features, weight = rng.normal(size=shape), rng.normal(size=(size, size, shape[2], outputs))
    cotangent = rng.normal(size=(*shape[:2], outputs))
    ours, theirs = (jax.vjp(function, features, weight)[1](cotangent) for function in (convolve, _directly))
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-10)


@pytest.mark.parametrize("height", [3, 65, 66, 67])
def test_large_convolutions_are_scipys(height):
    rng = np.random.default_rng(height)
    features, weight = rng.normal(size=(height, 4200 // height, 32)), rng.normal(size=(3, 3, 32, 33)) / 17
    padded = np.pad(features, ((1, 1), (1, 1), (0, 0)))
    expected = np.dstack([scipy.signal.correlate(padded, weight[..., n], "valid") for n in range(33)])
    np.testing.assert_allclose(convolve(np.float32(features), np.float32(weight)), expected, atol=5e-5)


def test_gradnets_filters_have_unit_norm_and_its_table_agrees_with_the_sum():
    prior = jax.tree.map(lambda leaf: jnp.asarray(leaf[3]), GradNet().parameters.stages.prior)
    np.testing.assert_allclose(np.linalg.norm(prior.filters, axis=(1, 2)), 1, atol=1e-5)
    np.testing.assert_allclose(prior.filters.sum((1, 2)), 0, atol=1e-5)
    responses = jnp.asarray(np.random.default_rng(0).normal(0, 80, (24, 500)), jnp.float32)
    table, direct = (prior.influence(jnp.float32(12), table=table)(responses) for table in (True, False))
    assert np.linalg.norm(table - direct) < 2e-3 * np.linalg.norm(direct)
