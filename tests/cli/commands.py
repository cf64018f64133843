"""What the command line's tests share. The `run` fixture's a.png is `BLURRY`."""

from pathlib import Path

from tests.scenes import observe, scene

BLURRY, SHARP = observe(scene())
QUICK = ["--psf", "k.npy", "--method", "wiener"]


def folder_of(*names):
    Path("in").mkdir()
    for name in names:
        Path("in", name).write_bytes(Path("a.png").read_bytes())
