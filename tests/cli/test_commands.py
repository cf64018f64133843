import json
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import jaxdeblur
from tests.cli.commands import BLURRY, QUICK, SHARP, folder_of
from tests.estimation.test_photos import KERNEL, SHAKEN
from tests.scenes import SHAKE, motorcycle, psnr, python, scene


@pytest.mark.parametrize("options", [[], ["--light", "linear"], ["--noise", "2.6", "--saturation", "inf"]])
def test_a_file_is_restored(run, options):
    report = json.loads(run("deblur", "a.png", "--psf", "k.npy", "-o", "b.png", "--json", *options).out)[0]
    assert psnr(np.asarray(Image.open("b.png")) / 255, SHARP) > psnr(BLURRY, SHARP) + (0 if "linear" in options else 5)
    assert "linear" in options or report["noise"] == pytest.approx(2.55, rel=0.2)


def test_the_instrument_can_be_stated(run):
    options = ["--gain", "0.05", "--offset", "3", "--read-noise", "1", "--psf-error", "0.02", "--no-find-foreign"]
    (report,) = json.loads(run("deblur", "a.png", *QUICK, *options, "-o", "b.png", "--json").out)
    assert report["noise_model"] == pytest.approx({"gain": 0.05, "offset": 3, "read": 1}, rel=1e-4)
    assert report["psf"]["error"] == pytest.approx(0.02)
    run("deblur", "a.png", *QUICK, "--response", "2.2", "-o", "c.png")
    expected = jaxdeblur.deblur(np.asarray(Image.open("a.png")), SHAKE, method="wiener", response=2.2).image
    np.testing.assert_allclose(Image.open("c.png"), expected.clip(0, 255), atol=0.51)
    assert "--gain" in run("deblur", "a.png", *QUICK, "--offset", "3", "-o", "d.png", status=1).err


@pytest.mark.slow
def test_blur_then_deblur_with_a_folder_of_examples(run):
    Path("examples").mkdir()
    Image.fromarray(np.uint8(255 * motorcycle()[1])).save("examples/view.png")
    Image.fromarray(np.uint16(65535 * scene(192, 192))).save("sharp.png")
    run("blur", "sharp.png", "--psf", "motion:15,30", "--noise", "0.01", "-o", "blurred.png")
    said = run("deblur", "blurred.png", "--psf", "motion:15,30", "--example", "examples", "-o", "out.png").err
    assert "view.png helped over" in said
    assert np.asarray(Image.open("out.png")).dtype == np.uint16


def test_a_stack_is_restored_plane_by_plane_and_clipping_is_counted(run):
    tifffile.imwrite("s.tif", np.uint16(65000 * np.stack([BLURRY, BLURRY[::-1]]).clip(0, 1) / BLURRY.max()))
    said = run("deblur", "s.tif", *QUICK, "-o", "t.tif").err
    assert "2 planes" in said
    assert "--depth float" in said
    run("deblur", "s.tif", *QUICK, "--depth", "float", "-o", "f.tif")
    assert tifffile.imread("f.tif").max() > 1


def test_a_batch_survives_a_bad_file_and_can_be_rerun(run):
    folder_of("a.png", "[red]\x1b[2J.png", ".hidden.png")
    Path("in/bad.png").write_text("oops")
    captured = run("deblur", "in", *QUICK, "-o", "out", "--json", status=1)
    assert [record["status"] for record in json.loads(captured.out)] == ["done", "done", "failed"]
    assert "[red]\\x1b[2J.png" in captured.err
    assert len(list(Path("out").iterdir())) == 2
    Path("in/bad.png").write_bytes(Path("a.png").read_bytes())
    captured = run("deblur", "in", *QUICK, "-o", "out", "--json", "--skip-existing")
    assert [record["status"] for record in json.loads(captured.out)] == ["skipped", "skipped", "done"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["a.png", "-o", "a.png"], "--force"),
        (["gone.png", "-o", "b.png"], "gone.png: No such file"),
        (["a.png", "-o", "gone/b.png"], "cannot write there"),
        (["a.png", "-o", "b.gif"], "cannot write this format"),
        (["a.png", "-o", "b.jpg", "--depth", "16"], "cannot hold depth 16"),
        (["a.png", "in/A.png", "-o", "out"], "would both be written"),
        (["a.png", "-o", "b.png", "--psf", "disc:big"], "disc:RADIUS"),
        (["a.png", "-o", "b.png", "--method", "magic"], "one of unrolled"),
        (["a.png", "-o", "b.png", "--model", "a.png"], "not a usable jaxdeblur model"),
        (["a.png", "-o", "b.png", "--example", "gone"], "no such example"),
    ],
)
def test_failures_are_one_line_and_leave_nothing(run, arguments, cause):
    folder_of("A.png")
    before = sorted(Path().rglob("*"))
    (line,) = run("deblur", *arguments, status=1).err.splitlines()
    assert cause in line
    assert sorted(Path().rglob("*")) == before


def test_a_usage_error_is_one_line(run):
    assert len(run("deblur", "a.png", status=2).err.splitlines()) == 1


def test_psf_from_a_bead(run):
    np.save("bead.npy", 50 + 1e4 * np.pad(jaxdeblur.psf.gaussian(1.5), ((3, 20), (9, 4))))
    run("psf", "bead.npy", "--measured", "-o", "bead.csv")
    assert np.loadtxt("bead.csv", delimiter=",").max() == pytest.approx(jaxdeblur.psf.gaussian(1.5).max(), rel=0.02)


def test_a_trained_prior_can_be_used(run):
    Image.fromarray(np.uint8(255 * motorcycle()[1])).save("sharp.png")
    run(*shlex.split("train gmm sharp.png --width 5 --components 4 --patches 5000 --steps 3 -o prior"))
    run("deblur", "a.png", "--psf", "k.npy", "--model", "prior", "-o", "b.png")
    assert psnr(np.asarray(Image.open("b.png")) / 255, SHARP) > psnr(BLURRY, SHARP) + 4


@pytest.mark.slow
def test_the_demo_gains_from_its_example(run):
    blurred, alone, guided = (float(line.split()[-2]) for line in run("demo").out.splitlines())
    assert blurred + 8 < alone < guided - 1
    assert Image.open("demo/comparison.png").width > 2000


def test_the_cache_is_kept_and_damage_to_it_is_harmless(run, tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    command = ["-m", "jaxdeblur", "deblur", "a.png", *QUICK]
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    python(*command, "-o", "first.png", **home)
    entries = list(tmp_path.glob("**/jaxdeblur/*"))
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:99])
    assert "Warning" not in python(*command, "-o", "second.png", **home).stderr
    np.testing.assert_array_equal(Image.open("first.png"), Image.open("second.png"))


@pytest.mark.parametrize("interruption", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_batch_leaves_whole_files_and_can_be_finished(run, interruption):
    """SIGTERM unwinds as Ctrl-C does, and unlike SIGINT it is not ignored when the tests run in the background."""
    folder_of(*(f"{number}.png" for number in range(150)))
    command = [sys.executable, "-m", "jaxdeblur", "deblur", "in", *QUICK, "-o", "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(interruption)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode != 0
    assert 0 < len(list(Path("out").glob("[0-9]*.png"))) < 150
    run("deblur", "in", *QUICK, "-o", "out", "--skip-existing")
    assert len({Path(f"out/{number}.png").read_bytes() for number in range(150)}) == 1


def test_two_processes_share_a_batch(run):
    folder_of("1.png", "2.png", "3.png")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = ["-m", "jaxdeblur", "deblur", "in", *QUICK, "-o", "out", "--json"]
    command += ["--coordinator", address, "--processes", 2]
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda number: python(*command, "--process", number), range(2)))
    assert [len(json.loads(result.stdout)) for result in results] == [2, 1]
    run("deblur", "a.png", *QUICK, "-o", "alone.png")
    for number in 1, 2, 3:
        np.testing.assert_array_equal(Image.open(f"out/{number}.png"), Image.open("alone.png"))


def test_a_region_and_a_strength_reach_the_picture(run):
    run("deblur", "a.png", *QUICK, "--region", "30, 10, 25, 40", "--strength", "0.5", "-o", "b.png")
    photo = np.asarray(Image.open("a.png"))
    expected = jaxdeblur.deblur(photo, SHAKE, method="wiener", region=np.s_[10:50, 30:55], strength=0.5).image
    np.testing.assert_allclose(Image.open("b.png"), expected.clip(0, 255), atol=0.51)
    assert "LEFT,TOP" in run("deblur", "a.png", *QUICK, "--region", "1:2,3:4", "-o", "c.png", status=1).err
    assert "not with --psf" in run("deblur", "a.png", *QUICK, "--kind", "focus", "-o", "c.png", status=1).err


def test_a_cameras_file_is_restored_through_its_curve_unless_that_is_declined(run):
    np.save("k.npy", KERNEL)
    Image.fromarray(SHAKEN).save("camera.png")
    for options, response in ([], "srgb"), (["--light", "stored"], "linear"):
        said = run("deblur", "camera.png", *QUICK, *options, "-o", "b.png", "--force", "--json").out
        assert json.loads(said)[0]["response"] == response


def test_a_doubtful_photo_that_was_left_alone_keeps_its_bytes(run, monkeypatch):
    def left_alone(image, *_, **__):
        return jaxdeblur.Result(np.float32(image), np.ones((1, 1)), 0, jaxdeblur.Noise(), 0, verdict="doubtful")

    monkeypatch.setattr("jaxdeblur.cli._restoring.deblur", left_alone)
    Image.open("a.png").save("a.jpg", quality=60)
    assert json.loads(run("deblur", "a.jpg", "-o", "b.jpg", "--json").out)[0]["verdict"] == "doubtful"
    assert Path("b.jpg").read_bytes() == Path("a.jpg").read_bytes()
