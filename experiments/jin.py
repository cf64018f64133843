"""Jin's Tables 6–9 on the data at hand, beside the published figures, and plots of what GradNet learned.

Protocol: valid blur, seeded noise, the photo rounded and clipped to 8 bits, and the result clipped. Table 8's 80
pictures are stood in for by Kodak's in grey, and Table 9's 50 by ten from Berkeley.

tables    Tables 6–9, with a plot each
filters   GradNet's filters and influence functions
noise     its noise estimate at each stage
figure7   the difference pictures of Figure 7
training  a greedily trained GradNet, given as --greedy, against the jointly trained one
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import equinox as eqx
import harness
import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
import scipy.ndimage
import suites

import jaxdeblur as jd

LEVELS = (2.55, 5.1, 7.65, 10.2)
PUBLISHED = {
    6: {
        "TV+NA": [30.82, 29.09, 27.49],
        "EPLL+NE": [27.35, 24.10, 21.68],
        "EPLL+NA": [31.36, 28.78, 26.25],
        "GradNet 7S": [31.10, 29.12, 26.88],
    },
    7: {
        "TV, known": [30.87, 28.43, 27.59, 26.51],
        "TV+NA": [31.05, 29.14, 28.03, 27.16],
        "EPLL, known": [32.03, 29.79, 28.31, 27.20],
        "EPLL+NE": [31.86, 29.77, 28.28, 27.16],
        "EPLL+NA": [32.16, 30.25, 28.96, 27.85],
        "GradNet 1S": [25.09, 24.70, 24.26, 23.83],
        "GradNet 4S": [30.29, 28.30, 27.36, 26.75],
        "GradNet 7S": [31.43, 28.88, 27.55, 26.96],
    },
    8: {
        "TV+NA": [30.07, 28.59, 27.60, 26.89],
        "EPLL, known": [32.05, 29.60, 28.25, 27.34],
        "EPLL+NE": [32.02, 29.60, 28.25, 27.34],
        "EPLL+NA": [32.18, 30.08, 28.77, 27.81],
        "GradNet 1S": [27.00, 26.46, 25.99, 25.60],
        "GradNet 4S": [30.43, 28.17, 27.20, 26.68],
        "GradNet 7S": [31.75, 29.31, 28.04, 27.54],
    },
    9: {
        "TV+NA": [24.61, 23.65, 22.90, 22.34],
        "EPLL, known": [25.38, 23.53, 22.55, 21.91],
        "EPLL+NE": [25.36, 23.53, 22.55, 21.90],
        "EPLL+NA": [25.57, 23.90, 22.91, 22.27],
        "GradNet 1S": [21.92, 21.70, 21.46, 21.23],
        "GradNet 4S": [24.67, 23.56, 22.87, 22.39],
        "GradNet 7S": [25.57, 24.23, 23.46, 22.94],
    },
}


def solvers() -> dict[str, jd.AbstractSolver]:
    """The rows of the tables. EPLL has Zoran and Weiss's β = 50·[1, 2, …, 64], and patches at a stride of 4."""
    adaptive, network = jd.EPLL.noise_adaptive(), jd.GradNet.noise_adaptive()
    epll, parameters = jd.EPLL(schedule=adaptive.schedule, taper=0.0), network.parameters
    return {
        "TV, known": jd.Majorisation(),
        "TV+NA": jd.Majorisation.noise_adaptive_tv(),
        "EPLL, known": epll,
        "EPLL+NE": epll,
        "EPLL+NA": adaptive,
    } | {f"GradNet {count}S": jd.GradNet(parameters.first(count), noise_rule=network.noise_rule) for count in (1, 4, 7)}


def cases(data: Path, table: int, level: float) -> Iterator[suites.Case]:
    for seed, case in enumerate(suites.suite(data, {8: "colour", 9: "large"}.get(table, "levin"), 0)):
        clean, sharp = suites.grey(case.blurry), suites.grey(case.sharp)
        noise = level * np.random.default_rng(seed).standard_normal(clean.shape)
        noise = scipy.ndimage.uniform_filter(noise, 3) if table == 6 else noise
        yield case._replace(blurry=np.float32(np.clip(np.round(255 * clean + noise), 0, 255) / 255), sharp=sharp)


def tabulate(data: Path, output: Path, number: int, every: int) -> None:
    levels = LEVELS[1:] if number == 6 else LEVELS
    columns = [f"σ = {level}: whole / inner / SSIM (published)" for level in levels]
    table = harness.Table(output / f"jin-table-{number}.md", f"Table {number}", *columns)
    sets = [list(cases(data, number, level))[::every] for level in levels]
    figure, axis = plt.subplots()
    for name, solver in solvers().items():
        if number == 6 and name not in PUBLISHED[6]:
            continue
        published = PUBLISHED[number].get(name, [np.nan] * 4)[-len(levels) :]
        methods = [suites.method(solver, noise=level / 255 if "known" in name else None) for level in levels]
        means = np.array([rows.mean(0) for rows in map(suites.scores, methods, sets, strict=True)])
        cells = [
            f"{m[0]:.2f} / {m[1]:.2f} / {m[2]:.3f} ({p:.2f})".replace("nan", "–")
            for m, p in zip(means, published, strict=True)
        ]
        table.add(name, *cells)
        (line,) = axis.plot(levels, means[:, 0], "o-", label=name)
        axis.plot(levels, published, ":", color=line.get_color())
    axis.set(title=f"Table {number}: ours (solid) and published (dotted)", xlabel="noise, of 255", ylabel="PSNR, dB")
    axis.legend()
    figure.savefig(output / f"jin-table-{number}.png")


def tables(args: argparse.Namespace) -> None:
    for number in args.tables:
        tabulate(args.data, args.output, number, args.every)


def filters(args: argparse.Namespace) -> None:
    parameters = jax.tree.map(jnp.asarray, jd.GradNet().parameters)
    figure, axes = plt.subplots(7, 2, figsize=(13, 12), width_ratios=[2, 1], layout="constrained")
    responses = jnp.linspace(-150, 150, 301)
    for stage, (left, right) in enumerate(axes):
        prior = jax.tree.map(lambda leaf, stage=stage: leaf[stage], parameters.stages.prior)
        tiles = np.pad(prior.filters, ((0, 0), (0, 1), (0, 1)), constant_values=np.nan)
        left.imshow(np.block([list(tiles[:12]), list(tiles[12:])]), cmap="gray")
        left.set(xticks=[], yticks=[], ylabel=f"stage {stage + 1}")
        influence = prior.influence(jnp.exp(parameters.log_sigma), table=False)
        right.plot(responses, influence(jnp.tile(responses, (24, 1))).T, lw=0.6)
    figure.suptitle("GradNet's filters and influence functions")
    figure.savefig(args.output / "jin-filters.png")


def noise(args: argparse.Namespace) -> None:
    figure, axis = plt.subplots()
    trajectory = eqx.filter_jit(lambda network, image, psf: network.trajectory(jd.Observation(image, psf)).variances)
    for level in LEVELS:
        case = next(cases(args.data, 8, level))
        (line,) = axis.plot(range(1, 8), 255 * np.sqrt(trajectory(jd.GradNet(), case.blurry, case.psf)), "o-")
        axis.axhline(level, ls=":", color=line.get_color())
    axis.set(title="GradNet's noise estimate, and the truth (dotted)", xlabel="stage", ylabel="noise, of 255")
    figure.savefig(args.output / "jin-noise.png")


def figure7(args: argparse.Namespace) -> None:
    case, names = next(cases(args.data, 8, LEVELS[0])), ("TV+NA", "EPLL+NA", "GradNet 7S")
    figure, axes = plt.subplots(2, 3, figsize=(12, 8), layout="constrained", subplot_kw={"xticks": [], "yticks": []})
    for name, (top, bottom) in zip(names, axes.T, strict=True):
        restored = suites.method(solvers()[name])(case)
        top.imshow(restored, cmap="gray", vmin=0, vmax=1)
        top.set_title(f"{name}: {suites.psnr(restored, case.sharp):.2f} dB")
        bottom.imshow(restored - case.sharp, cmap="gray", vmin=-0.15, vmax=0.15)
    figure.savefig(args.output / "jin-figure-7.png")


def training(args: argparse.Namespace) -> None:
    table = harness.Table(args.output / "jin-training.md", "levin, 1%: whole / inner", "1S", "4S", "7S")
    networks = {"greedy": jd.load(args.greedy)} if args.greedy else {}
    levin = list(suites.suite(args.data, "levin"))[:: args.every]
    for name, network in (networks | {"joint": jd.GradNet().parameters}).items():
        means = [suites.scores(suites.method(jd.GradNet(network.first(n))), levin).mean(0) for n in (1, 4, 7)]
        table.add(name, *(f"{whole:.2f} / {inner:.2f}" for whole, inner, _ in means))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--every", type=int, default=1, help="use every n-th case")
    parser.add_argument("--tables", type=int, nargs="+", default=list(PUBLISHED))
    parser.add_argument("--greedy", type=Path, help="a GradNet trained with --steps 0")
    harness.run_parts(parser, tables, filters, noise, figure7, training)


if __name__ == "__main__":
    main()
