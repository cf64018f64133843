"""Time and memory through every interface, and races against peers. Run it on a quiet machine; it needs no data.

peer       warm calls at 512×512, as a ratio to eight passes of FFDNet's layers, the arithmetic of the best peer
sizes      every method at four sizes, three PSFs and in colour: first call, warm call, inside jit, and memory
gradients  the time and memory of a gradient, against the forward call
functions  the other public functions
examples   1024×768 colour with three examples
commands   every command in a fresh process, without and with the compilation cache
large      24 and 100 megapixels, a blind 12-megapixel JPEG, and folders of mixed sizes, on the command line
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2
import jax
import numpy as np
import suites
from skimage import data

import jaxdeblur as jd

METHODS = ["unrolled", "epll", "epll-fast", "gradnet", "tv", "hyper-laplacian", "wiener"]


def scene(height: int, width: int, *, colour: bool, view: int = 0) -> np.ndarray:
    picture = data.stereo_motorcycle()[view] / np.float32(255)
    picture = picture if colour else picture.mean(-1)
    return np.pad(picture, [(0, max(height - 500, 0)), (0, max(width - 741, 0)), (0, 0)][: picture.ndim], "reflect")[
        :height, :width
    ]


def case(height: int, width: int, size: int = 19, *, colour: bool = False) -> suites.Case:
    sharp = scene(height + size - 1, width + size - 1, colour=colour)
    return suites.blurred("", sharp, jd.psf.shake(np.random.default_rng(size), size), 0.01, 0)


def race(*jobs: Callable[[], object], rounds: int = 3) -> tuple[np.ndarray, np.ndarray]:
    """Each job's first time, and its best after that. The jobs take turns, so that a busy spell slows them all."""
    seconds = np.empty((rounds + 1, len(jobs)))
    for index in np.ndindex(seconds.shape):
        began = time.perf_counter()
        jax.block_until_ready(jobs[index[1]]())
        seconds[index] = time.perf_counter() - began
    return seconds[0], seconds[1:].min(0, initial=np.inf)


def peer_arithmetic(side: int, *, colour: bool) -> Callable[[], object]:
    """FFDNet's convolutions at half resolution, with random weights. The peer's data steps would come on top."""
    widths = [13, *[96] * 11, 12] if colour else [5, *[64] * 14, 4]
    rng = np.random.default_rng(0)
    kernels = jax.device_put(
        [rng.standard_normal((3, 3, a, b), np.float32) / (4.5 * a) ** 0.5 for a, b in itertools.pairwise(widths)]
    )
    convolve = functools.partial(
        jax.lax.conv_general_dilated, window_strides=(1, 1), padding="SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    network = jax.jit(lambda kernels, start: functools.reduce(lambda x, k: jax.nn.relu(convolve(x, k)), kernels, start))
    start = jax.device_put(rng.standard_normal((1, side // 2, side // 2, widths[0]), np.float32))
    return lambda: [jax.block_until_ready(network(kernels, start)) for _ in range(8)]


def peer(args: argparse.Namespace) -> None:
    table = suites.Table(args.output / "speed-peer.md", "method", "picture", "first call, s", "warm, ms", "× peer")
    for colour in False, True:
        jobs = [functools.partial(suites.method(name), case(512, 512, colour=colour)) for name in args.methods]
        first, warm = race(*jobs, peer_arithmetic(531, colour=colour))
        for name, cold, seconds in zip([*args.methods, "peer"], first, warm, strict=True):
            table.add(
                name, "colour" if colour else "grey", f"{cold:.1f}", round(1e3 * seconds), f"{warm[-1] / seconds:.1f}"
            )


def sizes(args: argparse.Namespace) -> None:
    columns = "method", "picture", "PSF", "first call, s", "warm, ms", "in jit, ms", "ns a pixel", "working memory, MB"
    table = suites.Table(args.output / "speed-sizes.md", *columns)
    shapes = [(128, 128), (512, 512), (1021, 1531), (2048, 2048)]
    inputs = list(itertools.product(shapes, (5, 27, 75), (False, True)))
    if not args.full:
        inputs = [(shape, 27, False) for shape in shapes] + [(shapes[1], size, False) for size in (5, 75)]
    for (shape, size, colour), name in itertools.product(inputs, args.methods):
        _, blurry, psf, *_ = case(*shape, size, colour=colour)
        jobs, memory = [functools.partial(jd.deblur, blurry, psf, method=name)], "–"
        (first,), _ = race(*jobs, rounds=0)
        if args.full or (shape[0] < 600 and size == 27):
            compiled = jax.jit(functools.partial(jd.deblur, method=name)).lower(blurry, psf).compile()
            jobs.append(functools.partial(compiled, *jax.device_put((blurry, psf))))
            memory = round(compiled.memory_analysis().temp_size_in_bytes / 1e6)
        warm, *jitted = race(*jobs, rounds=40 if shape[0] < 200 else 3 if shape[0] < 600 else 1)[1]
        inside = f"{1e3 * jitted[0]:.1f}" if jitted else "–"
        label = "×".join(map(str, blurry.shape))
        table.add(
            name, label, size, f"{first:.1f}", f"{1e3 * warm:.1f}", inside, round(1e9 * warm / np.prod(shape)), memory
        )


def gradients(args: argparse.Namespace) -> None:
    table = suites.Table(
        args.output / "speed-gradients.md", "method", "gradient over forward time", "working memory, MB"
    )
    _, blurry, psf, *_ = case(512, 512)
    for name in args.methods:

        def loss(image: jax.Array, psf: jax.Array, name: str = name) -> jax.Array:
            return (jd.deblur(image, psf, method=name).image ** 2).sum()

        compiled = [jax.jit(function).lower(blurry, psf).compile() for function in (loss, jax.grad(loss, (0, 1)))]
        forward, backward = race(*(functools.partial(function, blurry, psf) for function in compiled), rounds=2)[1]
        table.add(name, f"{backward / forward:.1f}", round(compiled[1].memory_analysis().temp_size_in_bytes / 1e6))


def functions(args: argparse.Namespace) -> None:
    _, blurry, psf, sharp, _ = case(512, 512)
    observation, points = (
        jd.Observation(blurry, psf),
        np.random.default_rng(0).standard_normal((40_000, 49), np.float32),
    )
    gmm, small, path = jd.EPLL().prior.gmm, case(255, 255).blurry, args.output / "timed.safetensors"
    jobs = {
        "blur": lambda: jd.blur(sharp, psf),
        "blur_adjoint": lambda: jd.blur_adjoint(blurry, psf),
        "crop_like": lambda: jd.crop_like(sharp, psf),
        "estimate_noise": lambda: jd.estimate_noise(blurry),
        "Observation": lambda: jd.Observation(blurry, psf),
        "data_step": lambda: jd.data_step(observation, observation.pixels, 0.01),
        "deblur with a 3×3 PSFGrid": lambda: jd.deblur(blurry, jd.PSFGrid(np.tile(psf, (3, 3, 1, 1)))),
        "estimate_psf, 255×255": lambda: jd.estimate_psf(small),
        "fit_gmm, 40,000×49, 30 components, 10 iterations": lambda: jd.fit_gmm(
            points, 30, key=jax.random.key(0), iterations=10
        ),
        "GMM.log_prob, 40,000×63, 100 components": lambda: gmm.log_prob(np.resize(points, (40_000, 63))),
        "psf.gaussian, disc, motion and shake": lambda: [
            jd.psf.gaussian(9),
            jd.psf.disc(37),
            jd.psf.motion(75, 30),
            jd.psf.shake(np.random.default_rng(0), 75),
        ],
        "psf.from_measurement": lambda: jd.psf.from_measurement(np.pad(psf, 50)),
        "save and load": lambda: (jd.save(path, jd.Unrolled()), jd.load(path)),
    }
    table = suites.Table(
        args.output / "speed-functions.md", "function, at 512×512 unless stated", "first call, s", "warm, ms"
    )
    for name, job in jobs.items():
        (first,), (warm,) = race(job, rounds=2)
        table.add(name, first, f"{1e3 * warm:.1f}")


def examples(args: argparse.Namespace) -> None:
    photo, view = case(768, 1024, colour=True), scene(768, 1024, colour=True, view=1)
    views = [
        cv2.warpAffine(view, cv2.getRotationMatrix2D((512, 384), 5 * n, 1 + n / 10), (1024, 768)) for n in range(3)
    ]
    for name in "unrolled", "local-epll":
        (first,), (warm,) = race(
            functools.partial(jd.deblur, photo.blurry, photo.psf, examples=views, method=name), rounds=1
        )
        print(f"{name}, 1024×768 colour with three examples: first call {first:.1f} s, warm {warm:.1f} s", flush=True)


_MEASURE = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"  # noqa: E501


def command(folder: Path, line: str, cache: str) -> tuple[float, float]:
    """Seconds and peak gigabytes. A small process in between keeps this one's memory out of the count."""
    began = time.perf_counter()
    arguments = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "jaxdeblur", *line.split()]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / cache)}
    result = subprocess.run(arguments, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - began, int(result.stdout) * (1e-9 if sys.platform == "darwin" else 1024e-9)


def commands(args: argparse.Namespace) -> None:
    table = suites.Table(
        args.output / "speed-commands.md", "command, on 512×512 colour", "first run, s", "second run, s", "peak GB"
    )
    with tempfile.TemporaryDirectory() as name:
        folder, photo = Path(name), case(512, 512, colour=True)
        suites.write(folder / "in.png", photo.blurry)
        np.save(folder / "psf.npy", photo.psf)
        lines = [
            "deblur in.png --psf psf.npy -o out.png",
            "deblur in.png -o out.png",
            "psf in.png -o out.npy",
            "blur in.png --psf disc:4 -o out.png",
            "train gmm in.png --patches 20000 --components 10 --steps 5 -o model",
        ]
        for cache, line in enumerate(["--help", "demo", *(f"{line} --force" for line in lines)]):
            (first, memory), (second, _) = (command(folder, line, str(cache)) for _ in range(2))
            table.add(f"`{line.removesuffix(' --force')}`", first, second, memory)


def large(args: argparse.Namespace) -> None:
    table = suites.Table(args.output / "speed-large.md", "input, first run", "seconds", "ns a pixel", "peak GB")
    with tempfile.TemporaryDirectory() as name:
        folder, photo = Path(name), case(1000, 1480, 27, colour=True)
        np.save(folder / "psf.npy", photo.psf)

        def save(path: str, height: int, width: int) -> int:
            levels = (
                np.uint16(65535 * photo.blurry[..., 1].clip(0, 1))
                if "tif" in path
                else np.uint8(255 * photo.blurry.clip(0, 1))
            )
            (folder / path).parent.mkdir(exist_ok=True)
            cv2.imwrite(
                str(folder / path),
                np.concatenate([np.concatenate([levels] * 7, 1)] * (height // 1000 + 1))[:height, :width],
            )
            return height * width

        inputs = {
            "24 MP colour JPEG": ("24.jpg --psf psf.npy", lambda: save("24.jpg", 4000, 6000)),
            "100 MP grey 16-bit TIFF": ("100.tif --psf psf.npy", lambda: save("100.tif", 10_000, 10_000)),
            "12 MP colour JPEG, blind": ("12.jpg", lambda: save("12.jpg", 3000, 4000)),
            "20 grey files of 1 MP, one size": (
                "same --psf psf.npy",
                lambda: sum(save(f"same/{n}.tif", 1000, 1000) for n in range(20)),
            ),
            "the same, 20 sizes": (
                "mixed --psf psf.npy",
                lambda: sum(save(f"mixed/{h}.tif", h, 10**6 // h) for h in range(810, 1210, 20)),
            ),
        }
        for cache, (label, (line, make)) in enumerate(inputs.items()):
            pixels = make()
            seconds, memory = command(folder, f"deblur {line} -o out{cache}", str(cache))
            table.add(label, f"{seconds:.1f}", round(1e9 * seconds / pixels), memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("results"))
    parser.add_argument("--methods", nargs="+", default=METHODS)
    parser.add_argument("--full", action="store_true", help="in `sizes`, every size × PSF × grey and colour")
    suites.run_parts(parser, peer, sizes, gradients, functions, examples, commands, large)


if __name__ == "__main__":
    main()
