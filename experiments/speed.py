"""Time and memory through every interface. Run it on a quiet machine; it needs no data.

"Every input" is 128², 512², 1021×1531 and 2048², in grey and colour, with PSFs of 5, 27 and 75 pixels.

peer       warm calls at 512×512, as a ratio to eight passes of FFDNet's layers, the arithmetic of the best peer
methods    every method on every input, from NumPy and inside jit, with compile time and working memory
gradients  the time and memory of a gradient, against the forward call
functions  the other functions of a picture on every input, from NumPy and inside jit
features   varying blur, PSF estimation and examples at every size
helpers    the functions that take no picture
files      the deblur command on every input, from cold
commands   every other command, without and with the compilation cache
large      24 and 100 megapixels, a blind 12-megapixel JPEG, and folders of mixed sizes, on the command line
"""

import argparse
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import harness
import jax
import numpy as np
import suites
import synthetic
from harness import race, timed
from speed_commands import commands, files, large

import jaxdeblur as jd

METHODS = ["unrolled", "epll", "epll-fast", "gradnet", "tv", "hyper-laplacian", "wiener"]


class Timing(NamedTuple):
    plain: float
    jitted: float
    compiling: float
    megabytes: float

    def milliseconds(self) -> str:
        return " / ".join(f"{1e3 * s:.1f}" if s < 0.1 else f"{1e3 * s:,.0f}" for s in (self.plain, self.jitted))

    def overheads(self) -> str:
        return f"{self.compiling:.1f} / {self.megabytes:.0f}"


def both_ways(function: Callable[..., Any], *arrays: np.ndarray) -> Timing:
    """Warm calls from NumPy and inside `jit`. The quicker a call is, the more often it is repeated."""
    compile_it = functools.cache(lambda: jax.jit(lambda *arrays: function(*arrays)).lower(*arrays).compile())
    compiling, _ = timed(compile_it, lambda: function(*arrays))
    jobs = functools.partial(function, *arrays), functools.partial(compile_it(), *jax.device_put(arrays))
    seconds = timed(*jobs)
    if repeats := min(int(1.5 / seconds.sum()), 30):
        seconds = np.minimum(seconds, timed(*jobs, rounds=repeats))
    return Timing(*seconds, compiling, compile_it().memory_analysis().temp_size_in_bytes / 1e6)


def on_every_input(args: argparse.Namespace, name: str, calls: dict[str, Callable[..., Any]]) -> None:
    times = harness.Table(args.output / f"speed-{name}.md", "input, PSF: ms from NumPy / in jit", *calls)
    overheads = harness.Table(args.output / f"speed-{name}-compiling.md", "input, PSF: compile s / MB", *calls)
    for colour, shape, size in synthetic.INPUTS:
        case = synthetic.shaken(*shape, size, colour=colour)
        timings = [both_ways(call, case.blurry, case.psf) for call in calls.values()]
        times.add(case.name, *(timing.milliseconds() for timing in timings))
        overheads.add(case.name, *(timing.overheads() for timing in timings))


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
    table = harness.Table(args.output / "speed-peer.md", "method", "picture", "first call, s", "warm, ms", "× peer")
    for kind, colour in {"grey": False, "colour": True}.items():
        case = synthetic.shaken(512, 512, colour=colour)
        jobs = [functools.partial(suites.method(name), case) for name in args.methods]
        first, warm = race(*jobs, peer_arithmetic(531, colour=colour), rounds=4)
        for name, cold, seconds in zip([*args.methods, "peer"], first, warm, strict=True):
            table.add(name, kind, f"{cold:.1f}", round(1e3 * seconds), f"{warm[-1] / seconds:.1f}")


def methods(args: argparse.Namespace) -> None:
    on_every_input(args, "methods", {name: functools.partial(jd.deblur, method=name) for name in args.methods})


def gradients(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "speed-gradients.md", "method", "gradient over forward time", "memory, MB")
    _, blurry, psf, *_ = synthetic.shaken(512, 512)
    for name in args.methods:

        def loss(image: jax.Array, psf: jax.Array, name: str = name) -> jax.Array:
            return (jd.deblur(image, psf, method=name).image ** 2).sum()

        compiled = [jax.jit(function).lower(blurry, psf).compile() for function in (loss, jax.grad(loss, (0, 1)))]
        forward, backward = timed(*(functools.partial(function, blurry, psf) for function in compiled), rounds=3)
        table.add(name, f"{backward / forward:.1f}", round(compiled[1].memory_analysis().temp_size_in_bytes / 1e6))


def functions(args: argparse.Namespace) -> None:
    def one_step(image: np.ndarray, psf: np.ndarray) -> Any:
        observation = jd.Observation(image, psf)
        return jd.data_step(observation, observation.pixels, 0.01)

    calls = {
        "blur": jd.blur,
        "blur_adjoint": jd.blur_adjoint,
        "estimate_noise": lambda image, psf: jd.estimate_noise(image, psf=psf),
        "Observation": jd.Observation,
        "Observation and data_step": one_step,
    }
    on_every_input(args, "functions", calls)


def features(args: argparse.Namespace) -> None:
    columns = "input, PSF: first / warm s", "3×3 PSFGrid", "estimate_psf", "3 examples", "local-epll, 3 examples"
    table = harness.Table(args.output / "speed-features.md", *columns)
    for (height, width), colour in [*((shape, False) for shape in synthetic.SHAPES), ((768, 1024), True)]:
        name, blurry, psf, *_ = synthetic.shaken(height, width, 27, colour=colour)
        view = synthetic.motorcycle(height, width, colour=colour, view=1)
        turns = [cv2.getRotationMatrix2D((width / 2, height / 2), 5 * n, 1 + n / 10) for n in range(3)]
        views = [cv2.warpAffine(view, turn, (width, height)) for turn in turns]
        jobs = (
            functools.partial(jd.deblur, blurry, jd.PSFGrid(np.tile(psf, (3, 3, 1, 1)))),
            functools.partial(jd.estimate_psf, blurry),
            functools.partial(jd.deblur, blurry, psf, examples=views),
            functools.partial(jd.deblur, blurry, psf, examples=views, method="local-epll"),
        )
        cells = []
        for job, first in zip(jobs, timed(*jobs), strict=True):
            # Compiling is a small part of a long call, so that is not repeated.
            cells.append(f"{first:.1f} / {timed(job)[0]:.2f}" if first < 20 else f"{first:.0f} / –")
        table.add(name, *cells)


def helpers(args: argparse.Namespace) -> None:
    rng, key, gmm = np.random.default_rng(0), jax.random.key(0), jd.EPLL().prior.gmm
    points, path = rng.standard_normal((40_000, 63), np.float32), args.output / "timed.safetensors"
    _, small, psf, *_ = synthetic.shaken(255, 255)
    jobs = {
        "estimate_psf, 255×255": lambda: jd.estimate_psf(small),
        "crop_like": lambda: jd.crop_like(small, psf),
        "fit_gmm, 40,000×63, 30 components, 10 iterations": lambda: jd.fit_gmm(points, 30, key=key, iterations=10),
        "GMM.log_prob, 40,000×63, 100 components": lambda: gmm.log_prob(points),
        "GMM.sample, the same": lambda: gmm.sample(key, 40_000),
        "psf.gaussian, 73 pixels": lambda: jd.psf.gaussian(9),
        "psf.disc, 75 pixels": lambda: jd.psf.disc(37),
        "psf.motion, 75 pixels": lambda: jd.psf.motion(75, 30),
        "psf.shake, 75 pixels": lambda: jd.psf.shake(rng, 75),
        "psf.from_measurement, 119 pixels": lambda: jd.psf.from_measurement(np.pad(psf, 50)),
        "save, unrolled": lambda: jd.save(path, jd.Unrolled()),
        "load, unrolled": lambda: jd.load(path),
    }
    table = harness.Table(args.output / "speed-helpers.md", "function", "first call, s", "warm, ms")
    for name, job in jobs.items():
        (first,), (warm,) = race(job, rounds=2)
        table.add(name, first, f"{1e3 * warm:.1f}")


def main() -> None:
    parser = harness.parser(__doc__, data=False)
    parser.add_argument("--methods", nargs="+", default=METHODS)
    harness.run_parts(parser, peer, methods, gradients, functions, features, helpers, files, commands, large)


if __name__ == "__main__":
    main()
