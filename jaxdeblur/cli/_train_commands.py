"""The `train` commands and their options."""

from typing import Annotated

import typer
from typer import Option

from ._flags import SETTINGS, Force, Output, Pictures, Seed, Start
from ._patterns import expanded

train = typer.Typer(help="Train a prior or a network on your own sharp pictures.", **SETTINGS)


@train.command()
def gmm(
    pictures: Pictures,
    output: Output,
    width: Annotated[int, Option(help="Of a patch.")] = 8,
    layers: Annotated[int, Option(help="Of a patch-pyramid.")] = 1,
    components: Annotated[int, Option(min=1)] = 100,
    patches: Annotated[int, Option(min=100)] = 2_000_000,
    steps: Annotated[int, Option(min=1, help="Of mini-batch EM.")] = 60,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """A Gaussian mixture of patch-pyramids, for epll."""
    from . import _training

    with _training.session(expanded(pictures), output, force) as run:
        run.gmm(width, layers, components, patches, steps, seed)


@train.command()
def gradnet(
    pictures: Pictures,
    output: Output,
    greedy_steps: Annotated[int, Option(min=0, help="For each stage alone.")] = 300,
    steps: Annotated[int, Option(min=0, help="For all stages jointly.")] = 4000,
    stages: Annotated[int, Option(min=1)] = 7,
    start: Start = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Jin's GradNet. Repeat the command to resume a run that was stopped."""
    from . import _training

    with _training.session(expanded(pictures), output, force) as run:
        run.gradnet(greedy_steps, steps, stages, start, seed)


@train.command()
def unrolled(
    pictures: Pictures,
    output: Output,
    steps: Annotated[int, Option(min=1)] = 5000,
    start: Start = None,
    add_blocks: Annotated[int, Option(min=0, help="Deepen each stage by this many blocks before training.")] = 0,
    rate: Annotated[
        float | None, Option(min=0, help="The peak learning rate. Default: 0.006, or 0.0003 with --from.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """The default method's network. Repeat the command to resume a run that was stopped."""
    from . import _training

    with _training.session(expanded(pictures), output, force) as run:
        run.unrolled(steps, start, add_blocks, rate, seed)


@train.command()
def direct(
    pictures: Pictures,
    output: Output,
    steps: Annotated[int, Option(min=1)] = 5000,
    start: Start = None,
    rate: Annotated[
        float | None, Option(min=0, help="The peak learning rate. Default: 0.004, or 0.001 with --from.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """The network that judges and finishes photos. Repeat the command to resume a run that was stopped."""
    from . import _training

    with _training.session(expanded(pictures), output, force) as run:
        run.direct(steps, start, rate, seed)


@train.command()
def volume(
    output: Output,
    steps: Annotated[int, Option(min=1)] = 5000,
    start: Start = None,
    rate: Annotated[
        float | None, Option(min=0, help="The peak learning rate. Default: 0.008, or 0.002 with --from.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """The default method's network for stacks, on generated specimens. Repeat the command to resume a stopped run."""
    from . import _training

    with _training.session([], output, force) as run:
        run.volume(steps, start, rate, seed)
