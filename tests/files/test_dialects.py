"""The less usual things that cameras, editors and instruments put in their files."""

import io
import shutil
import struct
import subprocess

import imagecodecs
import numpy as np
import OpenEXR
import pillow_heif
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageCms, IptcImagePlugin, JpegImagePlugin, PngImagePlugin

from jaxdeblur import files
from jaxdeblur.files import _libjxl
from jaxdeblur.files._boxes import boxes, joined
from tests.files.samples import DEEP, IPTC, PROFILE, RGB, encoded, exif, passed, pixels

pytestmark = pytest.mark.usefixtures("spy")
FRAMES = [Image.fromarray(np.roll(RGB, 5 * n, 0)) for n in range(3)]
FLOATS = np.float32(DEEP / 65535)


@pytest.mark.parametrize("sampling", [0, 1, 2])
def test_a_jpeg_keeps_its_chroma_subsampling(sampling, tmp_path):
    Image.fromarray(RGB).save(source := tmp_path / "a.jpg", subsampling=sampling)
    assert JpegImagePlugin.get_sampling(Image.open(passed(source)[0])) == sampling


def test_a_progressive_jpeg_may_become_grainy(spy, tmp_path):
    spy.change = lambda image: np.random.default_rng(0).uniform(0, 255, image.shape)
    Image.new("RGB", (256, 256)).save(source := tmp_path / "a.jpg", progressive=True, quality=100, subsampling=0)
    assert Image.open(passed(source)[0]).info["progressive"]


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize(
    ("xmp", "dpi"), [(b'<mwg-rs:Area stArea:x="0.2"/>', 72), (b'<a crs:HasCrop="True"/>', 72), (b"<a/>", 144)]
)
def test_a_photo_is_not_turned_from_under_its_faces(xmp, dpi, suffix, tmp_path):
    if suffix == ".jpg":
        Image.fromarray(RGB).save(source := tmp_path / "a.jpg", exif=b"Exif\0\0" + exif(6), xmp=xmp, dpi=(dpi, 72))
    else:
        extra = [(274, "H", 1, 6), (700, "B", len(xmp), xmp)]
        tifffile.imwrite(source := tmp_path / "a.tif", RGB, extratags=extra, resolution=(dpi, 72), metadata=None)
    target, notes = passed(source)
    assert (Image.open(target).getexif()[274], imagecodecs.imread(target).shape, notes) == (6, RGB.shape, "")
    assert "before it was turned" in passed(source, "b.png")[1]


@pytest.mark.parametrize("name", ["b.jpg", "b.tif"])
def test_the_size_in_xmp_turns_with_the_picture(name, tmp_path):
    xmp = b'<a exif:PixelXDimension="%d"><exif:PixelYDimension>%d</exif:PixelYDimension></a>'
    Image.fromarray(RGB).save(source := tmp_path / "a.jpg", exif=b"Exif\0\0" + exif(8), xmp=xmp % (32, 24))
    assert Image.open(passed(source, name)[0]).info["xmp"] == xmp % (24, 32)


@pytest.mark.parametrize("loops", [0, 1, 3])
def test_avif_keeps_its_loops(loops, tmp_path):
    FRAMES[0].save(source := tmp_path / "a.png", save_all=True, append_images=FRAMES[1:], duration=100, loop=loops)
    target, _ = passed(passed(source, "b.avif")[0])
    data = target.read_bytes()
    assert struct.unpack_from(">q", data, data.index(b"tkhd") + 32) == (300 * loops or -1,)
    assert Image.open(passed(target, "c.png")[0]).info["loop"] == loops


def with_property(data, name, body):
    """A still AVIF whose picture has one more property."""
    top = dict(boxes(data))
    meta = dict(boxes(top[b"meta"][4:]))
    parts = dict(boxes(meta[b"iprp"]))
    table, count = parts[b"ipma"], len(boxes(parts[b"ipco"]))
    parts[b"ipma"] = table[:10] + bytes([table[10] + 1]) + table[11:] + bytes([0x80 + count + 1])
    parts[b"ipco"] += joined([(name, body)])
    meta[b"iprp"] = joined(parts.items())
    offset, length = struct.unpack(">II", meta[b"iloc"][-8:])
    meta[b"iloc"] = meta[b"iloc"][:-8] + struct.pack(">II", offset + len(body) + 9, length)
    return joined((top | {b"meta": bytes(4) + joined(meta.items())}).items())


def test_avif_is_cropped_as_viewers_crop_it(tmp_path):
    data = encoded(RGB, "AVIF", subsampling="4:4:4")
    aperture = struct.pack(">8i", 16, 1, 10, 1, -4, 1, 3, 1)
    (source := tmp_path / "a.avif").write_bytes(with_property(data, b"clap", aperture))
    np.testing.assert_array_equal(pixels(source), np.asarray(Image.open(io.BytesIO(data)))[10:20, 4:20])
    assert "outside its crop" in passed(source)[1]
    for across in 1, 2:
        source.write_bytes(with_property(data, b"pasp", struct.pack(">II", across, 1)))
        assert ("shape of its pixels" in passed(source)[1]) == (across == 2)


@pytest.mark.skipif(not (shutil.which("cjxl") and _libjxl.load()), reason="Only cjxl writes a profile.")
@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(("distance", "error"), [(0, 0), (0.1, 1.5)])
def test_jpeg_xl_keeps_its_profile_and_its_colours(distance, error, grey, tmp_path, monkeypatch):
    # A curve that JPEG XL has no code for, and colours outside sRGB.
    curve = np.uint16(65535 * np.mean(np.linspace(0, 1, 256) ** np.c_[[1.7, 3]], axis=0))
    primaries = None if grey else [0.68, 0.32, 1, 0.2, 0.72, 1, 0.15, 0.06, 1]
    profile = imagecodecs.cms_profile(
        "gray" if grey else "rgb", whitepoint=(0.3127, 0.329, 1), primaries=primaries, transferfunction=curve
    )
    values = RGB[..., 0] if grey else np.uint8(RGB * [0.3, 1, 0.3])
    Image.fromarray(values).save(tmp_path / "a.png", icc_profile=profile)
    subprocess.run(["cjxl", "-d", str(distance), tmp_path / "a.png", source := tmp_path / "a.jxl"], check=True)
    written = Image.open(passed(source)[0])
    assert written.info["icc_profile"] == profile
    assert np.abs(np.float32(written) - values).mean() <= error
    monkeypatch.setattr(_libjxl, "load", lambda: None)
    if distance:
        with pytest.raises(ValueError, match="djxl"):
            passed(source)
    else:
        assert "profile cannot be read" in passed(source)[1]


def test_libjxl_is_asked_rightly_without_cjxl():
    if (jxl := _libjxl.load()) is None:
        pytest.skip("This build of imagecodecs hides libjxl.")
    data = bytes(imagecodecs.jpegxl_encode(RGB, lossless=True))
    assert ImageCms.ImageCmsProfile(io.BytesIO(_libjxl.profile(jxl, data))).profile.xcolor_space == "RGB "
    np.testing.assert_allclose(list(_libjxl.float_frames(jxl, data, RGB.shape)), [RGB / 255], atol=1e-6)


def test_heic_gives_up_its_iptc_and_names_its_other_pictures_metadata(tmp_path):
    heif = pillow_heif.from_pillow(Image.fromarray(RGB))
    heif.info.update(metadata=[{"type": "iptc", "content_type": "", "data": IPTC}], icc_profile=PROFILE)
    heif.add_from_pillow(Image.fromarray(RGB[..., 0])).info["exif"] = exif()
    heif.save(source := tmp_path / "a.heic")
    target, notes = passed(source)
    assert IptcImagePlugin.getiptcinfo(Image.open(target)) == {(2, 25): b"cup"}
    assert "the metadata of its other pictures" in notes
    with tifffile.TiffFile(target) as written:
        assert [page.iccprofile for page in written.pages] == [PROFILE, None]


def test_a_garbled_heic_does_not_end_the_process(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(RGB)).save(source := tmp_path / "a.heic", exif=exif())
    source.write_bytes(source.read_bytes().replace(b"Exif", b"E\xeaif", 1))
    with pytest.raises(ValueError, match="damaged"):
        files.read_picture(source)


def test_gif_keeps_every_extension_and_names_a_merged_frame(tmp_path):
    data = encoded(RGB, "GIF", save_all=True, append_images=FRAMES[1:], duration=100)
    extensions = b"!\xfe\x02hi\0!\xff\x0bMGKIPTC0000\x08" + IPTC + b"\0"
    (source := tmp_path / "a.gif").write_bytes(data[:12] + b"\x71" + data[13:-1] + extensions + b";")
    target, notes = passed(source)
    assert (target.read_bytes()[12], extensions in target.read_bytes(), notes) == (0x71, True, "")
    picture = files.read_picture(source)
    picture.pages[1] = picture.pages[0]
    for name in "b.gif", "b.webp":
        assert "merged" in " ".join(files.write_picture(tmp_path / name, picture).notes)
        assert sum(page.seconds for page in files.read_picture(tmp_path / name).pages) == pytest.approx(0.3)


@pytest.mark.parametrize("samples", [RGB, np.dstack([RGB, RGB[..., 0]])])
@pytest.mark.parametrize(("options", "density"), [({}, 0), ({"dpi": (254, 254)}, 10_000)])
def test_bmp_has_the_inputs_resolution_or_none(samples, options, density, tmp_path):
    Image.fromarray(samples).save(source := tmp_path / "a.png", **options)
    assert struct.unpack_from("<II", passed(passed(source, "b.bmp")[0])[0].read_bytes(), 38) == (density, density)


def test_a_pngs_lost_background_is_named(tmp_path):
    (chunks := PngImagePlugin.PngInfo()).add(b"bKGD", b"\1")
    Image.fromarray(RGB).quantize(16).save(source := tmp_path / "a.png", pnginfo=chunks)
    assert "background" in passed(source)[1]


@pytest.mark.parametrize("suffix", [".jp2", ".j2k"])
def test_jpeg_2000_keeps_its_comment(suffix, tmp_path):
    Image.fromarray(RGB).save(source := tmp_path / f"a{suffix}", comment="20x, 0.5 um a pixel")
    for name in "b.jp2", "b.j2k":
        written = Image.open(passed(source, name)[0])
        assert written.info["comment"] == b"20x, 0.5 um a pixel"
        np.testing.assert_array_equal(written, RGB)


def test_tiff_of_24_bit_integers_is_refused(tmp_path):
    tifffile.imwrite(source := tmp_path / "a.tif", np.uint32(DEEP), bitspersample=24)
    with pytest.raises(ValueError, match="24-bit"):
        files.read_picture(source)


@pytest.mark.parametrize("count", [1, 2])
def test_exr_keeps_latin_1_and_its_channels_marks(count, tmp_path):
    channels = {name: OpenEXR.Channel(name, FLOATS, 1, 1, name != "G") for name in "RGBZ"}
    parts = [OpenEXR.Part({"owner": "Zo?"}, dict(channels), f"view{n}") for n in range(count)]
    OpenEXR.File(parts).write(str(source := tmp_path / "a.exr"))
    source.write_bytes(source.read_bytes().replace(b"Zo?", b"Zo\xeb"))
    assert passed(source)[0].read_bytes() == source.read_bytes()


def test_exr_with_subsampled_colour_is_refused_before_the_work(tmp_path):
    OpenEXR.File({}, {"Y": FLOATS, "RY": FLOATS}).write(str(source := tmp_path / "a.exr"))
    whole, halved = (b"RY\0" + struct.pack("<I4xII", 2, step, step) for step in (1, 2))
    source.write_bytes(source.read_bytes().replace(whole, halved))
    with pytest.raises(ValueError, match="subsampled"):
        files.read_picture(source)


@pytest.mark.parametrize(
    ("names", "count"), [("CHIP1.INT1 CHIP2.INT1", 2), ("CCD1.SCI CCD1.ERR CCD2.SCI", 2), ("SCI ERR_SCI", 1)]
)
def test_each_detector_of_a_fits_mosaic_is_restored(names, count, tmp_path):
    units = [fits.ImageHDU(FLOATS, name=name) for name in names.split()]
    fits.HDUList([fits.PrimaryHDU(), *units]).writeto(source := tmp_path / "a.fits")
    assert len(files.read_picture(source).pages) == count


def test_fits_keeps_small_steps_on_a_high_pedestal_and_a_lone_datasum(tmp_path):
    unit = fits.PrimaryHDU(stored := np.int16(DEEP // 4))
    unit.header.update(BSCALE=0.01, BZERO=1e7)
    unit.writeto(source := tmp_path / "a.fits", checksum="datasum")
    with fits.open(passed(source)[0]) as written:
        assert written[0].verify_datasum() == 1
        np.testing.assert_allclose(written[0].data - 1e7, 0.01 * stored, atol=1e-6)
