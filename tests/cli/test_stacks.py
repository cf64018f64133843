"""Which volumes and PSFs the command gives the solver. Only two tests run the solver itself."""

import json
import shlex
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage, signal

import jaxdeblur
from jaxdeblur import files
from jaxdeblur.cli import _demo_stack, _restoring
from tests.files.samples import Spy
from tests.files.stacks import TCZYX, VOXEL, read_array, write_czi, write_ome, write_zarr

ZYX = TCZYX[0, 0]
OPTICS = {"na": 1.2, "immersion_index": 1.333, "shape": ZYX.shape}


@pytest.fixture
def spy(monkeypatch):
    monkeypatch.setattr(_restoring, "deblur", spy := Spy())
    return spy


@pytest.fixture
def command(run):
    return lambda line, **options: run(*shlex.split(line), **options)


def blob(*sigmas, shape=(9, 15, 15)):
    point = np.zeros(shape, np.float32)
    point[tuple(side // 2 for side in shape)] = 1
    return ndimage.gaussian_filter(point, sigmas, mode="constant")


def widths(kernel):
    places = np.indices(kernel.shape).reshape(kernel.ndim, -1)
    return np.sqrt(np.diag(np.cov(places, aweights=kernel.clip(0).ravel(), ddof=0)))


def test_a_widefield_stack_is_restored_with_no_settings(command):
    truth = np.zeros((12, 32, 32))
    truth[6, 8:24, 10], truth[4, 20, 20] = 4e5, 2e6
    psf = jaxdeblur.psf.microscope(VOXEL, wavelength=0.461, **OPTICS | {"shape": truth.shape})
    light = np.random.default_rng(0).poisson(signal.fftconvolve(truth, psf, "same").clip(0) + 100)
    write_ome(Path("a.ome.tif"), np.uint16(light[None, None]))
    command("deblur a.ome.tif --psf widefield --method richardson-lucy -o b.ome.tif")
    restored = tifffile.imread("b.ome.tif")
    assert light.max() < 65535 < restored.max()
    before, after = (np.corrcoef(each.ravel(), truth.ravel())[0, 1] for each in (light, restored))
    assert before < 0.5 and after > 0.9


@pytest.mark.parametrize("order", ["XYCZT", "XYTZC"])
def test_each_channel_has_its_own_psf_and_no_peak_is_clipped(order, command, spy):
    spy.change = lambda image: 100 * image
    source = write_ome(Path("a.ome.tif"), order=order)
    (report,) = json.loads(command("deblur a.ome.tif --psf widefield -o b.ome.tif --json").out)
    np.testing.assert_array_equal(read_array(Path("b.ome.tif")), np.float32(100.0 * TCZYX), strict=True)
    assert tifffile.tiffcomment("b.ome.tif") == tifffile.tiffcomment(source).replace("uint16", "float")
    assert (report["volume"], len(report["planes"]), report["clipped_pixels"]) == (True, 4, 0)
    for channel, wavelength in enumerate((0.461, 0.61)):
        (call,) = [call for call in spy.calls if np.array_equal(call["image"], TCZYX[1, channel])]
        np.testing.assert_array_equal(call["psf"], jaxdeblur.psf.microscope(VOXEL, wavelength=wavelength, **OPTICS))
        assert call["axes"] == "ZYX"
    assert "--depth float" in command("deblur a.ome.tif --psf widefield --depth 16 -o c.ome.tif").err


def test_flags_override_the_file_and_a_channel_can_be_left(command, spy):
    spy.change = lambda image: image + 1
    write_czi(Path("a.czi"), TCZYX)
    flags = "--wavelength ,0 --na 1.1 --voxel 0.25,, --sample-index 1.4 --sample-depth 3"
    assert "pinhole 0.8 AU" in command(f"deblur a.czi --psf confocal {flags} -o out/").err
    options = OPTICS | {"na": 1.1, "excitation": 0.405, "pinhole": 0.8, "sample_index": 1.4, "depth": 3}
    expected = jaxdeblur.psf.microscope((0.25, 0.12, 0.1), wavelength=0.461, **options)
    np.testing.assert_array_equal(spy.calls[0]["psf"], expected)
    np.testing.assert_array_equal(read_array(Path("out/a.ome.tif")), TCZYX + np.reshape([1, 0], (1, 2, 1, 1, 1)))
    assert files.read_picture(Path("out/a.ome.tif")).series[0].optics.na == 1.1


def test_what_is_presumed_is_said(command, spy):
    write_ome(Path("a.ome.tif"))
    said = command("deblur a.ome.tif --psf confocal -o b.ome.tif").err
    assert f"pinhole {0.4 / (1.22 * 0.461 / 1.2):.2f} AU" in said and "1 was presumed; --pinhole" in said
    tifffile.imwrite("a.tif", ZYX, metadata=None)
    said = command("deblur a.tif --psf widefield --voxel 0.2,0.2 --na 0.75 --wavelength 0.52 -o b.tif").err
    assert "air was presumed" in said and "520 nm" in said
    assert spy.calls[-1]["image"].ndim == spy.calls[-1]["psf"].ndim == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("plain.tif --psf widefield", "give --voxel Z,Y,X (µm), --na, --wavelength"),
        ("a.zarr --psf widefield --na 1", "of channel 1 (DAPI); give --wavelength"),
        ("a.zarr --psf widefield --na 1 --wavelength 450,520,600", "3 values for 2 channels"),
        ("a.zarr --psf widefield --voxel 0.1", "Z,Y,X or Y,X"),
        ("a.zarr --psf widefield --pinhole 1", "--pinhole is for --psf confocal"),
        ("a.zarr --psf k.npy --na 1", "--na is for --psf widefield"),
        ("a.zarr --psf k.npy --psf k.npy --psf k.npy", "given 3 times"),
        ("a.zarr --psf k.npy --psf volume.npy", "all 2-D or all 3-D"),
        ("plain.tif --psf volume.npy --axes TYX", "give --axes ZYX"),
        ("a.png --psf volume.npy", "give a 2-D PSF"),
        ("a.png --psf k.npy --iterations 5", "richardson-lucy"),
    ],
)
def test_what_is_missing_or_wrong_is_named_before_any_work(arguments, cause, command, spy):
    tifffile.imwrite("plain.tif", ZYX, metadata=None)
    np.save("volume.npy", blob(1, 1, 1))
    if "zarr" in arguments:
        write_zarr("a.zarr")
    (line,) = command(f"deblur {arguments} -o b.tif", status=1).err.splitlines()
    assert cause in line
    assert not (spy.calls or Path("b.tif").exists())


@pytest.mark.parametrize("psf", ["psf.npy", "psf.tif"])
@pytest.mark.parametrize("name", ["plain.tif", "array.npy", "times.tif --axes ZYX"])
def test_a_3d_psf_makes_a_plain_stack_a_volume(name, psf, command, spy):
    tifffile.imwrite("plain.tif", ZYX, metadata=None)
    tifffile.imwrite("times.tif", ZYX, imagej=True, metadata={"axes": "TYX"})
    np.save("array.npy", ZYX)
    np.save("psf.npy", blob(1, 2, 1))
    tifffile.imwrite("psf.tif", blob(1, 2, 1), metadata=None)
    command(f"deblur {name} --psf {psf} -o b.npy")
    (call,) = spy.calls
    np.testing.assert_equal([call["image"], call["psf"], np.load("b.npy")], [ZYX, blob(1, 2, 1), ZYX])


def test_an_array_of_many_channels_still_has_a_psf_for_each(command, spy):
    np.save("bands.npy", np.moveaxis(ZYX, 0, -1))
    np.save("psf.npy", np.dstack([blob(sigma, sigma, shape=(7, 7)) for sigma in np.linspace(1, 1.3, 5)]))
    command("deblur bands.npy --psf psf.npy -o b.npy")
    assert ("axes" in spy.calls[0], spy.calls[0]["psf"].shape) == (False, (7, 7, 5))


def test_colours_and_masks_reach_a_volume(command, spy):
    colours = np.stack([ZYX, ZYX // 2, ZYX // 3], -1)
    tifffile.imwrite("a.tif", colours, metadata=None)
    tifffile.imwrite("mask.tif", np.uint8(ZYX > 500), metadata=None)
    np.save("psf.npy", blob(1, 1, 1))
    command("deblur a.tif --psf psf.npy --mask mask.tif -o b.tif")
    np.testing.assert_equal([spy.calls[2]["image"], spy.calls[2]["mask"]], [ZYX // 3, ZYX > 500])
    np.testing.assert_array_equal(tifffile.imread("b.tif"), colours)


def test_a_psf_at_another_voxel_size_is_resampled(command, spy):
    write_ome(Path("a.ome.tif"))
    described = {"axes": "ZYX", "unit": "nm", "spacing": 150}
    fine = blob(3, 3, 3, shape=(25, 25, 25))
    tifffile.imwrite("fine.tif", fine, imagej=True, resolution=(1 / 100, 1 / 60), metadata=described)
    np.save("same.npy", fine)
    assert "resampled" in command("deblur a.ome.tif --psf fine.tif --psf same.npy -o b.ome.tif").err
    assert widths(spy.calls[0]["psf"]) == pytest.approx((1.5, 1.5, 3), rel=0.03)
    np.testing.assert_array_equal(spy.calls[1]["psf"], fine)


def test_a_psf_whose_centre_is_between_its_middle_voxels_is_moved_onto_one(command, spy):
    write_ome(Path("a.ome.tif"))
    squares = np.sum((np.indices((8, 12, 12)).T - [3.5, 5.5, 5.5]) ** 2, -1).T
    np.save("between.npy", np.exp(-squares / 3))
    np.save("on.npy", on := blob(1.2, 1.2, 1.2, shape=(8, 12, 12)))
    assert "between two voxels" in command("deblur a.ome.tif --psf between.npy --psf on.npy -o b.ome.tif").err
    assert ndimage.center_of_mass(spy.calls[0]["psf"]) == pytest.approx((4, 6, 6), abs=0.05)
    assert ndimage.center_of_mass(spy.calls[1]["psf"]) == pytest.approx(ndimage.center_of_mass(on), abs=1e-4)


def test_fewer_stages_are_for_volumes_alone(command, spy):
    write_ome(Path("a.ome.tif"))
    command("deblur a.ome.tif --psf widefield --stages 2 -o b.ome.tif")
    command("deblur a.png --psf k.npy --stages 2 -o b.png")
    assert len(spy.calls[0]["method"].network.stages.coupling) == 2
    assert isinstance(spy.calls[-1]["method"], jaxdeblur.Unrolled)


def test_a_written_psf_is_the_one_that_deblur_uses(command, spy):
    write_ome(Path("a.ome.tif"))
    command("psf a.ome.tif --psf widefield -o psf.tif")
    assert files.read_psf(Path("psf.tif")).optics.voxel == VOXEL
    for psf in "widefield", "psf.tif":
        assert "resampled" not in command(f"deblur a.ome.tif --psf {psf} -o b.ome.tif --force").err
    for direct, read in zip(spy.calls[:4], spy.calls[4:], strict=True):
        np.testing.assert_array_equal(*files.same_size([direct["psf"], read["psf"]]))
    assert "write a .tif" in command("psf a.ome.tif --psf widefield -o psf.npy", status=1).err
    assert "voxel size" in command("psf --psf confocal --voxel .2,.1,.1 --na 1.4 --wavelength 520 -o psf.npy").err
    expected = jaxdeblur.psf.microscope((0.2, 0.1, 0.1), na=1.4, wavelength=0.52, pinhole=1)
    np.testing.assert_array_equal(np.load("psf.npy"), expected)
    command("psf --psf moffat:3,4 -o moffat.csv")
    np.testing.assert_allclose(np.loadtxt("moffat.csv", delimiter=","), jaxdeblur.psf.moffat(3, 4), rtol=1e-6)


def points(shape, *sigmas):
    scene = np.zeros(shape)
    scene[(*[shape[0] // 2] * (len(shape) - 2), slice(16, None, 32), slice(16, None, 32))] = 1e5
    return np.uint16(np.random.default_rng(0).poisson(ndimage.gaussian_filter(scene, sigmas) + 50))


def test_beads_and_stars_give_their_own_psfs(command, spy):
    write_ome(Path("beads.ome.tif"), points((25, 64, 64), 2, 1.2, 1.5)[None, None])
    command("psf beads.ome.tif --psf beads -o psf.tif")
    measured = files.read_psf(Path("psf.tif"))
    assert (widths(measured.kernels[0]), measured.optics.voxel) == (pytest.approx((2, 1.2, 1.5), rel=0.1), VOXEL)
    tifffile.imwrite("night.tif", [points((96, 96), seeing, seeing) for seeing in (1.2, 2)], metadata=None)
    command("deblur night.tif --psf stars -o b.tif")
    assert sorted(widths(call["psf"])[0] for call in spy.calls) == pytest.approx([1.2, 2], rel=0.1)


def test_the_iterations_reach_richardson_lucy(command, spy):
    command("deblur a.png --psf moffat:3 --method richardson-lucy --iterations 7 -o b.png")
    assert spy.calls[0]["method"].iterations == 7


@pytest.mark.parametrize(("name", "psf"), [("a.ome.tif", "psf.npy"), ("a.ome.tif", "k.npy"), ("a.zarr", "psf.npy")])
def test_a_long_series_takes_no_more_memory_than_a_short_one(name, psf, command, spy):
    spy.calls, peaks = type("Forgetful", (), {"append": lambda *_: None})(), []
    np.save("psf.npy", blob(1, 1, 1))
    volume = np.tile(TCZYX[:1, :1], (1, 1, 1, 32, 32))
    for count in 2, 8:
        source, series = Path(f"{count}{name}"), volume.repeat(count, 0)
        write_zarr(source, series, chunks=volume.shape) if "zarr" in name else write_ome(source, series)
        tracemalloc.start()
        command(f"deblur {source} --psf {psf} -o out/")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Holding even the input would add six volumes.
    assert peaks[1] < peaks[0] + 2 * volume.nbytes
    np.testing.assert_array_equal(files.read_picture(Path("out", source)).pages[-1].pixels, series[-1, 0, -1])


def test_the_demo_shows_a_stack_that_the_command_can_restore(command, spy, monkeypatch):
    monkeypatch.setattr(_demo_stack, "_SHAPE", (12, 32, 32))
    monkeypatch.setattr(_demo_stack, "deblur", lambda *given, **rest: jaxdeblur.deblur(*given, method="wiener", **rest))
    said = command("demo --stack")
    before, after = (float(line.split()[-2]) for line in said.out.splitlines())
    assert after > before + 1
    assert Image.open("demo/stack.png").width > 1500
    command(said.err.splitlines()[-1].replace("jaxdeblur ", "").replace("\\", "/"))
    assert spy.calls[0]["psf"].ndim == 3
