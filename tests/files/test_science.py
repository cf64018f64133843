"""TIFF's dialects, and FITS."""

import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image

from jaxdeblur import files
from jaxdeblur.files import _tiff_writing
from tests.files.samples import DEEP, RGB, assert_has_exif, exif, passed, pixels

pytestmark = pytest.mark.usefixtures("spy")
STACK = np.stack([DEEP // (n + 1) for n in range(12)]).reshape(2, 3, 2, *DEEP.shape)
LUT = np.uint8([np.arange(256), np.arange(256) // 2, np.zeros(256)])


def hyperstack(path, **options):
    notes = {"Labels": [f"plane {n}" for n in range(12)], "LUTs": [LUT, LUT[::-1]], "Ranges": (0, 25700, 257, 514)}
    described = notes | {"axes": "TZCYX", "spacing": 0.5, "unit": "um", "min": 0, "max": 25700}
    tifffile.imwrite(path, STACK, imagej=True, resolution=(7.5, 7.5), metadata=described, **options)
    return path


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"truncate": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("depth", [None, "float"])
def test_imagej_keeps_its_axes_labels_luts_and_counts(options, depth, spy, tmp_path):
    spy.change = lambda image: image + 1
    source = hyperstack(tmp_path / "a.tif", **options)
    assert files.read_picture(source).axes == "TZCYX"
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(passed(source, depth=depth)[0]) as after:
        np.testing.assert_array_equal(after.asarray(), STACK + 1)
        np.testing.assert_equal(after.imagej_metadata, before.imagej_metadata)
        assert (len(after.pages), after.pages[0].resolution) == (len(before.pages), (7.5, 7.5))
        # ImageJ reads the planes end to end.
        assert (after.series[0].dataoffset is None) == ("compression" in options)


def test_imagejs_ranges_follow_the_depth(tmp_path):
    with tifffile.TiffFile(passed(hyperstack(tmp_path / "a.tif"), depth="8")[0]) as after:
        assert after.imagej_metadata["max"] == pytest.approx(100)
        assert after.imagej_metadata["Ranges"] == pytest.approx((0, 100, 1, 2))


def test_ome_is_true_of_the_new_file(tmp_path):
    described = {"axes": "TZCYX", "PhysicalSizeX": 0.1, "SignificantBits": 16, "Channel": {"Name": ["α", "β"]}}
    tifffile.imwrite(source := tmp_path / "a.ome.tif", STACK, metadata=described)
    own = tifffile.tiffcomment(source)
    uuid = own.split('UUID="')[1].split('"')[0]
    named = own.replace('PlaneCount="12"/>', f'PlaneCount="12"><UUID FileName="a.ome.tif">{uuid}</UUID></TiffData>')
    tifffile.tiffcomment(source, named.encode())
    target, _ = passed(source, "b.ome.tif", "float")
    expected = named.replace("a.ome", "b.ome").replace("uint16", "float").replace(' SignificantBits="16"', "")
    assert tifffile.tiffcomment(target) == expected
    np.testing.assert_array_equal(tifffile.imread(target), np.float32(STACK), strict=True)
    with pytest.raises(ValueError, match="12 pages"):
        passed(source, "b.png")


def test_a_stack_keeps_its_axes_in_other_formats(tmp_path):
    cube, notes = passed(hyperstack(tmp_path / "a.tif"), "b.fits")
    assert "ImageJ's labels" in notes
    np.testing.assert_array_equal(fits.getdata(cube), STACK)
    np.testing.assert_array_equal(tifffile.imread(passed(cube, "c.tif")[0]), STACK)


def test_an_output_too_large_for_classic_tiff(tmp_path, monkeypatch):
    Image.fromarray(RGB).save(photo := tmp_path / "a.jpg", exif=b"Exif\0\0" + exif())
    monkeypatch.setattr(_tiff_writing, "CLASSIC_LIMIT", 1000)
    with tifffile.TiffFile(target := passed(photo, "b.tif")[0]) as after:
        assert after.is_bigtiff
    assert_has_exif(target)
    with tifffile.TiffFile(passed(hyperstack(tmp_path / "a.tif"))[0]) as after:
        assert (after.is_bigtiff, len(after.pages)) == (False, 1)
        np.testing.assert_array_equal(after.asarray(), STACK)


def test_geotiff_keeps_its_place_and_its_holes(spy, tmp_path):
    spy.change = lambda image: image - 30000
    holed = DEEP.copy()
    holed[:5] = 0
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0)), (42113, "s", 0, "0")]
    tags += [(34735, "H", 8, (1, 1, 0, 1, 3072, 0, 1, 32633))]
    tifffile.imwrite(source := tmp_path / "a.tif", holed, extratags=tags)
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(passed(source)[0]) as after:
        assert after.geotiff_metadata == before.geotiff_metadata
        np.testing.assert_array_equal(after.asarray() == 0, holed == 0)
    np.testing.assert_array_equal(spy.calls[0]["mask"], holed > 0)
    assert "georeferencing" in passed(source, "b.png")[1]


@pytest.mark.parametrize("arrangement", ["after", "before", "unflagged", "nested"])
def test_thumbnails_and_pyramids_are_remade(arrangement, spy, tmp_path):
    spy.change = lambda image: 255 - image
    small = np.asarray(Image.fromarray(RGB).reduce(4))
    parts = [
        (RGB, {"subifds": 1} if arrangement == "nested" else {}),
        (small, {"subfiletype": arrangement != "unflagged"}),
    ]
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as writer:
        for array, options in parts[:: -1 if arrangement == "before" else 1]:
            writer.write(array, metadata=None, **options)
    with tifffile.TiffFile(passed(source)[0]) as after:
        found = [after.pages[0], after.pages[0].pages[0]] if arrangement == "nested" else list(after.pages)
        main, level = found[:: -1 if arrangement == "before" else 1]
        np.testing.assert_array_equal(main.asarray(), 255 - RGB)
        np.testing.assert_allclose(level.asarray(), 255.0 - small, atol=1)
    assert len(spy.calls) == 1
    assert "thumbnails" in passed(source, "b.png")[1]


def test_a_label_and_a_mask_are_carried_and_named(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as writer:
        writer.write(DEEP, metadata=None)
        writer.write(RGB[:5], subfiletype=1, metadata=None)
        writer.write(DEEP > 20000, subfiletype=4, photometric="mask", metadata=None)
    target, notes = passed(source)
    np.testing.assert_equal([tifffile.imread(target, key=n) for n in range(3)], [DEEP, RGB[:5], DEEP > 20000])
    assert "picture 2" in notes and "picture 3" in notes


@pytest.mark.parametrize("depth", [None, "float"])
def test_min_is_white_is_restored_as_displayed(depth, spy, tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", DEEP, photometric="miniswhite")
    with tifffile.TiffFile(passed(source, depth=depth)[0]) as after:
        np.testing.assert_array_equal(after.asarray(), DEEP)
        assert after.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
    np.testing.assert_array_equal(spy.calls[0]["image"], 65535 - DEEP)
    np.testing.assert_array_equal(Image.open(passed(source, "b.png")[0]), 65535 - DEEP)


def test_values_under_a_lut_are_restored_and_the_lut_is_kept(spy, tmp_path):
    spy.change = lambda image: image // 2
    tifffile.imwrite(source := tmp_path / "a.tif", RGB[..., 0], colormap=LUT * np.uint16(257))
    with tifffile.TiffFile(passed(source)[0]) as after:
        np.testing.assert_array_equal(after.asarray(), RGB[..., 0] // 2)
        np.testing.assert_array_equal(after.pages[0].colormap, LUT * np.uint16(257))
    np.testing.assert_array_equal(Image.open(passed(source, "b.png")[0]), LUT.T[RGB[..., 0] // 2])


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4"}),
        ("RGB", {"compression": "jpeg"}),
        ("YCbCr", {"compression": "jpeg"}),
        ("LAB", {}),
    ],
)
def test_other_codings_keep_their_look(mode, options, tmp_path):
    Image.fromarray(RGB).convert(mode).save(source := tmp_path / "a.tif", **options)
    before, after = (np.float32(Image.open(path).convert("RGB")) for path in (source, passed(source)[0]))
    np.testing.assert_allclose(after, before, atol=2)


def test_a_volume_in_one_directory(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", STACK[0, :, 0], volumetric=True, tile=(2, 16, 16), photometric=1)
    np.testing.assert_array_equal(tifffile.imread(passed(source)[0]), STACK[0, :, 0])


@pytest.mark.parametrize("suffix", [".fits", ".fits.fz"])
def test_each_science_unit_is_restored_and_the_others_keep_their_bytes(suffix, spy, tmp_path):
    spy.change = lambda image: image + 0.25
    kind, errors = fits.CompImageHDU if "fz" in suffix else fits.ImageHDU, np.float32(np.sqrt(DEEP))
    units = [kind(DEEP, name="SCI"), fits.CompImageHDU(errors, name="ERR"), kind(DEEP[:9], name="SCI")]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(source := tmp_path / f"a{suffix}", checksum=True)
    target, notes = passed(source)
    with fits.open(source) as before, fits.open(target, checksum=True) as after:
        np.testing.assert_equal([after[1].data, after[3].data], [DEEP + 0.25, DEEP[:9] + 0.25])
        start, end = (before[number].fileinfo()["hdrLoc"] for number in (2, 3))
    assert source.read_bytes()[start:end] in target.read_bytes()
    assert target.read_bytes().startswith(source.read_bytes()[:2880])
    assert "unit 2 (ERR)" in notes


def test_bottom_up_rows_are_restored_as_displayed(tmp_path):
    fits.writeto(source := tmp_path / "a.fits", DEEP, fits.Header({"ROWORDER": "BOTTOM-UP"}))
    np.testing.assert_array_equal(pixels(source), DEEP[::-1])
    np.testing.assert_array_equal(Image.open(passed(source, "b.png")[0]), DEEP[::-1])


def test_blank_pixels_stay_blank(tmp_path):
    holed = np.int16(DEEP // 2)
    holed[3] = -999
    fits.writeto(source := tmp_path / "a.fits", holed, fits.Header({"BLANK": -999}))
    data, header = fits.getdata(passed(source)[0], header=True)
    np.testing.assert_array_equal(data, np.where(holed < 0, np.nan, holed))
    assert "BLANK" not in header


def test_a_blank_plane_is_carried_and_named(tmp_path):
    cube = np.float32([DEEP, np.full(DEEP.shape, np.nan), np.zeros(DEEP.shape)])
    fits.writeto(source := tmp_path / "a.fits", cube)
    target, notes = passed(source)
    np.testing.assert_array_equal(fits.getdata(target), cube)
    assert "Planes 2, 3" in notes


def test_a_second_description_is_kept(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", STACK, description="Run 7", metadata={"axes": "TZCYX"})
    with tifffile.TiffFile(passed(source)[0]) as after:
        assert (after.pages[0].description, after.series[0].axes) == ("Run 7", "TZCYX")


def test_levels_after_a_run_of_pages_are_remade_from_their_own(tmp_path):
    with tifffile.TiffWriter(source := tmp_path / "a.tif") as writer:
        for step, plane in (1, DEEP), (1, ~DEEP), (2, DEEP), (2, ~DEEP):
            writer.write(plane[::step, ::step], subfiletype=step - 1, metadata=None)
    target, _ = passed(source)
    assert [tifffile.imread(target, key=n).mean() for n in (2, 3)] == pytest.approx(
        [DEEP.mean(), (~DEEP).mean()], abs=1
    )


def test_latin_1_in_a_header_is_kept(tmp_path):
    fits.writeto(source := tmp_path / "a.fits", DEEP, fits.Header({"OBSERVER": "Zoe"}))
    source.write_bytes(source.read_bytes().replace(b"Zoe", b"Zo\xeb"))
    assert b"OBSERVER= 'Zo\xeb" in passed(source)[0].read_bytes()
