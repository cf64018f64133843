"""The manual's pictures. Run quality.py, peers.py and `speed.py --parts peer` first, into the same --output folder."""

import argparse

import harness
import matplotlib.pyplot as plt
import numpy as np
import suites
from skimage import data

import jaxdeblur as jd

PEER_PSNR = 33.44
"""HQS with FFDNet on levin, told the noise. docs/benchmarks.md says where the figure comes from."""


def frontier(args: argparse.Namespace) -> None:
    quality = {row[0]: float(row[1].split()[0]) for row in harness.read_table(args.output / "quality.md")}
    times = {
        row[0]: float(row[3]) * 1e6 / 512**2
        for row in harness.read_table(args.output / "speed-peer.md")
        if row[1] == "grey"
    }
    ours = {name: (times[name], quality[name]) for name in times if name in quality and name != "hyper-laplacian"}
    peers = {"HQS + FFDNet": (times["peer"], PEER_PSNR)}
    for path in args.output.glob("peer-*.md"):
        name, cases, score, _, nanoseconds, _ = harness.read_table(path)[0]
        peers[name if cases == "32" else f"{name}\n({cases} of 32 cases)"] = float(nanoseconds), float(score)
    figure, axis = plt.subplots(figsize=(8, 6), layout="constrained")
    groups = (ours, "oC0", "jaxdeblur", "left", "center"), (peers, "sC7", "peers", "center", "top")
    for points, style, legend, across, down in groups:
        axis.plot(*zip(*points.values(), strict=True), style, label=legend)
        for name, place in points.items():
            offset = (0, -6) if down == "top" else (6, -1)
            axis.annotate(name, place, offset, textcoords="offset points", ha=across, va=down, fontsize=9)
    axis.set(xscale="log", xlabel="nanoseconds a pixel on two CPU cores", ylabel="PSNR on levin, dB")
    axis.margins(0.12)
    axis.legend(loc="lower right")
    figure.savefig(args.output / "quality-and-time.png", dpi=100)


def real_photo(args: argparse.Namespace) -> None:
    photo = data.clock() / np.float32(255)
    suites.write(args.output / "real-photo.png", np.hstack([photo, jd.deblur(photo).image]))


if __name__ == "__main__":
    harness.run_parts(harness.parser(__doc__, data=False), frontier, real_photo)
