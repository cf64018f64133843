import sys

import numpy as np
import pillow_heif
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, ImageOps

from jaxdeblur import files
from tests.scenes import scene

RGB = np.uint8(255 * scene(24, 32, colour=True))
DEEP = np.uint16(60000 * scene(24, 32))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def copied(source, name, depth=None):
    target, picture = source.with_name(name), files.read_picture(source)
    files.check_writable(target, picture, depth)
    files.write_picture(target, picture, depth)
    return target


def pixels(path):
    return files.read_picture(path).pages[0].pixels


def exif(orientation=1):
    tags = Image.Exif()
    tags[0x0112], tags[0x010F] = orientation, "Acme"
    tags.get_ifd(0x8769)[0x9003] = "2020:01:02 03:04:05"
    return tags


@pytest.mark.parametrize(
    ("suffix", "array"),
    [
        (".PNG", RGB),
        (".png", DEEP),
        (".webp", RGB),
        (".TIF", DEEP),
        (".tif", DEEP / np.float32(7)),
        (".tiff", np.int16(DEEP // 2) - 900),
    ],
)
def test_depth_and_values_survive(suffix, array, tmp_path):
    source = tmp_path / f"写真 é{suffix}"
    if "tif" in suffix.lower():
        tifffile.imwrite(source, array)
    else:
        Image.fromarray(array).save(source, lossless=True)
    for path in source, copied(source, f"копия{suffix}"):
        np.testing.assert_array_equal(pixels(path), array, strict=True)


def test_other_formats_keep_the_meaning_of_white(tmp_path):
    Image.fromarray(DEEP).save(source := tmp_path / "a.png")
    np.testing.assert_allclose(pixels(copied(source, "b.exr")), DEEP / 65535, atol=1e-6)
    np.testing.assert_allclose(pixels(copied(source, "b.tif", "float")), DEEP / 65535, atol=1e-6)
    np.testing.assert_allclose(pixels(copied(source, "b.jpg")), DEEP / 257, atol=8)
    np.testing.assert_allclose(pixels(copied(source, "b.webp"))[..., 1], DEEP / 257, atol=0.5)
    np.testing.assert_array_equal(np.load(copied(source, "b.npy")), np.float32(DEEP), strict=True)


@pytest.mark.parametrize(("mode", "suffix"), [("P", ".png"), ("CMYK", ".jpg"), ("CMYK", ".tif")])
def test_palette_and_cmyk_become_rgb(mode, suffix, tmp_path):
    picture = Image.fromarray(RGB).convert(mode)
    picture.save(
        source := tmp_path / f"a{suffix}", icc_profile=PROFILE, **({"quality": 100} if suffix == ".jpg" else {})
    )
    with Image.open(copied(source, "b.png")) as written:
        np.testing.assert_allclose(written.convert("RGB"), np.float32(picture.convert("RGB")), atol=4)
        assert ("icc_profile" in written.info) == (mode == "P")


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_is_carried_and_not_multiplied_in(colours, suffix, tmp_path):
    array = np.dstack([RGB[..., :colours], RGB[::-1, :, 0]])
    Image.fromarray(array).save(source := tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(np.atleast_3d(pixels(source)), RGB[..., :colours])
    np.testing.assert_array_equal(Image.open(copied(source, f"b{suffix}")), array)
    with pytest.raises(ValueError, match="transparency"):
        copied(source, "b.jpg")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_displays_as_before_and_keeps_its_metadata(orientation, tmp_path):
    Image.fromarray(RGB).save(
        source := tmp_path / "a.jpg", exif=exif(orientation), icc_profile=PROFILE, quality=100, subsampling=0
    )
    displayed = np.float32(ImageOps.exif_transpose(Image.open(source)))
    np.testing.assert_allclose(pixels(source), displayed, atol=2)
    written = Image.open(copied(source, "b.jpg"))
    np.testing.assert_allclose(ImageOps.exif_transpose(written), displayed, atol=16)
    assert written.getexif()[0x010F] == "Acme"
    assert written.getexif().get_ifd(0x8769)[0x9003] == "2020:01:02 03:04:05"
    assert written.info["icc_profile"] == PROFILE


def test_every_page_of_a_stack_is_kept(tmp_path):
    stack = np.stack([DEEP, DEEP // 2, DEEP // 3, DEEP // 4, DEEP // 5])
    tifffile.imwrite(source := tmp_path / "a.ome.tif", stack)
    picture = files.read_picture(source)
    assert (len(picture.pages), picture.independent, picture.encoded) == (5, True, False)
    np.testing.assert_array_equal(tifffile.imread(copied(source, "b.tif")), stack)
    with pytest.raises(ValueError, match="5 pages"):
        copied(source, "b.png")


def test_fits_keeps_its_rows_header_and_other_units(tmp_path):
    cube, table = np.stack([DEEP, DEEP // 2]), fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1, 2])])
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(cube, fits.Header({"OBJECT": "M31"})), table]).writeto(
        tmp_path / "a.fits"
    )
    assert not files.read_picture(tmp_path / "a.fits").encoded
    with fits.open(copied(tmp_path / "a.fits", "b.FITS")) as written:
        np.testing.assert_array_equal(written[1].data, cube)
        assert (written[1].header["BITPIX"], written[1].header["OBJECT"]) == (-32, "M31")
        assert list(written[2].data["x"]) == [1, 2]


def test_heic_is_read_with_its_metadata(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(
        tmp_path / "a.heic", quality=-1, chroma=444, exif=exif().tobytes()
    )
    np.testing.assert_allclose(pixels(tmp_path / "a.heic"), np.float32(RGB), atol=4)
    assert Image.open(copied(tmp_path / "a.heic", "b.jpg")).getexif()[0x010F] == "Acme"


def test_raw_is_developed_at_full_size(tmp_path):
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (271, "s", 0, "Acme"),
    ]
    tifffile.imwrite(tmp_path / "a.dng", np.uint16(60000 * scene(64, 96)), photometric="cfa", extratags=tags)
    developed = pixels(tmp_path / "a.dng")
    assert (developed.shape, developed.dtype) == ((64, 96, 3), np.uint16)
    assert np.corrcoef(developed[..., 1].ravel(), scene(64, 96).ravel())[0, 1] > 0.9


@pytest.mark.parametrize(("module", "name", "extra"), [("pillow_heif", "a.heic", "heic"), ("rawpy", "a.CR2", "raw")])
def test_a_missing_extra_is_named(module, name, extra, tmp_path, monkeypatch):
    for each in module, module.replace("pillow", "pi"):
        monkeypatch.setitem(sys.modules, each, None)
    (tmp_path / name).write_text("x")
    with pytest.raises(ValueError, match=rf"jaxdeblur\[{extra}\]"):
        files.read_picture(tmp_path / name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".exr", ".fits", ".npy", ".heic", ".dng"])
def test_damaged_files_are_named(suffix, tmp_path):
    path, contents = tmp_path / f"bad{suffix}", [b"", b"not a picture" * 9]
    if suffix in files.WRITABLE:
        files.write_picture(path, files.Picture([files.Page(np.uint8(255 * scene(colour=True)), RGB.dtype)]))
        contents.append(path.read_bytes()[: path.stat().st_size * 2 // 3])
    for content in contents:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"bad{suffix}: "):
            files.read_picture(path)


def test_a_huge_picture_is_refused_from_its_header(tmp_path):
    tifffile.imwrite(path := tmp_path / "sparse.tif", shape=(23_000, 23_000), dtype=np.uint8)
    with pytest.raises(ValueError, match="past the limit"):
        files.read_picture(path)


def test_a_stack_that_lost_its_last_pages_is_refused(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as writer:
        for _ in range(3):
            writer.write(DEEP)
    with tifffile.TiffFile(path) as file:
        last = file.pages[-1].offset
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(ValueError, match="truncated"):
        files.read_picture(path)


def test_light_decodes_srgb_and_back():
    values = np.linspace(-0.1, 1.2, 27)
    assert files.to_linear(np.array(0.5)) == pytest.approx(0.214, abs=1e-3)
    np.testing.assert_allclose(files.from_linear(files.to_linear(values)), values, atol=1e-7)
