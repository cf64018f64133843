"""Train one of the shipped networks on a GPU, for a given time.

The samples and losses are those of `jaxdeblur train`. A GPU uses samples faster than cores can make them, so workers
fill a pool, and each step takes many batches from it at random (Choi et al. 2019). Convolutions run in bfloat16. The
rate falls with the clock, so no two runs are the same.
"""

import argparse
import collections
import itertools
import multiprocessing
import os
import random
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxdeblur
from jaxdeblur.priors import _layers
from jaxdeblur.solvers import VolumeNetwork
from jaxdeblur.training import _direct, _loop, _unrolled, _volume

POOL, FEWEST = 1200, 150
"""Batches in the pool, at most and before training starts."""
CROPS = _unrolled.Crops(8, 64, 1, 31), _unrolled.Crops(5, 64, 3, 31), _unrolled.Crops(2, 108, 1, 75)
LAYOUT = _direct.Layout(112, restored=3, plain=1, whole=1, crops_a_shot=4)
NETWORKS = {
    "unrolled": (jaxdeblur.UnrolledNetwork, _unrolled.loss),
    "direct": (jaxdeblur.DirectNetwork, _direct.loss),
    "volume": (VolumeNetwork, _volume.loss),
}


def in_bfloat16(features: jax.Array, weight: jax.Array) -> jax.Array:
    features, weight = features.astype(jnp.bfloat16), weight.astype(jnp.bfloat16)
    if len(weight) == 1:
        return (features @ weight[0, 0]).astype(jnp.float32)
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(features[None], weight, (1, 1), "SAME", None, None, layout)[0].astype("float32")


def draw(network: str, rng: np.random.Generator, pictures: list[np.ndarray], any_attempt: Callable[[], Any]) -> Any:
    if network == "direct":
        return _direct.draw_batch(rng, pictures, any_attempt, LAYOUT)
    return _unrolled.draw_batch(rng, pictures, CROPS) if network == "unrolled" else _volume.draw_batch(rng, 2)


def work(args: argparse.Namespace, pictures: list[np.ndarray], folder: Path, worker: int) -> None:
    """Write attempts, or batches as flat arrays, until the trainer ends."""
    jax.config.update("jax_platforms", "cpu")
    os.nice(10)
    rng, attempts = np.random.default_rng([args.seed, worker]), []
    for count in itertools.count():
        if worker >= args.workers:
            _direct.stored_attempt(pictures, folder / "attempts", args.seed, count * 100 + worker)
            continue
        while args.network == "direct" and (len(attempts) < args.fewest or count % 50 == 0):
            if len(attempts := list(folder.glob("attempts/attempt-*.npy"))) >= args.fewest:
                break
            time.sleep(1)
        while (folder / f"{worker}-{count - 10}.batch").exists():
            time.sleep(0.2)
        batch = draw(args.network, rng, pictures, lambda paths=attempts: np.load(random.choice(paths), "r"))
        np.save(folder / f"{worker}.npy", np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(batch)]))
        (folder / f"{worker}.npy").rename(folder / f"{worker}-{count}.batch")


def fill(pool: collections.deque, folder: Path, drawn: list[int], begins: float) -> None:
    while True:
        while len(pool) == POOL and time.time() < begins:
            time.sleep(1)
        for path in folder.glob("*.batch"):
            pool.append(jax.device_put(np.load(path)))
            path.unlink()
            drawn[0] += 1
        time.sleep(0.05)


def train(args: argparse.Namespace, example: Any, folder: Path, deadline: float) -> None:
    pool, drawn = collections.deque(maxlen=POOL), [0]
    begins = deadline - 60 * (args.minutes - args.wait)
    threading.Thread(target=fill, args=(pool, folder, drawn, begins), daemon=True).start()
    kind, loss = NETWORKS[args.network]
    network = jaxdeblur.load(args.start) if args.start else kind(key=jax.random.key(args.seed))
    parameters, static = eqx.partition(network, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(example)
    ends = np.cumsum([leaf.size for leaf in leaves])
    # Over so many steps the optimiser's own rate stays at its peak, once it has warmed up.
    optimiser = _loop.muon(args.rate, 10**9)

    def update(state: Any, batches: list[jax.Array], share: float) -> tuple[Any, jax.Array, jax.Array]:
        parts = zip(jnp.split(jnp.stack(batches), ends[:-1], 1), leaves, strict=True)
        data = jax.tree.unflatten(structure, [part.reshape(-1, *leaf.shape) for part, leaf in parts])
        value, gradient = jax.value_and_grad(lambda p: jax.vmap(loss, (None, 0))(eqx.combine(p, static), data).mean())(
            state[0]
        )
        usable = jnp.isfinite(optax.tree.norm(gradient))
        gradient = jax.tree.map(lambda leaf: jnp.where(usable, leaf, 0), gradient)
        updates, memory = optimiser.update(gradient, state[1], state[0])
        return (optax.apply_updates(state[0], optax.tree.scale(share, updates)), memory), value, usable

    state = jax.device_put((parameters, jax.jit(optimiser.init)(parameters)))
    step = jax.jit(update).lower(state, [np.zeros(ends[-1], np.float32)] * args.batches, np.float32(1)).compile()
    print(f"compiled, with {deadline - time.time():.0f} s left", flush=True)
    while len(pool) < args.fewest or time.time() < begins:
        time.sleep(1)
    began, reported, results = time.time(), time.time(), []
    for done in itertools.count(1):
        left = np.float32(max(deadline - time.time(), 0) / (deadline - began))
        state, *result = step(state, [pool[n] for n in random.choices(range(len(pool)), k=args.batches)], left)
        results.append(result)
        # Two steps in flight keep the GPU busy, and the clock true.
        jax.block_until_ready(results[-2:][0])
        if time.time() - reported > 30 or not left:
            values, usable = np.array(jax.device_get(results)).T
            attempts = len(list(folder.glob("attempts/*")))
            print(
                f"{time.time() - began:4.0f} s, step {done}: {-np.nanmean(values):.3f} dB, {1 - usable.mean():.1%} of"
                f" steps unusable; {drawn[0]} batches and {attempts} attempts made",
                flush=True,
            )
            jaxdeblur.save(args.output, eqx.combine(jax.device_get(state[0]), static))
            reported, results = time.time(), []
        if not left:
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("folders", nargs="*", type=Path, help="of sharp 8-bit pictures")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--from", dest="start", type=Path)
    parser.add_argument("--minutes", type=float, required=True, help="including the time to compile")
    parser.add_argument("--wait", type=float, default=0, help="of those minutes, while another run has the GPU")
    parser.add_argument("--rate", type=float, required=True)
    parser.add_argument("--batches", type=int, default=10, help="in a step")
    parser.add_argument("--workers", type=int, default=4, help="that make batches")
    parser.add_argument("--attempt-workers", type=int, default=4, help="that restore photos for the direct network")
    parser.add_argument("--fewest", type=int, default=FEWEST, help="batches, and attempts, to start with")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    deadline = time.time() + 60 * args.minutes
    cv2.setNumThreads(0)
    pictures = [cv2.imread(str(path))[..., ::-1] for folder in args.folders for path in sorted(folder.iterdir())]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        (Path(name) / "attempts").mkdir()
        # Workers are forked before JAX starts, so that they share the pictures and can choose the CPU.
        for worker in range(args.workers + args.attempt_workers * (args.network == "direct")):
            arguments = (args, pictures, Path(name), worker)
            multiprocessing.get_context("fork").Process(target=work, args=arguments, daemon=True).start()
        _layers.convolve = in_bfloat16
        example = draw(args.network, np.random.default_rng(0), pictures, lambda: np.ones((224, 224, 13), np.float32))
        train(args, example, Path(name), deadline)


if __name__ == "__main__":
    main()
