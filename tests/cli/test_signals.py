"""Real signals, sent to a command that is stuck where Python cannot interrupt it."""

import contextlib
import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.commands import QUICK, folder_of

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")

STUCK = """
import hashlib, os, signal, sys
from jaxdeblur import files, storage
from jaxdeblur.cli import main
from jaxdeblur.cli._restoring import Settings

def stick():
    print("stuck", file=sys.stderr, flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)  # One long call into C, as a compilation is.

def restoring(*arguments, calls=[], original=Settings.restore):
    calls.append(None)
    return original(*arguments) if len(calls) < 2 else stick()

def writing(path, *arguments, original=files.write_picture):
    if path.name == "1.png":
        return original(path, *arguments)
    with storage.replacing(path) as temporary:
        temporary.write_text("half")
        stick()

if os.environ["STAGE"] == "restoring":
    Settings.restore = restoring
elif os.environ["STAGE"] == "writing":
    files.write_picture = writing
else:
    Settings.read = lambda *_, **__: stick()
for number in signal.SIGINT, signal.SIGHUP:  # Tests that run in the background inherit these as ignored.
    signal.signal(number, signal.SIG_DFL)
main()
"""


@pytest.fixture
def start(run, monkeypatch):
    folder_of(*(f"{number}.png" for number in range(1, 7)))
    with contextlib.ExitStack() as stack:

        def start(stage, *options):
            monkeypatch.setenv("STAGE", stage)
            command = [sys.executable, "-c", STUCK, "deblur", "in", *QUICK, "-o", "out", "--json", *options]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def interrupt(process, number):
    """The statuses in the report, and the last line said."""
    assert any("stuck" in line for line in process.stderr)
    process.send_signal(number)
    out, said = process.communicate(timeout=20)
    assert process.returncode == 128 + number
    assert "Traceback" not in said
    return [record["status"] for record in json.loads(out)], said.splitlines()[-1]


@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_during_a_long_file_ends_the_run_with_its_report(start, name):
    statuses, summary = interrupt(start("restoring"), getattr(signal, name))
    assert statuses == ["done", "interrupted", *["not reached"] * 4]
    assert summary.endswith("0 failed, 1 interrupted, 4 not reached")
    assert [path.name for path in Path("out").iterdir()] == ["1.png"]


def test_a_long_write_is_given_up_and_leaves_nothing(start):
    statuses, _ = interrupt(start("writing"), signal.SIGTERM)
    assert statuses[:2] == ["done", "interrupted"]
    assert [path.name for path in Path("out").iterdir()] == ["1.png"]


def test_a_signal_before_the_first_file_gives_a_report_too(start):
    assert interrupt(start("starting"), signal.SIGTERM)[0] == ["not reached"] * 6


def test_each_process_of_a_shared_batch_can_be_stopped_alone(start):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2", "--process"]
    for process in [start("restoring", *shared, number) for number in "01"]:
        assert interrupt(process, signal.SIGTERM)[0] == ["done", "interrupted", "not reached"]
