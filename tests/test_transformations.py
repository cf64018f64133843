"""Every method under jit, vmap and grad."""

import re

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxdeblur
from jaxdeblur.pipeline import choose
from tests.scenes import SHAKE, observe, python, scene, slow_but

BLURRY = observe(scene(40, 44))[0]
# Without examples, local-epll is epll. The other two differ from epll and tv only in their settings.
each_method = pytest.mark.parametrize(
    "method", slow_but(["wiener", "unrolled"], ["wiener", "tv", "epll", "gradnet", "unrolled"])
)


def deblur(image, psf, *, method, noise=None):
    """The front door is the same for all methods and slow to compile, so only the quickest goes through it."""
    if isinstance(solver := choose(method), jaxdeblur.Wiener):
        return jaxdeblur.deblur(image, psf, method=solver, noise=noise)
    return solver(jaxdeblur.Observation(image - 0.5, psf, noise=noise, psf_error=0.08))


@each_method
def test_jit_and_vmap_agree_with_the_plain_call_and_trace_once(method):
    traces = []

    @jax.jit
    @jax.vmap
    def restore(image, psf):
        traces.append(None)
        return deblur(image, psf, method=method)

    images, psfs = np.stack([BLURRY, 3 * BLURRY[::-1]]), np.stack([SHAKE, SHAKE[::-1]])
    restore(2 * images, psfs[::-1])
    results = restore(images, psfs)
    plain = deblur(images[1], psfs[1], method=method)
    assert len(traces) == 1
    assert np.abs(results.image[1] - plain.image).mean() < 2e-4
    assert results.noise[1] == pytest.approx(float(plain.noise), rel=1e-3)


def test_the_traced_default_agrees_with_the_plain_call():
    def restore(image):
        return jaxdeblur.deblur(image, SHAKE, find_foreign=False).image

    assert np.abs(jax.jit(restore)(BLURRY) - restore(BLURRY)).mean() < 2e-4


@each_method
def test_float64_gradients_match_finite_differences_and_stay_finite_after_an_update_and_on_flat_pictures(method, x64):
    rng = np.random.default_rng(0)
    solver = jax.tree.map(np.float64, choose(method))
    probe = rng.normal(size=BLURRY.shape)

    def loss(arguments):
        image, psf, noise, solver = arguments
        restored = deblur(image, psf, noise=noise, method=solver).image
        assert restored.dtype == np.float64
        return jnp.vdot(restored, probe)

    evaluate = jax.jit(jax.value_and_grad(loss))
    point = (np.float64(BLURRY), np.float64(SHAKE) + 1e-3, np.float64(0.012), solver)
    _, gradient = evaluate(point)
    for index in range(4):
        direction = jax.tree.map(lambda leaf: leaf * rng.normal(size=leaf.shape), point[index])

        def moved(step, index=index, direction=direction):
            part = jax.tree.map(lambda leaf, change: leaf + step * change, point[index], direction)
            return evaluate((*point[:index], part, *point[index + 1 :]))[0]

        expected = float(moved(1e-9) - moved(-1e-9)) / 2e-9
        assert optax.tree.vdot(gradient[index], direction) == pytest.approx(expected, rel=2e-3, abs=1e-5)
    optimiser = optax.adam(0.01)
    updated = optax.apply_updates(solver, optimiser.update(gradient[3], optimiser.init(solver))[0])
    assert np.isfinite(evaluate((*point[:3], updated))[0])
    for level in 0.0, 0.5:
        _, gradient = evaluate((np.full_like(point[0], level), *point[1:]))
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))


@each_method
@pytest.mark.slow
def test_vmap_of_grad_is_finite_in_float32_with_the_noise_estimated(method):
    def loss(image, psf):
        return jnp.sum(deblur(image, psf, method=method).image ** 2)

    holed = BLURRY.copy()
    holed[5, 5] = np.nan
    images = np.stack([holed, np.zeros_like(BLURRY), np.ones_like(BLURRY)])
    gradients = jax.jit(jax.vmap(jax.grad(loss, (0, 1)), (0, None)))(images, SHAKE)
    assert all(np.isfinite(leaf).all() and leaf[0].any() for leaf in gradients)


@each_method
def test_it_lowers_for_accelerators_with_no_host_callback(method, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    function = jax.jit(lambda image, psf: jaxdeblur.deblur(image, psf, method=method).image)
    text = jax.export.export(function, platforms=["cuda", "tpu"])(
        np.ones((130, 134, 3), np.float32), SHAKE
    ).mlir_module()
    assert not re.search(r"custom_call @\w*(callback|lapack)", text)
    products = [line for line in text.splitlines() if re.search(r"stablehlo\.(dot_general|convolution)", line)]
    assert products
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize("method", ["tv", "epll", "gradnet", "unrolled"])
@pytest.mark.slow
def test_differentiating_a_large_solve_fits_in_two_gigabytes(method):
    def loss(solver, image, psf):
        return deblur(image, psf, method=solver).image.sum()

    lowered = jax.jit(jax.grad(loss, (0, 1, 2))).lower(choose(method), np.ones((512, 512), np.float32), SHAKE)
    assert lowered.compile().memory_analysis().temp_size_in_bytes < 1.5e9


def test_new_values_do_not_recompile(caplog):
    jaxdeblur.deblur(BLURRY, SHAKE, noise=0.01, method="wiener")
    with jax.log_compiles():
        solver = jaxdeblur.Wiener(jaxdeblur.Gaussian(9.0))
        jaxdeblur.deblur(7 * BLURRY[1:], jaxdeblur.psf.disc(2), noise=0.3, method=solver)
    assert "Compiling" not in caplog.text


def test_calls_outside_jit_compile_once(caplog):
    def calls(level):
        observation = jaxdeblur.Observation(BLURRY, SHAKE, noise=level)
        jaxdeblur.data_step(observation, observation.pixels, level)
        jaxdeblur.Wiener()(observation)

    calls(0.01)
    with jax.log_compiles():
        calls(0.02)
    assert "Compiling" not in caplog.text


def test_an_optax_update_leaves_a_mixture_valid():
    gmm = jaxdeblur.EPLL().prior.gmm
    points, optimiser = gmm.sample(jax.random.key(0), 50), optax.adam(0.01)
    gradient = eqx.filter_jit(jax.grad(lambda gmm: gmm.log_prob(points).mean()))(gmm)
    updated = optax.apply_updates(gmm, optimiser.update(gradient, optimiser.init(gmm))[0])
    assert updated.weights.sum() == pytest.approx(1)
    assert np.linalg.eigvalsh(np.float64(updated.covariances)).min() > -1e-6
    assert np.isfinite(updated.log_prob(points)).all()


def test_importing_is_lazy_and_changes_nothing():
    python(
        "-c",
        "import sys, jaxdeblur, jaxdeblur.cli\n"
        "assert 'jax' not in sys.modules\n"
        "import jax\n"
        "before = dict(jax.config.values)\n"
        "jaxdeblur.deblur, jaxdeblur.EPLL\n"
        "assert before.items() <= jax.config.values.items() and not jax.live_arrays()\n"
        "assert not {'cv2', 'imagecodecs', 'OpenEXR', 'skimage', 'PIL', 'astropy'} & set(sys.modules)",
    )


def test_concrete_arguments_work_inside_a_jit():
    grid = jaxdeblur.PSFGrid([[SHAKE, SHAKE.T]])
    restored = jax.jit(lambda gain: gain * jaxdeblur.deblur(BLURRY, grid, method="wiener", find_foreign=False).image)(
        1.0
    )
    np.testing.assert_allclose(restored, jaxdeblur.deblur(BLURRY, grid, method="wiener").image, atol=1e-3)
