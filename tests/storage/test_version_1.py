"""Model files that release 0.1.0 wrote. They name classes and fields, so a rename needs a migration, not new files."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors

import jaxdeblur as jd

FOLDER = Path(__file__).parent / "version_1"
FILES = sorted(FOLDER.glob("*.safetensors"))


def load(kind):
    return jd.load(FOLDER / f"{kind}.safetensors")


def majorised(kind):
    return jd.Majorisation(load(kind), iterations=2)


# Parts are put together with the settings of the saved solvers, so that the two share a compilation.
CASES = {
    "Unrolled": lambda: load("Unrolled"),
    "UnrolledNetwork": lambda: jd.Unrolled(load("UnrolledNetwork"), passes=2),
    "UnrolledNetwork, colour and guide": lambda: jd.Unrolled(load("UnrolledNetwork")),
    "GradNet": lambda: load("GradNet"),
    "GradNetParameters": lambda: jd.GradNet(load("GradNetParameters"), table=False),
    "LocalEPLL": lambda: load("LocalEPLL"),
    "EPLL": lambda: load("EPLL"),
    "PatchPrior": lambda: jd.EPLL(
        load("PatchPrior"), stride=2, rank=8, schedule=load("Schedule"), noise_rule=load("AdaptiveNoise"), taper=0.5
    ),
    "GMM": lambda: jd.EPLL(load("GMM"), stride=2, schedule=load("Schedule")),
    "Majorisation": lambda: load("Majorisation"),
    "TotalVariation": lambda: jd.Majorisation(
        load("TotalVariation"), noise_rule=load("AdaptiveNoise"), iterations=3, inner=2, tempering=0.1
    ),
    "HyperLaplacian": lambda: majorised("HyperLaplacian"),
    "Sparsity": lambda: majorised("Sparsity"),
    "Gumbel": lambda: majorised("Gumbel"),
    "Wiener": lambda: load("Wiener"),
    "Gaussian": lambda: jd.Wiener(load("Gaussian"), tempering=0.1, iterations=5),
}


def restore(case, inputs):
    image, hints = inputs["colour"][..., 1], []
    if "guide" in case:
        image, hints = inputs["colour"], [jd.Guide(inputs["guide"], np.float32(inputs["guide"] > 0.2))]
    return np.asarray(CASES[case]()(jd.Observation(image, inputs["psf"], noise=inputs["noise"]), *hints).image)


def holds(leaf, array):
    """Whether it is the array, or the array followed by the zeros that a migration adds."""
    margins = np.subtract(np.shape(leaf), array.shape) if np.ndim(leaf) == array.ndim else np.array([-1])
    return (margins >= 0).all() and np.array_equal(
        leaf, np.pad(array, [(0, n) for n in margins]) if array.ndim else array
    )


def test_there_is_a_file_of_each_kind():
    assert len(FILES) == 28


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_array_and_setting_survives(path):
    model = jd.load(path)
    with safetensors.safe_open(path, "numpy") as file:
        fields = json.loads(file.metadata()["jaxdeblur"])["model"]["fields"]
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    leaves = jax.tree.leaves(model)
    assert [name for name, array in arrays.items() if not any(holds(leaf, array) for leaf in leaves)] == []
    settings = {name: value for name, value in fields.items() if isinstance(value, int | float)}
    assert {name: getattr(model, name) for name in settings} == settings


@pytest.mark.parametrize("case", CASES)
def test_a_solver_gives_the_picture_that_it_gave(case):
    with np.load(FOLDER / "pictures.npz") as pictures:
        np.testing.assert_allclose(restore(case, pictures), pictures[case], atol=5e-4)
