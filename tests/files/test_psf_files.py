import h5py
import numpy as np
import pytest
import scipy.io
from PIL import Image

from jaxdeblur import files
from jaxdeblur.optics import prepare_psf
from tests.scenes import SHAKE

KERNEL = np.round(200 * SHAKE / SHAKE.max())[:, 1:]
TABLE = np.array([[0, 0.25, 0.5], [1.5, 2, 0], [0, 0.125, 0]])


def assert_reads_as_kernel(path):
    np.testing.assert_allclose(prepare_psf(files.read_psf(path), (99, 99)), prepare_psf(KERNEL, (99, 99)), atol=1e-5)


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".txt", ".fits", ".tif", ".png"])
def test_a_written_psf_reads_back(suffix, tmp_path):
    files.write_psf(tmp_path / f"k{suffix}", KERNEL / KERNEL.sum())
    assert_reads_as_kernel(tmp_path / f"k{suffix}")


def test_a_picture_on_a_grey_floor(tmp_path):
    Image.fromarray(np.uint8(np.pad(KERNEL, 3) + 30)).convert("RGB").save(tmp_path / "k.png")
    assert_reads_as_kernel(tmp_path / "k.png")


def test_both_kinds_of_matlab_file(tmp_path):
    scipy.io.savemat(tmp_path / "old.mat", {"blur": KERNEL, "sigma": 2})
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["PSF"], file["picture"] = KERNEL.T, np.ones((4, 4))
    assert_reads_as_kernel(tmp_path / "old.mat")
    assert_reads_as_kernel(tmp_path / "new.mat")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0,0.25,0.5\r\n1.5,2,0\r\n\r\n0,.125,0,\r\n",
        "My lens\n0;0,25;0,5\n1,5;2;0\n0;0,125;0",
        "# measured\n  0   2.5e-1 0.5\n1.5 2 0 # peak\n0 0.125 0\n",
        ",0,1,2\n0,0,0.25,0.5\n1,1.5,2,0\n2,0,0.125,0\n",
        'a\tb\tc\n"0"\t"0.25"\t"0.5"\n1.5\t2\t0\n0\t0.125\t0',
        "[[0, 0.25, 0.5],\n [1.5, 2, 0],\n [0, 0.125, 0]]",
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    (tmp_path / "k.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(files.read_psf(tmp_path / "k.csv"), TABLE)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1,2,3\n4,5\n", "line 2 has 2"),
        (b"1,2,3\n4,x,6\n", "line 2 has 'x'"),
        (b"1,234;2\n3;4", "thousands or decimals"),
        ("1,2".encode("utf-16"), "UTF-8"),
        (b"#DIV/0!,2,3\n4,5,6\n", "line 1 has '#DIV/0!'"),
        (b"about 1,2,3\n4,5,6\n", "line 1 has 'about'"),
        (b"", "no rows"),
    ],
)
def test_unclear_text_is_refused(content, cause, tmp_path):
    (tmp_path / "k.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        files.read_psf(tmp_path / "k.csv")
