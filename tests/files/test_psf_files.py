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
    np.testing.assert_allclose(
        *(prepare_psf(psf, (99, 99)).kernel for psf in (files.read_psf(path).kernels[0], KERNEL)), atol=1e-5
    )


@pytest.mark.parametrize("suffix", [".npy", ".csv", ".txt", ".fits", ".tif", ".png"])
def test_a_written_psf_reads_back(suffix, tmp_path):
    files.write_psf(tmp_path / f"k{suffix}", files.PSFFile([KERNEL / KERNEL.sum()]))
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
        "     0     1    2\n0    0  0.25  0.5\n1  1.5     2    0\n2    0 0.125    0",
        '"V1" "V2" "V3"\n"1" 0 0.25 0.5\n"2" 1.5 2 0\n"3" 0 0.125 0',
        " ,X0,X1,X2\n1,0,0.25,0.5\n2,1.5,2,0\n3,0,0.125,0",
        "y/x;-0,1;0;0,1\n-0,1;0;0,25;0,5\n0;1,5;2;0\n0,1;0;0,125;0",
        "0 -1 0 1\n-1 0 0.25 0.5\n0 1.5 2 0\n1 0 0.125 0",
        "-1,0,1\n0,0.25,0.5\n1.5,2,0\n0,0.125,0",
    ],
)
def test_text_as_people_save_it(text, tmp_path):
    (tmp_path / "k.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(files.read_psf(tmp_path / "k.csv").kernels[0], TABLE)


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
        (b"nan nan nan\n1 2 1\n1 2 1", "line 1 has 'nan'"),
        (b"0,25\n0,5\n0,25", "decimal comma"),
        (b",2,3\n4,9,6\n1,2,1", "line 1 has ''"),
        (b",2,3,4\n4,9,6,1\n1,2,1,0", "line 1 starts with no number"),
        (b"12;1.250\n1.100;24.000", "thousands or decimals"),
        (b"0,1,2\n1,2,1\n2,4,2\n1,2,1", "line 1 runs evenly from 0 to 2"),
        (b"1 1 2 1\n2 2 4 2\n3 1 2 1", "first column runs evenly from 1 to 3"),
        (b"Distance,Grey\n0,0.1\n1,0.2\n2,0.4\n3,0.2\n4,0.1", "first column runs evenly"),
        (b"0,0,1\n1,0,2\n0,1,3\n1,1,1", "one pixel a line"),
        (b"1 0 2\n0 1 2\n1 1 4\n2 1 2\n1 2 2", "one pixel a line"),
        (b"x,y,value\n0,0,1\n1,0,2\n1,1,3", "list the zeros"),
        (b"x,y,value\n0,0,1\n1,0,2\n1,1,3\n1,1,3", "each pixel of an even 2×2 grid once"),
        (b"x,y,z,value\n0,0,0,1\n1,0,0,2", "one column of values"),
    ],
)
def test_unclear_text_is_refused(content, cause, tmp_path):
    (tmp_path / "k.csv").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        files.read_psf(tmp_path / "k.csv")


def read_text(text, folder):
    (folder / "k.csv").write_text(text, encoding="utf-8")
    return files.read_psf(folder / "k.csv").kernels[0]


def as_text(rows):
    return "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize(
    "values",
    [
        [[0, 1, 2], [1, 4, 1], [2, 1, 0]],
        [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        [[1, 2, 1], [2, 4, 2], [3, 1, 0]],
        [[1, 2, 3, 4, 5]],
        [[1], [2], [3], [4], [5]],
        np.outer([1, 4, 6, 4, 1], [1, 2, 1]),
        np.eye(5, dtype=int),
    ],
)
def test_values_that_happen_to_count_are_kept(values, tmp_path):
    np.testing.assert_array_equal(read_text(as_text(values), tmp_path), values)


def test_indices_beside_a_normalised_psf_are_dropped(tmp_path):
    across, down = as_text([range(9), *SHAKE]), as_text([number, *row] for number, row in enumerate(SHAKE, 1))
    for text in across, down, f"{as_text([range(10)])}\n{down}":
        np.testing.assert_allclose(read_text(text, tmp_path), SHAKE, rtol=1e-6)


@pytest.mark.parametrize(
    ("heading", "line"),
    [
        ("X,Y,Value", lambda n, y, x, value: [x, y, value]),
        ("A bead\nrow,col,counts\npx,px,ADU", lambda n, y, x, value: [y + 1, x + 1, value]),
        ("# value, y (µm), x (µm)", lambda n, y, x, value: [value, round(0.065 * (y - 4), 3), round(0.065 * x, 3)]),
        (",x_px,y_px,weight", lambda n, y, x, value: [n, x, y, value]),
    ],
)
def test_a_list_of_pixels_in_any_order(heading, line, tmp_path):
    places = np.random.default_rng(0).permutation(list(np.ndindex(KERNEL.shape)))
    text = as_text(line(n, y, x, KERNEL[y, x]) for n, (y, x) in enumerate(places))
    np.testing.assert_array_equal(read_text(f"{heading}\n{text}", tmp_path), KERNEL)
