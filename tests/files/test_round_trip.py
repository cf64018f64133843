"""With a solver that changes nothing, another reader sees the same picture and the same tags."""

import cv2
import imagecodecs
import numpy as np
import OpenEXR
import pytest
import tifffile
from astropy.io import fits
from PIL import Image, ImageOps, ImageSequence

from tests.files.samples import IPTC, PROFILE, XMP, assert_has_exif, exif, passed

pytestmark = pytest.mark.usefixtures("spy")


def draw(rng, *choices):
    return choices[rng.integers(len(choices))]


def noise(rng, dtype, *shape):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        return rng.normal(0, 100, shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(max(limits.min, -(2**52)), min(limits.max, 2**52), shape, dtype, endpoint=True)


def size(rng):
    return tuple(rng.integers(33, 50, 2))


@pytest.mark.parametrize("seed", range(120))
def test_tiff(seed, tmp_path):
    rng = np.random.default_rng(seed)
    dtype = draw(rng, "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
    photometric, colours = draw(rng, ("minisblack", 1), ("miniswhite", 1), ("rgb", 3), ("separated", 4))
    extras = draw(rng, (), (), ("unassalpha",), ("assocalpha",), ("unspecified",) * 2, ("unspecified", "unassalpha"))
    count = colours + len(extras)
    data = noise(rng, dtype, draw(rng, 1, 1, 3), *size(rng), count)
    if photometric == "miniswhite" and dtype[0] == "f":
        data = np.round(data)
    if "assocalpha" in extras:
        data = np.abs(data // 2) if dtype[0] != "f" else rng.random(data.shape).astype(dtype)
        data[..., :-1] = np.minimum(data[..., :-1], data[..., -1:])
    planar = draw(rng, "contig", "separate") if count > 1 else None
    data = np.moveaxis(data, -1, 1) if planar == "separate" else data if planar else data[..., 0]
    compression = draw(rng, None, "lzw", "zlib", "zstd", "lzma", "packbits")
    tags = [(33432, "s", 0, b"\xa9 Zo\xeb", True), (700, "B", len(XMP), XMP, True), (33723, 7, len(IPTC), IPTC, True)]
    tags += [(65000, "2i", 2, (-1, 3, 5, 7), True), (65001, "d", 1, 0.1, False)]
    tifffile.imwrite(
        source := tmp_path / "a.tif",
        data,
        photometric=photometric,
        extrasamples=extras or None,
        planarconfig=planar,
        compression=compression,
        predictor=compression in ("lzw", "zlib") and dtype[1] != "8" and draw(rng, True, False),
        tile=draw(rng, None, (16, 16)),
        byteorder=draw(rng, "<", ">"),
        bigtiff=draw(rng, True, False),
        resolution=(300, 150.5),
        iccprofile=draw(rng, None, PROFILE),
        extratags=draw(rng, [], tags),
        metadata=draw(rng, None, {}),
    )
    target, notes = passed(source)
    with tifffile.TiffFile(source) as before, tifffile.TiffFile(target) as after:
        for old, new in zip(before.pages, after.pages, strict=True):
            assert new.dtype == old.dtype
            if "assocalpha" in extras and dtype[1] != "1":
                np.testing.assert_allclose(new.asarray(), old.asarray(), rtol=1e-6, atol=1e-3)
            else:
                np.testing.assert_array_equal(new.asarray(), old.asarray())
            moved = (273, 279, 324, 325)
            assert {t.code: t.value for t in new.tags if t.code not in moved} == {
                t.code: t.value for t in old.tags if t.code not in moved
            }
        assert after.series[0].shape == before.series[0].shape
    assert not notes or "assocalpha" in extras


def frames(path):
    with Image.open(path) as image:
        shown = [
            (ImageOps.exif_transpose(frame), frame.info.get("duration")) for frame in ImageSequence.Iterator(image)
        ]
        return [(np.asarray(frame.convert("RGBA")), time or None) for frame, time in shown], image.mode


@pytest.mark.parametrize("seed", range(100))
def test_photos(seed, tmp_path):
    rng = np.random.default_rng(seed)
    suffix, modes, animates, error = draw(
        rng,
        (".png", ("L", "LA", "RGB", "RGBA", "P"), True, 0),
        (".webp", ("RGB", "RGBA"), True, 0),
        (".jpg", ("L", "RGB", "CMYK"), False, 3),
        (".avif", ("L", "RGB", "RGBA"), True, 3),
        (".gif", ("P",), True, 0),
        (".bmp", ("L", "RGB", "P"), False, 0),
        (".jp2", ("L", "LA", "RGB", "RGBA"), False, 0),
        (".ppm", ("RGB",), False, 0),
    )
    mode, shape = draw(rng, *modes), size(rng)
    count = draw(rng, 1, 3) if animates and (mode, suffix) != ("P", ".png") else 1
    smooth = (cv2.resize(noise(rng, "u1", 3, 3, 4), shape) for _ in range(count))
    images = [
        Image.fromarray(a).convert(mode) if "A" in mode else Image.fromarray(a[..., :3]).convert(mode) for a in smooth
    ]
    options = {"save_all": True, "append_images": images[1:], "duration": [40, 70, 120], "loop": 2} if count > 1 else {}
    if described := suffix in (".png", ".webp", ".jpg", ".avif") and draw(rng, True, False):
        # Given an orientation, Pillow would rebuild an AVIF's EXIF.
        turn = None if suffix == ".avif" or count > 1 else rng.integers(1, 9)
        options |= {"exif": b"Exif\0\0" + exif(turn), "icc_profile": PROFILE, "xmp": XMP}
    images[0].save(source := tmp_path / f"a{suffix}", **options)
    target, notes = passed(source)
    (before, old_mode), (after, new_mode) = frames(source), frames(target)
    assert (target.suffix, new_mode) == (suffix, old_mode)
    for (old, old_time), (new, new_time) in zip(before, after, strict=True):
        assert np.abs(new.astype(int) - old).mean() <= error
        assert new_time == old_time
    with Image.open(source) as old, Image.open(target) as new:
        assert all(new.info.get(key) == old.info.get(key) for key in ("icc_profile", "xmp", "loop"))
    if described:
        assert_has_exif(target)
    assert not notes


@pytest.mark.parametrize("seed", range(24))
def test_sixteen_bits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    suffix, counts = draw(rng, (".png", (1, 3, 4)), (".jp2", (1, 3)), (".pnm", (1, 3)), (".jxl", (1, 2, 3, 4)))
    data = noise(rng, "u2", *size(rng), draw(rng, *counts)).squeeze()
    save, load = (
        (imagecodecs.imwrite, imagecodecs.imread) if suffix == ".jxl" else (cv2.imwrite, lambda p: cv2.imread(p, -1))
    )
    save(source := tmp_path / f"a{suffix}", data)
    np.testing.assert_array_equal(load(passed(source)[0]), load(source), strict=True)


@pytest.mark.parametrize("seed", range(16))
def test_exr(seed, tmp_path):
    rng = np.random.default_rng(seed)
    height, width = size(rng)
    window = np.int32([5, -3]), np.int32([width + 4, height - 4])
    parts = []
    for number in range(draw(rng, 1, 2)):
        names = draw(rng, "Y", "RGB", "RGBA", "RGBAZ", ["beauty.R", "beauty.G", "beauty.B", "normal.X", "depth.Z"])
        dtype = draw(rng, "f2", "f4")
        channels = {name: rng.random((height, width)).astype("f4" if "Z" in name else dtype) for name in names}
        channels |= draw(rng, {}, {"id": noise(rng, "u4", height, width)})
        header = {"dataWindow": window, "displayWindow": (np.int32([0, 0]), np.int32([99, 49])), "owner": "Zoë"}
        header["compression"] = draw(rng, OpenEXR.ZIP_COMPRESSION, OpenEXR.PIZ_COMPRESSION, OpenEXR.NO_COMPRESSION)
        parts.append(OpenEXR.Part(header, channels, f"view{number}"))
    OpenEXR.File(parts).write(str(source := tmp_path / "a.exr"))
    target, notes = passed(source)
    before, after = (OpenEXR.File(str(path), separate_channels=True) for path in (source, target))
    for old, new in zip(before.parts, after.parts, strict=True):
        assert repr(new.header) == repr(old.header)
        for name, channel in old.channels.items():
            np.testing.assert_allclose(new.channels[name].pixels, channel.pixels, rtol=2e-7, strict=True)
            assert (f"channel {name}" in notes) or name[-1] in "RGBAY"


@pytest.mark.parametrize("seed", range(24))
def test_fits(seed, tmp_path):
    rng = np.random.default_rng(seed)
    suffix = draw(rng, ".fits", ".fits.gz", ".fits.fz")
    dtype = draw(rng, "u1", "i2", "u2", "i4", "u4", "f4", "f8")
    data = noise(rng, dtype, *draw(rng, (), (2,), (1, 3)), *size(rng))
    cards = {"OBJECT": "M31", "CRPIX1": 4.5} | draw(rng, {}, {"ROWORDER": "BOTTOM-UP"}, {"BAYERPAT": "GRBG"})
    kind = fits.CompImageHDU if suffix == ".fits.fz" else draw(rng, fits.PrimaryHDU, fits.ImageHDU)
    units = [fits.PrimaryHDU()] * (kind is not fits.PrimaryHDU) + [kind(data, fits.Header(cards))]
    table = fits.BinTableHDU.from_columns([fits.Column("x", "E", array=[1, 2])])
    fits.HDUList([*units, table]).writeto(source := tmp_path / f"a{suffix}", checksum=draw(rng, True, False))
    target, _ = passed(source)
    with fits.open(source) as before, fits.open(target, checksum=True) as after:
        assert [type(unit) for unit in after] == [type(unit) for unit in before]
        np.testing.assert_array_equal(after[-2].data, before[-2].data)
        assert {key: after[-2].header[key] for key in cards} == cards
        assert "jaxdeblur" in str(after[-2].header["HISTORY"])
        assert list(after[-1].data["x"]) == [1, 2]
