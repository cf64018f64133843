"""Options and commands of release 0.1.0, each held to its effect."""

import shlex
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.signal
from PIL import Image

import jaxdeblur
from tests.cli.commands import BLURRY, QUICK, SHARP, folder_of
from tests.scenes import SHAKE, motorcycle, observe, psnr, scene


def test_a_mask_hides_a_stain(run):
    stained, kept = np.array(Image.open("a.png")), np.ones(BLURRY.shape, bool)
    kept[20:25, 30:35] = False
    stained[~kept] //= 3
    Image.fromarray(stained).save("stained.png")
    Image.fromarray(np.uint8(255 * kept)).save("mask.png")
    run("deblur", "stained.png", *QUICK, "--mask", "mask.png", "-o", "masked.png")
    run("deblur", "a.png", *QUICK, "-o", "clean.png")
    masked, clean = (psnr(np.asarray(Image.open(name)) / 255, SHARP) for name in ("masked.png", "clean.png"))
    assert masked > clean - 1


def test_passes_average_mirrored_runs(run):
    np.save("a.npy", BLURRY)
    run("deblur", "a.npy", "--psf", "k.npy", "--passes", "2", "-o", "b.npy")
    once, twice = (jaxdeblur.deblur(BLURRY, SHAKE, method=jaxdeblur.Unrolled(passes=n)).image for n in (1, 2))
    assert psnr(np.load("b.npy"), twice) > 80 > psnr(once, twice)
    assert "--passes is for" in run("deblur", "a.npy", *QUICK, "--passes", "2", "-o", "c.npy", status=1).err


@pytest.mark.parametrize("suffix", [".tif", "tif"])
def test_a_suffix_sets_a_folders_format(run, suffix):
    folder_of("one.png", "two.v2.png")
    run("deblur", "in", *QUICK, "--suffix", suffix, "-o", "out")
    run("deblur", "a.png", *QUICK, "-o", "b.png")
    assert sorted(path.name for path in Path("out").iterdir()) == ["one.tif", "two.v2.tif"]
    with Image.open("out/one.tif") as written:
        assert written.format == "TIFF"
        np.testing.assert_array_equal(written, Image.open("b.png"))


def test_the_psf_command_finds_the_blur(run):
    kernel = jaxdeblur.psf.shake(np.random.default_rng(5), 19)
    np.save("photo.npy", observe(scene(274, 274, top=120, left=240), kernel)[0])
    run("psf", "photo.npy", "-o", "found.csv")
    found = np.loadtxt("found.csv", delimiter=",")
    assert found.sum() == pytest.approx(1, abs=1e-4)
    assert scipy.signal.correlate(found, kernel).max() > 0.8 * np.linalg.norm(found) * np.linalg.norm(kernel)


# The networks and their steps are those of tests/training, so that the two share their compilations.
@pytest.mark.parametrize(
    ("command", "make"),
    [
        ("gradnet --greedy-steps 0 --steps 3", lambda: jaxdeblur.GradNetParameters(stages=2, size=3)),
        (
            "unrolled --steps 6 --rate 0.02",
            lambda: jaxdeblur.UnrolledNetwork(key=jax.random.key(0), stages=3, widths=(8, 8), depths=(0, 1, 0)),
        ),
        ("direct --steps 3", lambda: jaxdeblur.DirectNetwork(key=jax.random.key(0), widths=(4, 4, 4), depth=1)),
    ],
    ids=["gradnet", "unrolled", "direct"],
)
@pytest.mark.slow
def test_a_network_is_trained_on_from_a_file(run, command, make):
    Image.fromarray(np.uint8(255 * motorcycle()[1])).save("sharp.png")
    jaxdeblur.save("start", start := make())
    assert "dB" in run(*shlex.split(f"train {command} sharp.png --from start -o trained")).err
    trained = jaxdeblur.load("trained")
    assert jax.tree.structure(trained) == jax.tree.structure(start)
    changes = jax.tree.leaves(jax.tree.map(lambda new, old: np.abs(new - old).max(), trained, start))
    assert 0 < max(changes) < 0.5
    assert not Path("trained.checkpoint").exists()
