"""OME-Zarr, which is a folder and must still be whole or absent."""

import dataclasses
import json

import numpy as np
import pytest
import zarr

from jaxdeblur import files
from jaxdeblur.files._pages import Lazy
from tests.files.samples import RGB, passed
from tests.files.stacks import TCZYX, VOXEL, ome_xml, read_array, write_zarr
from tests.files.test_failures import room_for

pytestmark = [pytest.mark.usefixtures("spy"), pytest.mark.filterwarnings("ignore:Consolidated metadata")]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("version", "options"), [(2, {}), (3, {"shards": (1, 1, 4, 16, 16)})])
def test_a_store_keeps_its_form_and_its_levels_are_remade(version, options, spy, tmp_path):
    spy.change = lambda image: 100 * image
    source = write_zarr(tmp_path / "a.ome.zarr", version=version, **options)
    zarr.open_group(source).create_group("labels").create_array("nuclei", data=TCZYX > 2000)
    zarr.consolidate_metadata(source)
    (series,) = files.read_picture(source).series
    assert (series.optics.voxel, series.interval) == (pytest.approx(VOXEL), 120)
    target, notes = passed(source, depth="float")
    before, after = (zarr.open_group(path, mode="r") for path in (source, target))
    np.testing.assert_array_equal(after["s0"][:], np.float32(100.0 * TCZYX), strict=True)
    blocks = 100.0 * TCZYX[:, :, :2].reshape(2, 2, 2, 6, 2, 8, 2)
    np.testing.assert_allclose(after["s1"][:, :, 0], blocks.mean((2, 4, 6)), rtol=1e-6)
    assert (after["s0"].chunks, after["s0"].shards) == (before["s0"].chunks, before["s0"].shards)
    assert dict(after.attrs) == dict(before.attrs)
    assert contents(target / "labels") == contents(source / "labels")
    assert "labels" in notes


def test_a_collection_has_its_optics_in_its_ome_xml(tmp_path):
    zarr.create_group(source := tmp_path / "a.zarr", zarr_format=2).create_group("OME")
    write_zarr(source / "0", version=2)
    (source / "OME/METADATA.ome.xml").write_bytes(xml := ome_xml(TCZYX.shape, planes="<MetadataOnly/>"))
    assert files.read_picture(source).series[0].optics.na == 1.2
    target, _ = passed(source, depth="float")
    assert (target / "OME/METADATA.ome.xml").read_bytes() == xml.replace(b"uint16", b"float")
    assert files.output_name(source, ".ome.tif") == "a.ome.tif"
    assert files.list_pictures([tmp_path]) == [source, target]


def test_a_new_store_has_colours_as_channels_and_a_pyramid(tmp_path):
    wide = np.tile(RGB, (1, 20, 1))
    files.write_picture(target := tmp_path / "a.zarr", files.Picture([files.Page(wide, wide.dtype)]))
    group = zarr.open_group(target, mode="r")
    np.testing.assert_array_equal(group["0"][0, :, 0], np.moveaxis(wide, -1, 0))
    np.testing.assert_allclose(group["1"][0, 1, 0], wide[..., 1].reshape(12, 2, 320, 2).mean((1, 3)), atol=0.5)


def test_a_failed_or_stopped_write_spares_the_store_that_was_there(tmp_path):
    source = write_zarr(tmp_path / "a.zarr", chunks=TCZYX.shape, compressors=None)
    picture, before = files.read_picture(source), contents(source)

    def stopped(number):
        if number == 19:
            files.discard_unfinished()
        return picture.pages[number]

    for target in source, tmp_path / "new.zarr":
        with pytest.raises(ValueError, match="cannot write it"), room_for(5000):
            files.write_picture(target, picture)
        with pytest.raises(ValueError, match="cannot write it"):
            files.write_picture(target, dataclasses.replace(picture, pages=Lazy(stopped, picture.pages.kinds)))
    assert (list(tmp_path.iterdir()), contents(source)) == ([source], before)
    files.write_picture(source, picture, "float")
    np.testing.assert_array_equal(read_array(source), np.float32(TCZYX), strict=True)


def test_no_other_folder_is_replaced_or_read(tmp_path):
    picture = files.read_picture(source := write_zarr(tmp_path / "a.zarr", version=2))
    (thesis := tmp_path / "thesis.zarr").mkdir()
    (thesis / "draft.txt").touch()
    for target, cause in (thesis, "not a Zarr store"), (source / "b.zarr", "inside"):
        with pytest.raises(ValueError, match=cause):
            files.write_picture(target, picture)
    described = json.loads((source / ".zattrs").read_text())
    described["multiscales"][0]["datasets"][1]["path"] = "../thesis.zarr"
    (source / ".zattrs").write_text(json.dumps(described))
    with pytest.raises(ValueError, match="outside"):
        files.read_picture(source)
