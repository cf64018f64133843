"""The manual's pictures. Run quality.py and `speed.py --parts peer` first, into the same --output folder."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import suites
from skimage import data

import jaxdeblur as jd

PEER_PSNR = 33.44
"""HQS with FFDNet on levin, told the noise. docs/benchmarks.md says where the figure comes from."""


def rows(path: Path) -> list[list[str]]:
    return [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in path.read_text(encoding="utf-8").splitlines()[2:]
    ]


def frontier(args: argparse.Namespace) -> None:
    quality = {row[0]: float(row[1].split()[0]) for row in rows(args.output / "quality.md")} | {"peer": PEER_PSNR}
    times = {row[0]: float(row[3]) for row in rows(args.output / "speed-peer.md") if row[1] == "grey"}
    figure, axis = plt.subplots(figsize=(7, 4), layout="constrained")
    for name in (name for name in times if name in quality):
        theirs = name == "peer"
        axis.plot(times[name], quality[name], "s" if theirs else "o", color="grey" if theirs else "C0")
        label = "HQS + FFDNet,\ntold the noise" if name == "peer" else name
        axis.annotate(label, (times[name], quality[name]), (0, 7), textcoords="offset points", ha="center")
    axis.set(xscale="log", xlabel="milliseconds for 512×512 on two CPU cores", ylabel="PSNR on levin, dB")
    axis.margins(0.15)
    figure.savefig(args.output / "quality-and-time.png", dpi=110)


def real_photo(args: argparse.Namespace) -> None:
    photo = data.clock() / np.float32(255)
    suites.write(args.output / "real-photo.png", np.hstack([photo, jd.deblur(photo).image]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("results"))
    suites.run_parts(parser, frontier, real_photo)
