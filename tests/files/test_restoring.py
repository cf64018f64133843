"""What the solver is given of a file: light, transparency and mosaics; and what is said of clipping."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

import jaxdeblur
from jaxdeblur import files
from jaxdeblur.cli import _mosaics, _tools
from tests.files.samples import DEEP, PROFILE, RGB, passed
from tests.scenes import SHAKE, observe, psnr, scene


@pytest.mark.parametrize(
    ("curve", "value", "light"),
    [("srgb", 0.5, 0.2140), (2.2, 0.5, 0.2176), ("pq", 0.5081, 0.0100), ("hlg", 0.75, 0.2650), ("linear", 0.3, 0.3)],
)
def test_a_curve_has_its_published_value_and_an_inverse(curve, value, light):
    assert files.to_linear(np.array(value), curve) == pytest.approx(light, abs=1e-4)
    values = np.linspace(-0.1, 1.2, 27, dtype=np.float32)
    np.testing.assert_allclose(files.from_linear(files.to_linear(values, curve), curve), values, atol=2e-4)


@pytest.mark.parametrize(("gamma", "curve"), [(1.0, "linear"), (2.2, 2.2), (1.8, 1.8), (None, "srgb")])
def test_linear_light_follows_the_files_own_curve(gamma, curve, spy, tmp_path):
    profile = PROFILE if gamma is None else imagecodecs.cms_profile("gray", whitepoint=(0.3127, 0.329, 1), gamma=gamma)
    Image.fromarray(DEEP).save(source := tmp_path / "a.png", icc_profile=profile)
    assert files.read_picture(source).curve == curve
    np.testing.assert_array_equal(Image.open(passed(source, light="linear")[0]), DEEP)
    assert (spy.calls[0]["response"] or "linear") == curve


def test_hidden_colour_does_not_reach_the_visible(tmp_path):
    blurry, sharp = observe(scene())
    seen, results = np.ones(blurry.shape, bool), []
    seen[20:40, 25:45] = False
    for hidden in 0, 255:
        grey = np.where(seen, np.uint8(255 * blurry.clip(0, 1)), hidden)
        Image.fromarray(np.dstack([grey, np.uint8(255 * seen)])).save(source := tmp_path / "a.png")
        results.append(np.asarray(Image.open(passed(source, psf=SHAKE)[0]))[..., 0])
        assert (results[-1][~seen] == hidden).all()
    np.testing.assert_array_equal(results[0][seen], results[1][seen])
    assert psnr(results[0] / 255, sharp, seen) > psnr(blurry, sharp, seen) + 3


def test_premultiplied_colour_is_restored_without_its_alpha(spy, tmp_path):
    alpha = np.broadcast_to(np.uint8(np.linspace(0, 255, 32)), RGB.shape[:2])
    stored = np.dstack([np.uint8(np.rint(RGB * (alpha[..., None] / 255))), alpha])
    tifffile.imwrite(source := tmp_path / "a.tif", stored, extrasamples=["assocalpha"])
    np.testing.assert_allclose(
        np.asarray(Image.open(passed(source, "b.png")[0]))[:, 16:, :3], np.float32(RGB[:, 16:]), atol=1
    )
    np.testing.assert_allclose(spy.calls[0]["image"][:, 16:], RGB[:, 16:], atol=1)
    assert not spy.calls[0]["mask"][:, 0].any()
    spy.change = lambda image: 2 * image
    restored = tifffile.imread(passed(source)[0])
    assert (restored[..., :3] <= restored[..., 3:]).all()


def test_each_colour_of_a_mosaic_is_restored(tmp_path):
    psf, gains = jaxdeblur.psf.gaussian(2.5), np.tile([[1.0, 0.5], [0.5, 0.1]], (64, 72))[:127, :143]
    blurry, sharp = observe(scene(126 + len(psf), 142 + len(psf)), psf, noise=0.002)
    fits.writeto(source := tmp_path / "a.fits", np.float32(gains * blurry), fits.Header({"BAYERPAT": "RGGB"}))
    restored = fits.getdata(passed(source, psf=psf)[0]) / gains
    for down, across in np.ndindex(2, 2):
        sites = np.s_[down::2, across::2]
        assert psnr(restored, sharp, sites) > psnr(blurry, sharp, sites) + 1.5


@pytest.mark.parametrize("size", [15, 16])
def test_a_halved_psf_has_half_the_offset_and_half_the_width(size):
    places = np.arange(size) - size // 2
    profile = np.exp(-((places - 1) ** 2) / 8)
    halved = _mosaics.halved(np.outer(profile, profile)).sum(0)
    places = np.arange(len(halved)) - len(halved) // 2
    assert np.average(places, weights=halved) == pytest.approx(0.5, abs=0.02)
    assert np.average((places - 0.5) ** 2, weights=halved) == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("name", "array", "overshoot", "said"),
    [
        ("a.png", RGB, 300, False),
        ("a.png", RGB, 9000, True),
        ("a.tif", DEEP, 65600, False),
        ("a.tif", DEEP, 70000, True),
    ],
)
def test_clipping_is_mentioned_only_when_it_matters(name, array, overshoot, said, tmp_path):
    Image.fromarray(array).save(tmp_path / name)
    picture = files.read_picture(tmp_path / name)
    picture.pages[0] = files.Page(values := np.float32(array), array.dtype)
    values[0, :3] = overshoot
    written = files.write_picture(tmp_path / name, picture)
    assert (written.clipped, "--depth float" in "".join(written.notes)) == (3, said)


def test_blurring_trims_a_file_and_keeps_it_true(tmp_path):
    fits.writeto(tmp_path / "a.fits", DEEP, fits.Header({"CRPIX1": 10.0}))
    tifffile.imwrite(tmp_path / "a.tif", np.stack([[DEEP] * 2] * 3), imagej=True, metadata={"axes": "ZCYX"})
    for name in "a.fits", "a.tif":
        _tools.write_blurred(tmp_path / name, tmp_path / f"b-{name}", "gaussian:1", 0, 0, None, False)
    assert fits.getval(tmp_path / "b-a.fits", "CRPIX1") == 6
    with tifffile.TiffFile(tmp_path / "b-a.tif") as file:
        assert (file.series[0].axes, file.series[0].shape) == ("ZCYX", (3, 2, 16, 24))
