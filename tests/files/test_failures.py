"""A disk that fills, and files that are damaged."""

import contextlib
import dataclasses
import os
import signal
import sys

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from jaxdeblur import files
from jaxdeblur.files._printing import complaints
from tests.files.samples import DEEP, RGB, exif, passed, pixels
from tests.scenes import scene

SUFFIXES = ".png .jpg .tif .webp .exr .avif .jxl .jp2 .gif .bmp .ppm .fits .fits.gz .fits.fz .npy".split()  # noqa: SIM905


def make(path):
    colours = np.uint8(255 * scene(colour=True))
    if path.suffix == ".jxl":
        imagecodecs.imwrite(path, colours)
    elif path.suffix in (".jp2", ".gif", ".tif"):
        Image.fromarray(colours).save(path)
    else:
        files.write_picture(path, files.Picture([files.Page(colours, colours.dtype)]))
    return path


@contextlib.contextmanager
def room_for(size):
    """The system refuses to let any file grow past `size` bytes."""
    resource = pytest.importorskip("resource")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("unchanged", [False, True])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error_and_spares_the_original(suffix, unchanged, tmp_path):
    source = make(tmp_path / f"a{suffix}")
    original, picture = source.read_bytes(), files.read_picture(source)
    picture = dataclasses.replace(picture, unchanged=unchanged)
    files.write_picture(whole := tmp_path / f"whole{suffix}", picture)
    size = whole.stat().st_size
    for cut in 0, 7, size // 3, size // 2, size - 100, size - 1:
        for target in source, tmp_path / f"new{suffix}":
            with pytest.raises(ValueError, match=f"{target.name}: cannot write it"), room_for(cut):
                files.write_picture(target, picture)
    assert source.read_bytes() == original
    assert sorted(tmp_path.iterdir()) == [source, whole]


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".heic", ".dng"])
def test_damaged_files_are_named(suffix, tmp_path, capfd):
    path, contents = tmp_path / f"bad{suffix}", [b"", b"not a picture" * 9]
    if suffix in files.WRITABLE:
        whole = make(path).read_bytes()
        contents += [whole[: len(whole) * share // 10] for share in (1, 5, 8)]
    for content in contents:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"bad{suffix}: "):
            files.read_picture(path)
    assert capfd.readouterr() == ("", "")


def test_only_a_librarys_complaints_are_held_back(capfd):
    with complaints(b"library: ") as found:
        os.write(2, b"progress\nlibrary: bad data\nmore")
    os.write(2, b" progress")
    assert (found, capfd.readouterr().err) == ([b"bad data"], "progress\nmore progress")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such names.")
@pytest.mark.parametrize("suffix", [*SUFFIXES, ".ome.tif"])
def test_a_name_need_not_be_utf8(suffix, spy, tmp_path):
    if suffix == ".ome.tif":
        tifffile.imwrite(tmp_path / f"a{suffix}", DEEP)
    else:
        make(tmp_path / f"a{suffix}")
    (tmp_path / f"a{suffix}").rename(tmp_path / (os.fsdecode(b"caf\xe9") + suffix))
    (source,) = files.list_pictures([tmp_path])
    target, _ = passed(source)
    assert os.fsencode(target.name) == b"out-caf\xe9" + suffix.encode()
    assert pixels(target).shape == pixels(source).shape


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


def test_a_one_directory_stack_that_lost_its_last_planes_is_refused(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack([DEEP] * 5), imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[: -DEEP.nbytes])
    with pytest.raises(ValueError, match="truncated"):
        files.read_picture(path)


def test_stray_bytes_and_a_wrong_suffix_are_harmless(tmp_path):
    data = cv2.imencode(".jpg", RGB)[1].tobytes()
    (path := tmp_path / "a.png").write_bytes(data.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1))
    np.testing.assert_array_equal(
        files.read_picture(path).pages[0].pixels[..., ::-1], cv2.imdecode(np.frombuffer(data, "u1"), 1)
    )


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("seed", range(4))
def test_damaged_exif_does_not_stop_a_photo(seed, spy, tmp_path):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        block = np.frombuffer(exif(6, b"x" * 900), np.uint8).copy()
        block[rng.integers(4, 200, 6)] = rng.integers(0, 256, 6)
        block = block[: rng.choice([len(block), rng.integers(8, 340)])].tobytes()
        Image.fromarray(RGB).save(source := tmp_path / "a.jpg", exif=b"Exif\0\0" + block)
        assert len(Image.open(passed(source)[0]).info["exif"]) == len(block) + 6
        assert sorted(tifffile.imread(passed(source, "b.tif")[0]).shape) == sorted(RGB.shape)
