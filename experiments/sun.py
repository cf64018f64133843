"""Sun's experiments, on other scenes than the paper's, which are not published.

figure5   global and local priors × three patch-pyramids × four kinds of example, crops matched on the sharp picture
table1    1% noise, Levin's kernels 2, 4, 6 and 8, grey, a border of 30 pixels left out
gap       from Figure 5's protocol to Table 1's, one change at a time
priors    the matched neighbours of a few crops, and samples from one crop's prior (Figures 2 and 3a)
descent   the objective and the PSNR at each iteration (Figure 3b), and EM stopped early
texture   the failure case of false texture (Figure 10)
psfs      local priors with an estimated PSF, and with one that varies over the frame
"""

import argparse
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import equinox as eqx
import harness
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import skimage.transform
import suites
import synthetic

import jaxdeblur as jd
from jaxdeblur import matching, training
from jaxdeblur.matching import _crops
from jaxdeblur.priors import LocalPriors

SHAPES = {"7×7×1": (7, 1), "5×5×2": (5, 2), "5×5×3": (5, 3)}
BORDER = 30


def paper(args: argparse.Namespace, width: int = 7, layers: int = 2, **changes: int) -> jd.LocalEPLL:
    settings = {"stride": args.stride, "spacing": args.spacing, "em_iterations": args.em_iterations} | changes
    return jd.LocalEPLL.paper(width=width, layers=layers, **settings)


def scenes(args: argparse.Namespace, first: int = 0) -> list[suites.Case]:
    chosen = list(suites.suite(args.data, "scenes"))[first :: args.every]
    return [
        c._replace(blurry=suites.middle(c.blurry, args.side), sharp=suites.middle(c.sharp, args.side)) for c in chosen
    ]


def local_priors(
    solver: jd.LocalEPLL, query: np.ndarray, examples: Sequence[np.ndarray]
) -> tuple[LocalPriors, matching.CropIndex]:
    index = matching.CropIndex([example - 0.5 for example in examples])
    query = query - 0.5
    return matching.learn_local_priors(solver, index, query, index.nearest(query, solver.neighbours)), index


@eqx.filter_jit
def trajectory(solver: jd.EPLL, blurry: np.ndarray, psf: np.ndarray, local: LocalPriors | None) -> jax.Array:
    observation = jd.Observation(blurry, psf, noise=0.01)
    return jax.vmap(observation.crop)(solver.trajectory(observation, local).planes)


def restore(solver: jd.EPLL, case: suites.Case, local: LocalPriors | None = None) -> np.ndarray:
    return np.asarray(trajectory(solver, case.blurry, jd.optics.resized(case.psf, (27, 27)), local))


def score(picture: np.ndarray, case: suites.Case) -> tuple[float, float]:
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    return suites.psnr(picture[inner], case.sharp[inner]), suites.ssim(picture[inner], case.sharp[inner])


def cell(rows: Any) -> str:
    return "{:.2f} / {:.3f}".format(*np.mean(rows, 0))


def example_kinds(data: Path, cases: list[suites.Case]) -> dict[str, list[Sequence[np.ndarray]]]:
    """Each case's examples, from the best that there could be to the worst."""
    everyone = list(suites.suite(data, "scenes"))
    random = [suites.read(path) for path in sorted((data / "train").glob("*.jpg"))[::150]]

    def similar(case: suites.Case) -> list[np.ndarray]:
        others = [other.examples[0] for other in everyone if other.name != case.name]
        return [others[index] for index in matching.shortlist(case.sharp, others, 3)]

    return {
        "itself": [[case.sharp] for case in cases],
        "same scene": [case.examples for case in cases],
        "similar scenes": [similar(case) for case in cases],
        "random": [random] * len(cases),
    }


def figure5(args: argparse.Namespace) -> None:
    def restored(scope: str, shape: tuple[int, int], case: suites.Case, examples: Sequence[np.ndarray]) -> np.ndarray:
        if scope == "local":
            solver = paper(args, *shape)
            return restore(solver.epll, case, local_priors(solver, case.sharp, examples)[0])[-1]
        rgb, steps = [np.dstack([picture] * 3) for picture in examples], 2 * args.em_iterations
        prior = training.train_gmm(rgb, jd.PatchShape(*shape), components=50, patches=args.patches, steps=steps)
        return restore(jd.EPLL(prior, stride=args.stride, rank=None, schedule=jd.Schedule.paper(), taper=0.0), case)[-1]

    cases, psnrs = scenes(args), {}
    kinds = example_kinds(args.data, cases)
    table = harness.Table(args.output / "sun-figure-5.md", "PSNR / SSIM", *kinds)
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    for scope, (name, shape) in itertools.product(("global", "local"), SHAPES.items()):
        rows = [
            [score(restored(scope, shape, case, own), case) for case, own in zip(cases, examples, strict=True)]
            for examples in kinds.values()
        ]
        table.add(f"{scope} {name}", *map(cell, rows))
        psnrs[scope, name], ssims = np.mean(rows, 1).T
        for axis, values, label in zip(axes, (psnrs[scope, name], ssims), ("PSNR, dB", "SSIM"), strict=True):
            axis.plot(list(kinds), values, "o-" if scope == "local" else "o:", label=f"{scope} {name}")
            axis.set_ylabel(label)
    axes[0].legend()
    figure.savefig(args.output / "sun-figure-5.png")
    findings(args.output, psnrs)


def findings(output: Path, psnrs: dict[tuple[str, str], np.ndarray]) -> None:
    """Figure 5 is published as a plot without its numbers, so ours stand beside what the paper's §5 reads from it."""
    table = harness.Table(output / "sun-figure-5-findings.md", "PSNR difference", "published", "ours, dB")
    same = {key: values[1] for key, values in psnrs.items()}
    for scope, published in ("local", "large"), ("global", "small"):
        itself, *_, random = psnrs[scope, "5×5×2"]
        table.add(f"{scope} 5×5×2: the picture itself less random ones", published, itself - random)
    table.add(
        "same scene, 5×5×2: local less global", "clearly above 0", same["local", "5×5×2"] - same["global", "5×5×2"]
    )
    for scope, name in itertools.product(("local", "global"), ("7×7×1", "5×5×3")):
        table.add(f"same scene, {scope}: 5×5×2 less {name}", "above 0", same[scope, "5×5×2"] - same[scope, name])


def table1(args: argparse.Namespace) -> None:
    solvers = {
        "EPLL, the paper's schedule": jd.EPLL(stride=args.stride, schedule=jd.Schedule.paper(), taper=0.0),
        "local priors, the paper's settings": paper(args),
        "epll": jd.EPLL(),
        "local-epll": jd.LocalEPLL(),
    }
    published, gains = dict(zip(solvers, [(29.85, 0.869), (31.79, 0.915)], strict=False)), []
    table = harness.Table(args.output / "sun-table-1.md", "method", "PSNR / SSIM", "published")
    for name, solver in solvers.items():
        solve = suites.method(solver, examples=isinstance(solver, jd.LocalEPLL), noise=0.01)
        rows = [score(solve(case), case) for case in scenes(args)]
        table.add(name, cell(rows), cell([published[name]]) if name in published else "–")
        gains.append(np.mean(rows, 0)[0])
    figure, axis = plt.subplots(layout="constrained")
    theirs = np.array([psnr for psnr, _ in published.values()])
    axis.plot(np.subtract(gains, gains[0]), list(solvers), "o", label="our scenes")
    axis.plot(theirs - theirs[0], list(published), "x", label="published")
    axis.set_xlabel("PSNR over EPLL, dB")
    axis.legend()
    figure.savefig(args.output / "sun-table-1.png")


def gap(args: argparse.Namespace) -> None:
    table, cases = harness.Table(args.output / "sun-gap.md", "Prior", "PSNR / SSIM"), scenes(args)

    def local(name: str, solver: jd.LocalEPLL, first: str | None = "wiener", examples: slice = np.s_[:]) -> None:
        rows = []
        for case in cases:
            query = case.sharp if first is None else suites.method(first)(case)
            priors = local_priors(solver, query, case.examples[examples])[0]
            rows.append(score(restore(solver.epll, case, priors)[-1], case))
        table.add(name, cell(rows))

    generic = jd.EPLL(stride=args.stride, schedule=jd.Schedule.paper(), taper=0.0)
    table.add("generic, the paper's schedule", cell([score(restore(generic, case)[-1], case) for case in cases]))
    usual = paper(args, 5, 2)
    local("local 5×5×2, matched on the sharp picture", usual, None)
    local("matched on the default's restoration", usual, "unrolled")
    local("matched on a Wiener estimate", usual)
    with mock.patch.object(_crops, "_describe", by_pixels):
        local("that, matched by pixels and not by HOG", usual)
    local("that, with the first example alone", usual, examples=np.s_[:1])
    local("that, with 5 neighbours, and so a quarter of the patches", dataclasses.replace(usual, neighbours=5))
    local("that, with 7×7×1", paper(args, 7, 1))
    local("that, with 7×7×2", paper(args, 7, 2))
    if args.every > 1:
        cases = scenes(args, first=1)
        table.add("generic, on other scenes", cell([score(restore(generic, case)[-1], case) for case in cases]))
        local("local 5×5×2 on those", usual)


def by_pixels(grey: np.ndarray, step: int) -> np.ndarray:
    """Another descriptor of the crops: their pixels at an eighth of the size, normalised."""
    small = np.float32(skimage.transform.downscale_local_mean(grey[: len(grey) // 8 * 8, : grey.shape[1] // 8 * 8], 8))
    crops = np.lib.stride_tricks.sliding_window_view(small, (8, 8))[:: step // 8, :: step // 8]
    crops = (crops - crops.mean((2, 3), keepdims=True)).reshape(*crops.shape[:2], -1)
    return crops / (np.linalg.norm(crops, axis=-1, keepdims=True) + 1e-6)


def first_scene(args: argparse.Namespace) -> tuple[suites.Case, np.ndarray]:
    """The case that the pictures show, and the rough restoration that its crops are matched on."""
    case = scenes(args)[0]
    return case, suites.method("wiener")(case)


def priors(args: argparse.Namespace) -> None:
    (case, rough), solver = first_scene(args), paper(args)
    local, index = local_priors(solver, rough, case.examples)
    neighbours, strips = index.nearest(rough - 0.5, 8), []
    for n in range(min(4, *neighbours.edges.shape)):
        matches = [
            crop + 0.5 for crop in map(index.crop, neighbours.views[n, n], neighbours.corners[n, n], strict=True)
        ]
        strips.append([np.pad(crop, 1, constant_values=1) for crop in (rough[32 * n :, 32 * n :][:64, :64], *matches)])
    suites.write(args.output / "sun-neighbours.png", np.block(strips))

    gmm = jax.tree.map(lambda leaf: leaf[1, 1], local.gmms)
    patches = solver.epll.prior.patches(gmm.sample(jax.random.key(0), 96)).reshape(8, 12, 14, 7)
    framed = 0.5 + 2 * np.pad(patches, ((0, 0), (0, 0), (1, 1), (1, 1)))
    suites.write(args.output / "sun-samples.png", np.kron(np.block([list(row) for row in framed]), np.ones((5, 5))))


def descent(args: argparse.Namespace) -> None:
    (case, rough), solver = first_scene(args), paper(args)
    local, _ = local_priors(solver, rough, case.examples)
    steps = restore(solver.epll, case, local)
    figure, (energy, quality, early) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    energy.plot(range(1, 9), [objective(solver, local, case, step) for step in steps], "o-")
    energy.set(xlabel="iteration", ylabel="Eq. 3, a pixel")
    quality.plot(range(1, 9), [score(step, case)[0] for step in steps], "o-")
    quality.set(xlabel="iteration", ylabel="PSNR, dB")
    table, stopped = harness.Table(args.output / "sun-early-stopping.md", "EM iterations", "PSNR / SSIM"), {}
    for count in 1, 3, 10:
        local, _ = local_priors(paper(args, em_iterations=count), rough, case.examples)
        stopped[count] = score(restore(solver.epll, case, local)[-1], case)
        table.add(count, cell([stopped[count]]))
    early.plot(list(stopped), [psnr for psnr, _ in stopped.values()], "o-")
    early.set(xlabel="EM iterations", ylabel="PSNR, dB")
    figure.savefig(args.output / "sun-convergence.png")


def texture(args: argparse.Namespace) -> None:
    (case, rough), solver = first_scene(args), paper(args)
    # The example is the truth with a fine weave that the blur would have erased, so the data cannot refute it.
    woven = case.sharp + np.float32(0.08 * np.sin(2.2 * np.indices(case.sharp.shape).sum(0)))
    fooled = restore(solver.epll, case, local_priors(solver, rough, [woven])[0])[-1]
    suites.write(args.output / "sun-false-texture.png", np.hstack([case.sharp, woven, fooled]))


def objective(solver: jd.LocalEPLL, local: LocalPriors, case: suites.Case, picture: np.ndarray) -> float:
    """Eq. 3 divided by the pixels, with each crop's own prior scoring the patches in its middle."""
    prior = solver.epll.prior
    misfit = np.mean((jd.blur(picture, case.psf) - jd.crop_like(case.blurry, case.psf)) ** 2)
    pyramid, lattice = prior.shape.pyramid(jnp.asarray(picture)[None]), jnp.arange(16, 48, 4)
    likelihoods = []
    for at in np.ndindex(local.gmms.logits.shape[:2]):
        patches = prior.shape.cut(pyramid, 32 * at[0] + lattice, 32 * at[1] + lattice).reshape(-1, prior.shape.size)
        gmm = jax.tree.map(lambda leaf, at=at: leaf[at], local.gmms)
        likelihoods.append(jax.jit(jd.GMM.log_prob)(gmm, prior.coordinates(prior.shape.without_means(patches))).mean())
    return float(prior.shape.size / 0.01**2 / 2 * misfit - np.mean(likelihoods))


def psfs(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "sun-psfs.md", "PSNR / SSIM", "epll", "local-epll")
    estimated = [case._replace(psf=jd.estimate_psf(case.blurry)) for case in scenes(args)]
    varying = [
        synthetic.rotational_shake(case.sharp, seed)._replace(examples=case.examples)
        for seed, case in enumerate(scenes(args))
    ]
    for name, cases in {"estimated PSF": estimated, "varying PSF": varying}.items():
        solves = suites.method("epll"), suites.method("local-epll", examples=True)
        rows = ([score(suites.registered(solve(case), case.sharp), case) for case in cases] for solve in solves)
        table.add(name, *map(cell, rows))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every n-th scene")
    parser.add_argument("--side", type=int, default=384, help="of the photos")
    parser.add_argument("--stride", type=int, default=1, help="of the patches in the solver")
    parser.add_argument("--spacing", type=int, default=2, help="of the local priors' training patches")
    parser.add_argument("--em-iterations", type=int, default=10)
    parser.add_argument("--patches", type=int, default=2_000_000, help="for each global prior")
    harness.run_parts(parser, figure5, table1, gap, priors, descent, texture, psfs)


if __name__ == "__main__":
    main()
