"""The parts of speed.py that time the command line, each run in a fresh process."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import harness
import numpy as np
import suites
import synthetic

# A small process in between keeps the benchmark's own memory out of the count.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def measure(folder: Path, line: str, runs: int) -> tuple[list[float], float]:
    """The seconds of each run, of which only the first has an empty compilation cache, and the peak gigabytes."""
    arguments = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "jaxdeblur", *line.split()]
    seconds, peaks = [], []
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        for _ in range(runs):
            began = time.perf_counter()
            result = subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
            seconds.append(time.perf_counter() - began)
            peaks.append(int(result.stdout))
    return seconds, max(peaks) * (1e-9 if sys.platform == "darwin" else 1024e-9)


def write_case(folder: Path, case: suites.Case) -> None:
    suites.write(folder / "in.png", case.blurry)
    np.save(folder / "psf.npy", case.psf)


def files(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "speed-files.md", "PNG, PSF", "first run, s", "second run, s", "peak GB")
    with tempfile.TemporaryDirectory() as name:
        for colour, shape, size in synthetic.INPUTS:
            case = synthetic.shaken(*shape, size, colour=colour)
            write_case(Path(name), case)
            seconds, memory = measure(Path(name), "deblur in.png --psf psf.npy -o out.png --force", 2)
            table.add(case.name, *seconds, memory)


def commands(args: argparse.Namespace) -> None:
    columns = "command, on 512×512 colour", "first run, s", "second run, s", "peak GB"
    table = harness.Table(args.output / "speed-commands.md", *columns)
    writers = [
        "deblur in.png -o out.png",
        "psf in.png -o out.npy",
        "blur in.png --psf disc:4 -o out.png",
        "train gmm in.png --patches 20000 --components 10 --steps 5 -o model",
        "train gradnet in.png --greedy-steps 0 --steps 20 -o model",
        "train unrolled in.png --from shipped --steps 20 -o model",
    ]
    with tempfile.TemporaryDirectory() as name:
        write_case(Path(name), synthetic.shaken(512, 512, colour=True))
        for line in ["--help", "demo", *writers]:
            seconds, memory = measure(Path(name), f"{line} --force" if line in writers else line, 2)
            table.add(f"`{line}`", *seconds, memory)


def large(args: argparse.Namespace) -> None:
    photo = synthetic.shaken(1000, 1480, 27, colour=True)
    levels = {
        ".jpg": np.uint8(255 * photo.blurry.clip(0, 1)),
        ".tif": np.uint16(65535 * photo.blurry[..., 1].clip(0, 1)),
    }
    inputs = {
        "24 MP colour JPEG": (".jpg", [(4000, 6000)], "--psf psf.npy"),
        "100 MP grey 16-bit TIFF": (".tif", [(10_000, 10_000)], "--psf psf.npy"),
        "12 MP colour JPEG, blind": (".jpg", [(3000, 4000)], ""),
        "20 grey files of 1 MP, one size": (".tif", [(1000, 1000)] * 20, "--psf psf.npy"),
        "the same, 20 sizes": (".tif", [(height, 10**6 // height) for height in range(810, 1210, 20)], "--psf psf.npy"),
    }
    table = harness.Table(args.output / "speed-large.md", "input, first run", "seconds", "ns a pixel", "peak GB")
    for label, (suffix, shapes, options) in inputs.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.save(folder / "psf.npy", photo.psf)
            (folder / "in").mkdir()
            for number, (height, width) in enumerate(shapes):
                picture = levels[suffix][np.arange(height) % 1000][:, np.arange(width) % 1480]
                cv2.imwrite(str(folder / "in" / f"{number}{suffix}"), picture)
            (seconds,), memory = measure(folder, f"deblur in {options} -o out", 1)
        table.add(label, f"{seconds:.1f}", round(1e9 * seconds / np.prod(shapes, 1).sum()), memory)
