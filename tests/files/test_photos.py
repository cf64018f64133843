"""Photos' metadata, palettes, frames and colour spaces, within a format and between formats."""

import io
import struct
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps, IptcImagePlugin, PngImagePlugin

from jaxdeblur import files
from jaxdeblur.files import _cameras
from tests.files.samples import DEEP, IPTC, PROFILE, RGB, XMP, assert_has_exif, encoded, exif, passed, pixels
from tests.scenes import scene

pytestmark = pytest.mark.usefixtures("spy")


def segment(marker, payload):
    return struct.pack(">BBH", 255, marker, len(payload) + 2) + payload


def camera_jpeg(path, orientation=1, extra=b""):
    resources = segment(0xED, b"Photoshop 3.0\08BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC)
    block = b"Exif\0\0" + exif(orientation, encoded(RGB, quality=100))
    options = {"exif": block, "xmp": XMP, "icc_profile": PROFILE, "quality": 100, "subsampling": 0}
    path.write_bytes(encoded(RGB, extra=resources + extra, **options))
    return path


@pytest.mark.parametrize("chain", ["jpg", "png", "webp", "avif", "tif", "tif jpg", "png tif tif png jpg", "webp jpg"])
def test_metadata_passes_between_formats(chain, tmp_path):
    path = camera_jpeg(tmp_path / "写真 é.JPG", 6)
    for number, suffix in enumerate(chain.split()):
        path, notes = passed(path, f"{number}.{suffix}")
    assert_has_exif(path)
    with Image.open(path) as image:
        assert (image.info["xmp"], image.info["icc_profile"], image.size) == (XMP, PROFILE, RGB.shape[:2])
        if suffix in ("jpg", "tif") and "webp" not in chain:
            assert IptcImagePlugin.getiptcinfo(image) == {(2, 25): b"cup"}
    assert ("IPTC" in notes) == (suffix in ("webp", "avif"))


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_stored_upright(orientation, suffix, tmp_path):
    (tags := Image.Exif())[274] = orientation
    xmp = b'<rdf:Description tiff:Orientation="%d"/>' % orientation
    if suffix == ".jpg":
        Image.fromarray(RGB).save(source := tmp_path / "a.jpg", exif=tags, xmp=xmp, quality=100, subsampling=0)
    else:
        extra = [(274, "H", 1, orientation), (700, "B", len(xmp), xmp)]
        tifffile.imwrite(source := tmp_path / "a.tif", RGB, extratags=extra, metadata=None)
    displayed = np.float32(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(RGB, "PNG", exif=tags)))))
    np.testing.assert_allclose(pixels(source), displayed, atol=4)
    target, _ = passed(source)
    np.testing.assert_allclose(imagecodecs.imread(target), displayed, atol=8)
    assert Image.open(target).getexif()[274] == 1
    assert b'Orientation="1"' in target.read_bytes()


def test_every_segment_is_kept_and_the_thumbnail_is_remade(spy, tmp_path):
    spy.change = lambda image: 255 - image
    source = camera_jpeg(tmp_path / "a.jpg", extra=segment(0xE5, b"private") + segment(0xFE, b"\xe9t\xe9"))
    before, after = Image.open(source), Image.open(passed(source)[0])
    assert [s for s in after.applist if s[1][:4] != b"Exif"] == [s for s in before.applist if s[1][:4] != b"Exif"]
    np.testing.assert_allclose(Image.open(io.BytesIO(after.info["exif"][346:])), 255.0 - RGB, atol=90)
    assert "the APP5 segment, the comment" in passed(source, "b.png")[1]


def test_a_gain_map_and_a_video_stay_in_step_with_the_picture(tmp_path):
    (tags := Image.Exif())[274] = 6
    small = Image.fromarray(RGB[::2, ::2, 0])
    data = encoded(RGB, "MPO", save_all=True, append_images=[small, Image.fromarray(RGB[::-1])], exif=tags)
    (source := tmp_path / "a.jpg").write_bytes(data + b"a video")
    target, notes = passed(source)
    before, after = Image.open(source), Image.open(target)
    for frame, error in enumerate([3, 0, 3]):
        before.seek(frame), after.seek(frame)
        assert np.abs(np.float32(after) - before).mean() <= error
        assert after.getexif().get(274) == before.getexif().get(274)
    assert target.read_bytes().endswith(b"a video")
    assert len(files.read_picture(source).pages) == 2
    assert "Carried through" in notes


@pytest.mark.parametrize("name", ["b.jpg", "b.JPEG"])
def test_an_unchanged_photo_keeps_its_bytes(name, spy, tmp_path):
    spy.verdict = "sharp"
    source = camera_jpeg(tmp_path / "a.jpg", 6)
    assert passed(source, name)[0].read_bytes() == source.read_bytes()
    assert Image.open(passed(source, "b.png")[0]).format == "PNG"


def test_png_keeps_its_chunks(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Author", "Zoë"), chunks.add_itxt("Title", "写真", zip=True)
    chunks.add(b"gAMA", (55556).to_bytes(4)), chunks.add(b"prVt", b"private")
    Image.fromarray(DEEP).save(source := tmp_path / "a.png", pnginfo=chunks, dpi=(254, 254))
    after = Image.open(passed(source)[0])
    assert (after.info, after.private_chunks) == (Image.open(source).info, [(b"prVt", b"private")])
    assert files.read_picture(source).curve == 1.8


@pytest.mark.parametrize("suffix", [".png", ".gif", ".bmp", ".tif"])
def test_a_palette_is_chosen_afresh_for_new_colours(suffix, spy, tmp_path):
    Image.fromarray(RGB).quantize(64).save(source := tmp_path / f"a{suffix}")
    colours = np.float32(Image.open(source).convert("RGB"))
    np.testing.assert_array_equal(Image.open(passed(source)[0]).convert("RGB"), colours)
    spy.change = lambda image: (image + RGB) / 2
    target, notes = passed(source)
    assert (Image.open(target).mode, "palette" in notes) == ("P", True)
    assert np.abs(Image.open(target).convert("RGB") - (colours + RGB) / 2).mean() < 2
    assert Image.open(passed(source, "b.png", "8")[0]).mode == "RGB"


@pytest.mark.parametrize(("suffix", "count"), [(".png", 1), (".gif", 1), (".gif", 2)])
def test_a_palettes_transparency_is_kept(suffix, count, spy, tmp_path):
    spy.change = lambda image: (image + RGB) / 2
    images = [Image.fromarray(np.roll(RGB, 5 * n, 0)).quantize(64) for n in range(count)]
    more = {"save_all": True, "append_images": images[1:], "disposal": 2} if count > 1 else {}
    images[0].save(source := tmp_path / f"a{suffix}", transparency=3, **more)
    before, after = Image.open(source), Image.open(passed(source)[0])
    for frame in range(count):
        before.seek(frame), after.seek(frame)
        np.testing.assert_array_equal(after.convert("RGBA").getchannel("A"), before.convert("RGBA").getchannel("A"))


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_stays_cmyk_where_it_can(suffix, tmp_path):
    Image.fromarray(RGB).convert("CMYK").save(
        source := tmp_path / f"a{suffix}", **{"quality": 100} if suffix == ".jpg" else {}
    )
    for name, mode in ("b.jpg", "CMYK"), ("b.tif", "CMYK"), ("b.png", "RGB"):
        written = Image.open(passed(source, name)[0])
        assert written.mode == mode
        assert np.abs(written.convert("RGB") - np.float32(RGB)).mean() < 3


def test_other_formats_keep_the_meaning_of_white(tmp_path):
    Image.fromarray(DEEP).save(source := tmp_path / "a.png")
    np.testing.assert_allclose(pixels(passed(source, "b.exr")[0]), DEEP / 65535, atol=1e-6)
    np.testing.assert_allclose(tifffile.imread(passed(source, "b.tif", "float")[0]), DEEP / 65535, atol=1e-6)
    np.testing.assert_allclose(Image.open(passed(source, "b.jpg")[0]), DEEP / 257, atol=8)
    np.testing.assert_allclose(Image.open(passed(source, "b.webp")[0]).getchannel("G"), DEEP / 257, atol=0.5)
    np.testing.assert_array_equal(np.load(passed(source, "b.npy")[0]), np.float32(DEEP), strict=True)


def test_twelve_bits_keep_their_counts_and_their_white(tmp_path):
    counts = DEEP >> 4
    (pgm := tmp_path / "a.pgm").write_bytes(b"P5\n# 20 ms\n32 24\n4095\n" + counts.astype(">u2").tobytes())
    assert passed(pgm)[0].read_bytes() == pgm.read_bytes()
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(counts, bitspersample=12))
    imagecodecs.imwrite(tmp_path / "a.jxl", counts, bitspersample=12)
    imagecodecs.imwrite(tmp_path / "a.avif", counts, bitspersample=12, level=100, transfer=13)
    tifffile.imwrite(tmp_path / "a.tif", counts, bitspersample=12)
    for source in tmp_path.glob("a.*"):
        np.testing.assert_allclose(Image.open(passed(source, "b.png")[0]), counts * (65535 / 4095), atol=0.51)
        np.testing.assert_allclose(pixels(passed(source)[0]), counts, atol=60 * (source.suffix == ".avif"))


@pytest.mark.parametrize(
    ("name", "cause"), [("b.jpg", "transparency"), ("b.ppm", "transparency"), ("b.gif", "except from a GIF")]
)
def test_an_output_that_would_lose_pixels_is_refused(name, cause, tmp_path):
    Image.fromarray(np.dstack([RGB, RGB[..., 0]])).save(source := tmp_path / "a.png")
    with pytest.raises(ValueError, match=cause):
        passed(source, name)


def test_alpha_passes_through_bmp(tmp_path):
    Image.fromarray(rgba := np.dstack([RGB, RGB[..., 0]])).save(source := tmp_path / "a.png")
    np.testing.assert_array_equal(Image.open(passed(passed(source, "b.bmp")[0])[0]), rgba)


@pytest.mark.parametrize("name", ["b.jpg", None])
def test_heic_is_read_with_its_metadata(name, tmp_path):
    image = pillow_heif.from_pillow(Image.fromarray(RGB))
    image.save(source := tmp_path / "a.heic", quality=-1, chroma=444, exif=exif(), xmp=XMP, icc_profile=PROFILE)
    np.testing.assert_allclose(pixels(source), np.float32(RGB), atol=4)
    assert_has_exif(target := passed(source, name)[0])
    assert (Image.open(target).info["xmp"], Image.open(target).info["icc_profile"]) == (XMP, PROFILE)


def test_hdr_keeps_its_colour_space(tmp_path):
    deep = np.dstack([DEEP >> 6] * 3)
    imagecodecs.imwrite(source := tmp_path / "a.avif", deep, bitspersample=10, primaries=9, transfer=16, level=100)
    for name in "b.avif", "b.png", "b.tif":
        assert files.read_picture(passed(source, name)[0]).curve == "pq"
    assert b"cICP\x09\x10" in (tmp_path / "b.png").read_bytes()


def dng(path, light):
    tags = [
        (50706, "B", 4, (1, 4, 0, 0)),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (271, "s", 0, "Acme"),
    ]
    tags += [(50717, "I", 1, 65535), (34855, "H", 1, 800), (700, "B", len(XMP), XMP)]
    tifffile.imwrite(path, np.uint16(light), photometric="cfa", extratags=tags, metadata=None)
    return path


def test_raw_has_a_fixed_exposure_and_is_restored_in_linear_light(spy, tmp_path):
    light = 30000 * scene(64, 96)
    bright = light.copy()
    bright[:4, :4] = 55000
    target, _ = passed(dng(tmp_path / "a.dng", light))
    passed(dng(tmp_path / "b.dng", bright))
    plain, lit = (65535 * files.to_linear(call["image"][10:-4, 10:-4, 1] / 65535) for call in spy.calls)
    np.testing.assert_array_equal(plain, lit)
    assert np.median(plain / light[10:-4, 10:-4]) == pytest.approx(1, abs=0.02)
    with Image.open(target) as written:
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(written.info["icc_profile"]))
        assert (written.getexif()[271], written.getexif()[34855], written.info["xmp"]) == ("Acme", 800, XMP)
    np.testing.assert_array_equal(tifffile.imread(target), spy.calls[0]["image"])
    assert spy.calls[0]["response"] == "srgb"


def test_a_cut_raw_is_refused_in_one_line(tmp_path, capfd):
    source = dng(tmp_path / "a.dng", 30000 * scene(64, 96))
    source.write_bytes(source.read_bytes()[:-4000])
    with pytest.raises(ValueError, match=r"a\.dng: [^']*$"):
        files.read_picture(source)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("name", "extra"), [("a.heic", "heic"), ("a.CR2", "raw")])
def test_a_missing_extra_is_named(name, extra, tmp_path, monkeypatch):
    for module in "pi_heif", "pillow_heif", "rawpy":
        monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_text("x")
    with pytest.raises(ValueError, match=rf"jaxdeblur\[{extra}\]"):
        files.read_picture(tmp_path / name)


def test_gif_keeps_its_xmp(tmp_path):
    extension = b"!\xff\x0bXMP DataXMP" + XMP + bytes([1, *range(255, -1, -1), 0])
    (source := tmp_path / "a.gif").write_bytes(b"GIF89a" + encoded(RGB, "GIF")[6:-1] + extension + b";")
    target, _ = passed(source)
    assert extension in target.read_bytes()
    np.testing.assert_array_equal(Image.open(target).convert("RGB"), Image.open(source).convert("RGB"))


def small_tiff(*entries):
    return (
        b"II*\0\x08\0\0\0"
        + struct.pack("<H", len(entries))
        + b"".join(struct.pack("<HHI4s", *e) for e in entries)
        + bytes(4)
    )


@pytest.mark.parametrize("maker", ["olympus", "fujifilm", "panasonic", "canon"])
def test_each_raw_container_gives_up_its_exif(maker):
    preview = encoded(RGB, exif=b"Exif\0\0" + exif())
    preview = preview[:2] + preview[20:]
    parts = {
        b"CMT1": small_tiff((271, 2, 4, b"Acm")),
        b"CMT2": small_tiff((34855, 3, 1, b"\x20\3")),
        b"CMT3": small_tiff(),
    }
    data = {
        "olympus": b"IIRO" + exif()[4:],
        "fujifilm": b"FUJIFILMCCD-RAW ".ljust(148) + preview,
        "panasonic": b"IIU\0".ljust(512) + preview,
        "canon": b"\0\0\0\x0cftypcrx " + b"".join((len(p) + 8).to_bytes(4) + name + p for name, p in parts.items()),
    }[maker]
    (tags := Image.Exif()).load(_cameras._raw_metadata(io.BytesIO(data), data)[0].exif)
    assert (tags[271][:3], tags.get_ifd(34665)[34855], 37500 in tags.get_ifd(34665)) == ("Acm", 800, True)
