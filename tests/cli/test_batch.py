"""A batch tells what became of every file, whatever goes wrong with one."""

import errno
import json
import os
import re
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image

from jaxdeblur import files
from jaxdeblur.cli import _terminal
from jaxdeblur.cli._restoring import Settings
from tests.cli.commands import QUICK, folder_of

BATCH = ["deblur", "in", *QUICK, "-o", "out", "--json"]


def statuses(captured):
    return [record["status"] for record in json.loads(captured.out)]


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def before_call(monkeypatch, owner, name, number, action):
    """Run `action` just before call `number` of a function."""
    original, calls = getattr(owner, name), []

    def wrapped(*arguments):
        calls.append(None)
        if len(calls) == number:
            action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, wrapped)


def raising(error):
    def action():
        raise error

    return action


@pytest.mark.parametrize(("owner", "stage"), [(files, "read_picture"), (Settings, "restore"), (files, "write_picture")])
@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (KeyError("Make"), "unexpected KeyError: 'Make'"),
        (RuntimeError("one\ntwo"), "RuntimeError: one two"),
        (SystemExit(0), "unexpected SystemExit"),
        (MemoryError(), "out of memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: failed to allocate"), "out of memory"),
        (OSError(errno.EIO, "Input/output error"), "Input/output error"),
    ],
)
def test_any_error_in_one_file_spares_the_others(run, monkeypatch, owner, stage, error, cause):
    folder_of("1.png", "2.png", "3.png")
    monkeypatch.setattr("jaxdeblur.files.read_psf", lambda path: files.PSFFile([np.load(path)]))
    before_call(monkeypatch, owner, stage, 2, raising(error))
    captured = run(*BATCH, status=1)
    assert statuses(captured) == ["done", "failed", "done"]
    assert re.match(rf"in.2\.png: .*{cause}", json.loads(captured.out)[1]["error"])
    assert names("out") == ["1.png", "3.png"]
    assert captured.err.endswith("2.png\n2 restored, 0 unchanged, 0 doubtful, 0 skipped, 1 failed\n")


def test_an_unexpected_error_outside_a_batch_is_one_line_unless_more_is_asked_for(run, monkeypatch):
    monkeypatch.setattr(files, "read_picture", lambda _: {}["Make"])
    command = ["blur", "a.png", "--psf", "disc:2", "-o", "b.png"]
    (line,) = run(*command, status=1).err.splitlines()
    assert "KeyError" in line
    monkeypatch.setenv("JAXDEBLUR_TRACEBACK", "1")
    assert "Traceback" in run(*command, status=1).err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_works(run):
    name = os.fsdecode(b"caf\xe9.npy")
    folder_of()
    for each in name, "z.npy":
        np.save(Path("in", each), Image.open("a.png"))
    captured = run(*BATCH)
    assert json.loads(captured.out)[0]["output"] == f"out/{name}"
    assert Path("out", name).read_bytes() == Path("out/z.npy").read_bytes()


def test_one_output_that_cannot_be_written_spares_the_others(run):
    folder_of("1.png", "2.png", "n" * 251 + ".png")
    Path("out/1.tiff").mkdir(parents=True)
    assert statuses(run(*BATCH, "--suffix", "tiff", "--force", status=1)) == ["failed", "done", "failed"]


@pytest.mark.parametrize(("options", "status"), [([], "failed"), (["--skip-existing"], "skipped")])
def test_a_file_that_appears_during_the_run_is_not_replaced(run, monkeypatch, options, status):
    folder_of("1.png", "2.png")
    before_call(monkeypatch, Settings, "restore", 2, lambda: Path("out/2.png").write_text("mine"))
    assert statuses(run(*BATCH, *options, status=int(status == "failed"))) == ["done", status]
    assert Path("out/2.png").read_text() == "mine"


def test_the_summary_counts_every_outcome_and_names_what_was_skipped(run, monkeypatch):
    folder_of("1.png", "2.png", "3.png", "4.png", "notes.doc", ".secret.png")
    Path("in/5.png").write_text("oops")
    Path("in/more").mkdir()
    Path("out").mkdir()
    Path("out/4.png").write_text("earlier")
    restore, verdicts = Settings.restore, iter(["restored", "unchanged", "doubtful"])

    def judged(*arguments):
        picture, findings = restore(*arguments)
        return picture, findings | {"verdict": next(verdicts)}

    monkeypatch.setattr(Settings, "restore", judged)
    captured = run(*BATCH, "--skip-existing", status=1)
    assert statuses(captured) == ["done", "done", "done", "skipped", "failed"]
    assert captured.err.replace(os.sep, "/").splitlines()[-6:] == [
        "Skipped (hidden): in/.secret.png",
        "Skipped (subfolder): in/more",
        "Skipped (not a known picture format): in/notes.doc",
        "Doubtful: in/3.png",
        "Failed: in/5.png",
        "1 restored, 1 unchanged, 1 doubtful, 4 skipped, 1 failed",
    ]


def test_a_log_shows_progress_within_one_file(run, monkeypatch):
    def slow(settings, picture, advance, folder):
        for share in 0.25, 0.5, 1:
            time.sleep(0.4)
            advance(share)
        raise ValueError("enough")

    monkeypatch.setattr(_terminal, "SHORTEST_SILENCE", 0.02)
    monkeypatch.setattr(Settings, "restore", slow)
    said = run("deblur", "a.png", "--method", "wiener", "-o", "b.png", status=1).err
    assert re.search(r"(?s)a.png, estimating the PSF: 0% after.*restoring: 25%.*restoring: 50% .*, about .* left", said)


def test_a_log_that_cannot_be_written_does_not_stop_the_work(run, monkeypatch):
    folder_of("1.png", "2.png")
    with monkeypatch.context() as patch:
        patch.setattr(sys.stderr, "write", lambda _: raising(BrokenPipeError())())
        assert statuses(run(*BATCH)) == ["done", "done"]


@pytest.mark.parametrize("folder", ["res.v2", "looks like.png"])
def test_a_closing_slash_means_a_folder(run, folder):
    run("deblur", "a.png", *QUICK, "-o", f"{folder}/")
    assert Image.open(Path(folder, "a.png")).size == Image.open("a.png").size


def test_wildcards_are_expanded_where_no_shell_did(run):
    folder_of("1.png", "2.png", "3.tif", ".4.png")
    Path("in").rename("trip [2020]")
    run("deblur", "trip [2020]/*.png", *QUICK, "-o", "out")
    assert names("out") == ["1.png", "2.png"]
    (line,) = run("deblur", "*.jpg", *QUICK, "-o", "out", status=1).err.splitlines()
    assert "*.jpg: No such file" in line
