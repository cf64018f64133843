"""Processor time to read a 24-megapixel picture, and to write it again from floats. It runs on release 0.1.0 too."""

import dataclasses
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image
from skimage import data

from jaxdeblur import files


def make(folder: Path) -> list[Path]:
    tile = cv2.resize(data.stereo_motorcycle()[0], (2000, 1334), interpolation=cv2.INTER_CUBIC)
    noise = 2 * np.random.default_rng(0).standard_normal((4000, 6000, 3), np.float32)
    photo = (np.tile(tile, (3, 3, 1))[:4000] + noise).clip(0, 255)
    Image.fromarray(photo.astype(np.uint8)).save(folder / "photo.jpg", quality=92)
    for coding in "none", "zlib", "lzw":
        deep = (257 * photo).astype(np.uint16)
        tifffile.imwrite(folder / f"{coding}.tif", deep, compression=coding, predictor=coding != "none")
    return sorted(folder.iterdir())


def seconds(path: Path) -> tuple[float, float]:
    began = time.process_time()
    picture = files.read_picture(path)
    reading = time.process_time() - began
    pages = [dataclasses.replace(page, pixels=page.pixels * np.float32(1.01)) for page in picture.pages]
    began = time.process_time()
    files.write_picture(path.with_stem("output"), dataclasses.replace(picture, pages=pages))
    return reading, time.process_time() - began


def main() -> None:
    print("| File | Read, s | Write, s |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for path in make(Path(folder)):
            reading, writing = np.min([seconds(path) for _ in range(2)], axis=0)
            print(f"| {path.name} | {reading:.2f} | {writing:.2f} |")


if __name__ == "__main__":
    main()
