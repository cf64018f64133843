"""Sun's experiments, on other scenes than the paper's, which are not published.

figure5   global and local priors × three patch-pyramids × four kinds of example, crops matched on the sharp picture
table1    1% noise, Levin's kernels 2, 4, 6 and 8, grey, a border of 30 pixels left out
pictures  matched neighbours, samples from a prior, convergence, early-stopped EM, and false texture
psfs      local priors with an estimated PSF, and with one that varies over the frame
"""

import argparse
import itertools
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import suites
from real_photos import rotational_shake

import jaxdeblur as jd
from jaxdeblur import matching, training
from jaxdeblur.priors import LocalPriors

SHAPES = {"7×7×1": (7, 1), "5×5×2": (5, 2), "5×5×3": (5, 3)}
BORDER = 30


def paper(args: argparse.Namespace, width: int = 7, layers: int = 2, **changes: int) -> jd.LocalEPLL:
    settings = {"stride": args.stride, "spacing": args.spacing, "em_iterations": args.em_iterations} | changes
    return jd.LocalEPLL.paper(width=width, layers=layers, **settings)


def scenes(args: argparse.Namespace) -> list[suites.Case]:
    chosen = list(suites.suite(args.data, "scenes"))[:: args.every]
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
    return jax.vmap(observation.crop)(solver.trajectory(observation, local)[0])


def restore(solver: jd.EPLL, case: suites.Case, local: LocalPriors | None = None) -> np.ndarray:
    return np.asarray(trajectory(solver, case.blurry, jd.optics.resized(case.psf, (27, 27)), local))


def score(picture: np.ndarray, case: suites.Case) -> tuple[float, float]:
    inner = np.s_[BORDER:-BORDER, BORDER:-BORDER]
    return suites.psnr(picture[inner], case.sharp[inner]), suites.ssim(picture[inner], case.sharp[inner])


def cell(rows: Any) -> str:
    return "{:.2f} / {:.3f}".format(*np.mean(rows, 0))


def figure5(args: argparse.Namespace) -> None:
    cases, everyone = scenes(args), list(suites.suite(args.data, "scenes"))
    random = [suites.read(path) for path in sorted((args.data / "train").glob("*.jpg"))[::150]]

    def similar(case: suites.Case) -> list[np.ndarray]:
        others = [other.examples[0] for other in everyone if other.name != case.name]
        return [others[index] for index in matching.shortlist(case.sharp, others, 3)]

    kinds = {
        "itself": lambda c: [c.sharp],
        "same scene": lambda c: c.examples,
        "similar scenes": similar,
        "random": lambda _: random,
    }
    examples = {kind: [find(case) for case in cases] for kind, find in kinds.items()}
    table = suites.Table(args.output / "sun-figure-5.md", "PSNR / SSIM", *kinds)
    figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
    for scope, (name, shape) in itertools.product(("global", "local"), SHAPES.items()):
        solver, means = paper(args, *shape), []
        for kind in kinds:
            rows = []
            for case, pictures in zip(cases, examples[kind], strict=True):
                if scope == "local":
                    restored = restore(solver.epll, case, local_priors(solver, case.sharp, pictures)[0])
                else:
                    rgb = [np.dstack([picture] * 3) for picture in pictures]
                    prior = training.train_gmm(
                        rgb, jd.PatchShape(*shape), components=50, patches=args.patches, steps=2 * args.em_iterations
                    )
                    restored = restore(
                        jd.EPLL(prior, stride=args.stride, rank=None, schedule=jd.Schedule.paper(), taper=0.0), case
                    )
                rows.append(score(restored[-1], case))
            means.append(np.mean(rows, 0))
        table.add(f"{scope} {name}", *(cell([mean]) for mean in means))
        for axis, values, label in zip(axes, np.transpose(means), ("PSNR, dB", "SSIM"), strict=True):
            axis.plot(list(kinds), values, "o-" if scope == "local" else "o:", label=f"{scope} {name}")
            axis.set_ylabel(label)
    axes[0].legend()
    figure.savefig(args.output / "sun-figure-5.png")


def table1(args: argparse.Namespace) -> None:
    generic = jd.EPLL(stride=args.stride, schedule=jd.Schedule.paper(), taper=0.0)
    rows = [("EPLL, the paper's schedule", generic, 29.85), ("local priors, the paper's settings", paper(args), 31.79)]
    rows += [(name, name, np.nan) for name in ("epll", "local-epll")]
    table, means = suites.Table(args.output / "sun-table-1.md", "method", "PSNR / SSIM", "published PSNR"), []
    for name, solver, published in rows:
        solve = suites.method(solver, examples="local" in name, noise=0.01)
        means.append(np.mean([score(solve(case), case) for case in scenes(args)], 0))
        table.add(name, cell(means[-1:]), "–" if np.isnan(published) else published)
    figure, axis = plt.subplots(layout="constrained")
    axis.plot([mean[0] - means[0][0] for mean in means], [row[0] for row in rows], "o", label="our scenes")
    axis.plot([row[2] - rows[0][2] for row in rows], [row[0] for row in rows], "x", label="published")
    axis.set_xlabel("PSNR over EPLL, dB")
    axis.legend()
    figure.savefig(args.output / "sun-table-1.png")


def pictures(args: argparse.Namespace) -> None:
    case, solver = scenes(args)[0], paper(args)
    rough = suites.method("wiener")(case)
    local, index = local_priors(solver, rough, case.examples)
    neighbours = index.nearest(rough - 0.5, 8)
    strips = []
    for at in zip(*np.diag_indices(min(4, *neighbours.edges.shape)), strict=True):
        crops = [index.crop(*place) + 0.5 for place in zip(neighbours.views[at], neighbours.corners[at], strict=True)]
        strips.append(
            [np.pad(crop, 1, constant_values=1) for crop in (rough[32 * at[0] :, 32 * at[1] :][:64, :64], *crops)]
        )
    suites.write(args.output / "sun-neighbours.png", np.block(strips))

    prior, gmm = solver.epll.prior, jax.tree.map(lambda leaf: leaf[1, 1], local.gmms)
    samples = np.pad(
        prior.patches(gmm.sample(jax.random.key(0), 96)).reshape(8, 12, 14, 7), ((0, 0), (0, 0), (1, 1), (1, 1))
    )
    suites.write(
        args.output / "sun-samples.png", np.kron(np.block([list(row) for row in 0.5 + 2 * samples]), np.ones((5, 5)))
    )

    steps = restore(solver.epll, case, local)
    figure, (energy, quality, early) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    energy.plot(range(1, 9), [objective(solver, local, case, step) for step in steps], "o-")
    energy.set(xlabel="iteration", ylabel="Eq. 3, a pixel")
    quality.plot(range(1, 9), [score(step, case)[0] for step in steps], "o-")
    quality.set(xlabel="iteration", ylabel="PSNR, dB")
    counts, table = (1, 3, 10), suites.Table(args.output / "sun-early-stopping.md", "EM iterations", "PSNR / SSIM")
    stopped = [
        score(restore(solver.epll, case, local_priors(paper(args, em_iterations=n), rough, case.examples)[0])[-1], case)
        for n in counts
    ]
    for count, row in zip(counts, stopped, strict=True):
        table.add(count, cell([row]))
    early.plot(counts, [row[0] for row in stopped], "o-")
    early.set(xlabel="EM iterations", ylabel="PSNR, dB")
    figure.savefig(args.output / "sun-convergence.png")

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
    table = suites.Table(args.output / "sun-psfs.md", "PSNR / SSIM", "epll", "local-epll")
    estimated = [case._replace(psf=jd.estimate_psf(case.blurry)) for case in scenes(args)]
    varying = [
        rotational_shake(case.sharp, seed)._replace(examples=case.examples) for seed, case in enumerate(scenes(args))
    ]
    for name, cases in {"estimated PSF": estimated, "varying PSF": varying}.items():
        solves = suites.method("epll"), suites.method("local-epll", examples=True)
        table.add(
            name,
            *(cell([score(suites.registered(solve(case), case.sharp), case) for case in cases]) for solve in solves),
        )


def main() -> None:
    parser = suites.parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every n-th scene")
    parser.add_argument("--side", type=int, default=384, help="of the photos")
    parser.add_argument("--stride", type=int, default=1, help="of the patches in the solver")
    parser.add_argument("--spacing", type=int, default=2, help="of the local priors' training patches")
    parser.add_argument("--em-iterations", type=int, default=10)
    parser.add_argument("--patches", type=int, default=2_000_000, help="for each global prior")
    suites.run_parts(parser, figure5, table1, pictures, psfs)


if __name__ == "__main__":
    main()
