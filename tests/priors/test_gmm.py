import jax
import numpy as np
import pytest
import scipy.stats
from sklearn.mixture import GaussianMixture

from jaxdeblur import GMM, PatchPrior, PatchShape, fit_gmm

KEY = jax.random.key(0)
CENTRES = np.array([[0, 0, 0], [6, 0, 1], [0, 7, -3.0]])


def clusters(count=900, seed=0):
    rng = np.random.default_rng(seed)
    return np.concatenate(
        [rng.normal(size=(count // 3, 3)) @ rng.normal(0, 0.6, (3, 3)) + centre for centre in CENTRES]
    )


@pytest.mark.filterwarnings("ignore:Best performing")
def test_em_matches_scikit_learn_from_the_same_start(x64):
    points = clusters()
    weights, means, spreads = np.full(3, 1 / 3), points[[0, 1, 400]], np.stack([np.eye(3)] * 3)
    theirs = GaussianMixture(3, max_iter=6, tol=0, weights_init=weights, means_init=means, precisions_init=spreads).fit(
        points
    )
    ours = fit_gmm(points, 3, key=KEY, iterations=6, start=GMM.from_moments(weights, means, spreads))
    np.testing.assert_allclose(ours.weights, theirs.weights_, atol=1e-9)
    np.testing.assert_allclose(ours.covariances, theirs.covariances_, atol=1e-8)
    np.testing.assert_allclose(ours.log_prob(points), theirs.score_samples(points), atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"hard": True}, {"batch_size": 300}])
def test_a_known_mixture_is_recovered_far_from_the_origin(options):
    gmm = fit_gmm(np.float32(clusters() + 1000), 3, key=KEY, **options)
    distances = np.linalg.norm(np.asarray(gmm.means)[:, None] - 1000 - CENTRES, axis=-1)
    assert distances.min(0).max() < 0.25
    np.testing.assert_allclose(gmm.weights, 1 / 3, atol=0.05)


def test_samples_have_the_mixtures_moments():
    weights, spread = np.array([0.7, 0.3, 0]), np.array([[1, 0.5, 0], [0.5, 2, 0], [0, 0, 0.3]])
    samples = np.asarray(GMM.from_moments(weights, CENTRES, np.stack([spread] * 3)).sample(KEY, 200_001))
    np.testing.assert_allclose(samples.mean(0), weights @ CENTRES, atol=0.05)
    np.testing.assert_allclose(np.cov(samples.T), spread + np.cov(CENTRES.T, aweights=weights, bias=True), atol=0.08)


def test_em_never_lowers_the_likelihood(x64):
    points = clusters()
    gmm, history = fit_gmm(points, 5, key=KEY, iterations=1), []
    for _ in range(8):
        history.append(gmm.log_prob(points).mean())
        gmm = fit_gmm(points, 5, key=KEY, iterations=1, start=gmm)
    assert (np.diff(history) > 0).all()


def test_padded_crops_under_vmap_equal_separate_fits(x64):
    points = np.stack([clusters(300, seed) for seed in (1, 2)])
    start = fit_gmm(points[0], 3, key=KEY, iterations=1)
    mask = np.arange(300) < np.array([[300], [200]])
    padded = np.where(mask[..., None], points, np.nan)
    both = jax.vmap(lambda p, m, k: fit_gmm(p, 3, key=KEY, iterations=3, mask=m, active=k, start=start))(
        padded, mask, np.array([3, 2])
    )
    alone = fit_gmm(points[1, :200], 2, key=KEY, iterations=3, start=jax.tree.map(lambda leaf: leaf[:2], start))
    np.testing.assert_allclose(both.means[1, :2], alone.means, atol=1e-9)
    assert both.weights[1, 2] == 0


@pytest.mark.parametrize(
    "points", [np.zeros((40, 3)), np.outer(np.arange(40) % 2, [1e4, 2e4, 0]), np.outer(np.arange(40), [1, 2, 3])]
)
def test_empty_and_singular_components_stay_finite(points):
    gmm = fit_gmm(np.float32(points), 6, key=KEY, iterations=4)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gmm))
    assert np.isfinite(gmm.log_prob(np.float32(points))).all()


@pytest.mark.parametrize("layers", [1, 2, 3])
def test_the_z_step_is_the_exact_minimiser_under_the_likeliest_component(layers, x64):
    rng, shape, beta = np.random.default_rng(layers), PatchShape(3, layers), 7.0
    centring = np.kron(np.eye(layers), np.eye(9) - 1 / 9)
    roots = centring @ rng.normal(0, 0.2, (4, shape.size, shape.size))
    spreads = roots @ roots.swapaxes(1, 2) + 1e-3 * np.eye(shape.size)
    weights, means = rng.dirichlet(np.ones(4)), rng.normal(0, 0.3, (4, shape.size)) @ centring
    patches = rng.normal(size=(70, shape.size))
    prior = PatchPrior.from_gmm(GMM.from_moments(weights, means, spreads), layers=layers)
    cleaned = np.asarray(prior.z_step(patches[None, None], jax.numpy.asarray(beta))[0, 0])

    coupling = beta * np.diag(np.repeat(2.0 ** np.arange(layers), 9))
    densities = [
        scipy.stats.multivariate_normal(m, s + np.linalg.inv(coupling)) for m, s in zip(means, spreads, strict=True)
    ]
    choices = np.argmax([np.log(w) + d.logpdf(patches @ centring) for w, d in zip(weights, densities, strict=True)], 0)
    assert len(set(choices)) > 1
    for patch, ours, k in zip(patches, cleaned, choices, strict=True):
        precision = np.linalg.inv(spreads[k])
        exact = np.linalg.solve(coupling + precision, coupling @ centring @ patch + precision @ means[k])
        np.testing.assert_allclose(ours, exact + patch - centring @ patch, atol=1e-10)
