"""What microscopes' files say of their axes and optics, and what becomes of that."""

import sys

import numpy as np
import pytest
import tifffile

from jaxdeblur import files
from tests.files.samples import passed
from tests.files.stacks import TCZYX, VOXEL, as_array, ome_xml, read_array, write_czi, write_lif, write_nd2, write_ome

pytestmark = pytest.mark.usefixtures("spy")
OTHER = TCZYX[:, :, :, :9] + 1
WRITERS = {"a.ome.tif": write_ome, "a.nd2": write_nd2, "a.czi": write_czi, "a.lif": write_lif}


def assert_optics(optics):
    assert optics.voxel == pytest.approx((0.3, optics.voxel.y, 0.1))
    assert (optics.na, optics.immersion_index, optics.channels[0].excitation) == (1.2, 1.333, 0.405)
    assert [(each.name, each.emission) for each in optics.channels] == [("DAPI", 0.461), ("RFP", 0.61)]


@pytest.mark.parametrize("name", WRITERS)
def test_pixels_and_optics_are_read_and_come_out_as_ome(name, spy, tmp_path):
    spy.change = lambda image: image + 1
    picture = files.read_picture(source := WRITERS[name](tmp_path / name, TCZYX))
    np.testing.assert_array_equal(as_array(picture), TCZYX, strict=True)
    assert_optics(optics := picture.series[0].optics)
    # An ND2's pixels are square.
    assert optics.voxel.y == (0.1 if name == "a.nd2" else 0.12)
    assert optics.channels[0].pinhole == (0.8 if name in ("a.czi", "a.lif") else None)
    target, notes = passed(source)
    assert (target.name, "other settings" in notes) == ("out-a.ome.tif", name != "a.ome.tif")
    with tifffile.TiffFile(target) as file:
        order = [file.series[0].axes.index(letter) for letter in "TCZYX"]
        np.testing.assert_array_equal(file.asarray().transpose(order), TCZYX + 1)
    assert_optics(files.read_picture(target).series[0].optics)


@pytest.mark.parametrize("output", ["b.ome.tif", "b.ome.zarr"])
@pytest.mark.parametrize("name", ["a.czi", "a.lif"])
def test_series_of_several_sizes_stay_apart(name, output, tmp_path):
    target, _ = passed(WRITERS[name](tmp_path / name, TCZYX, OTHER), output)
    for number, array in enumerate([TCZYX, OTHER]):
        np.testing.assert_array_equal(read_array(target, number=number), array)
        assert_optics(files.read_picture(target).series[number].optics)
    assert "zarr" in output or np.array_equal(tifffile.imread(target, series=1).sum(), OTHER.sum())


@pytest.mark.parametrize("name", ["a.nd2", "a.czi", "a.lif"])
def test_a_missing_extra_or_a_cut_file_is_named(name, tmp_path, monkeypatch):
    whole = (source := WRITERS[name](tmp_path / name, TCZYX)).read_bytes()
    for share in 0.1, 0.5, 0.9:
        source.write_bytes(whole[: int(share * len(whole))])
        with pytest.raises(ValueError, match=f"{name}: "):
            list(files.read_picture(source).pages)
    for module in "nd2", "czifile", "liffile":
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=r"\[microscopy\]"):
        files.read_picture(source)


@pytest.mark.parametrize("order", ["XYZCT", "XYCZT", "XYTZC"])
def test_ome_in_any_order(order, tmp_path):
    np.testing.assert_array_equal(read_array(write_ome(tmp_path / "a.ome.tif", order=order)), TCZYX)


def test_one_file_of_a_set_has_its_own_channel_even_renamed_and_in_latin_1(tmp_path):
    places = [(c, z, 4 - z) for c in (0, 1) for z in range(5)]
    planes = "".join(
        f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{page}"><UUID FileName="c{c}.ome.tif">urn:uuid:{c}</UUID></TiffData>'
        for c, z, page in places
    )
    xml = ome_xml((1, *TCZYX.shape[1:]), planes=planes).decode().encode("latin-1")
    picture = files.read_picture(write_ome(tmp_path / "renamed.ome.tif", TCZYX[:1, 1:, ::-1], xml=xml))
    np.testing.assert_array_equal(as_array(picture, "Z"), TCZYX[0, 1])
    assert picture.series[0].optics.channels == (files.Channel("RFP", 0.61),)


@pytest.mark.parametrize(("unit", "size"), [("micron", 1), ("\\u00B5m", 1), ("nm", 1000), ("pixel", None)])
def test_imagejs_calibration(unit, size, tmp_path):
    z, y, x = np.multiply(VOXEL, size or 1)
    described = {"axes": "ZYX", "unit": unit, "spacing": -z}
    tifffile.imwrite(
        path := tmp_path / "a.tif", TCZYX[0, 0], imagej=True, resolution=(1 / x, 1 / y), metadata=described
    )
    for source in path, passed(path, "b.ome.tif")[0]:
        assert files.read_picture(source).series[0].optics.voxel == (pytest.approx(VOXEL) if size else files.Voxel())
    assert tifffile.tiffcomment(source).endswith("</OME>")


@pytest.mark.parametrize(
    ("text", "axes"),
    [("zyx", (("Z", 20),)), ("T2C2ZYX", (("T", 2), ("C", 2), ("Z", 5))), ("Z10C2YXS", (("Z", 10), ("C", 2)))],
)
def test_axes_can_be_given_with_lengths(text, axes, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TCZYX.reshape(20, 12, 16), metadata=None)
    picture = files.read_picture(tmp_path / "a.tif")
    assert files.with_axes(picture, text).stack == axes
    for wrong in "TZYX", "Z3CYX", "YX", "ZZYX", "YXZ":
        with pytest.raises(ValueError, match=f"--axes {wrong}"):
            files.with_axes(picture, wrong)


def test_a_plane_that_cannot_be_decoded_is_named_when_it_is_reached(tmp_path):
    with tifffile.TiffFile(source := write_ome(tmp_path / "a.ome.tif", compression="zlib")) as file:
        start = file.pages[7].dataoffsets[0]
    source.write_bytes(source.read_bytes()[:start] + bytes(20) + source.read_bytes()[start + 20 :])
    with pytest.raises(ValueError, match=r"a\.ome\.tif: it is truncated or damaged"):
        passed(source)
    assert list(tmp_path.iterdir()) == [source]
