"""The commands and their options."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import _signals
from ._errors import explain
from ._patterns import expanded
from ._terminal import say

_SETTINGS = {"rich_markup_mode": None, "add_completion": False, "pretty_exceptions_enable": False}
app = typer.Typer(
    help="Remove blur from pictures.", context_settings={"help_option_names": ["-h", "--help"]}, **_SETTINGS
)
train = typer.Typer(help="Train a prior or a network on your own sharp pictures.", **_SETTINGS)
app.add_typer(train, name="train")

_PSF_HELP = "A file, or gaussian:SIGMA, disc:RADIUS or motion:LENGTH,DEGREES."
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace an output that exists.")]
Examples = Annotated[
    list[Path] | None, Option("--example", help="A sharp picture of the scene, or a folder. Repeatable.")
]
Pictures = Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")]
Seed = Annotated[int, Option(min=0, help="Fixes the random choices.")]
Start = Annotated[str | None, Option("--from", help="Go on from a model file, or from 'shipped'.")]
Depth = Annotated[Literal["8", "16", "float"] | None, Option(help="Bits a channel. Default: the input's.")]
Light = Annotated[
    Literal["stored", "linear"] | None,
    Option(help="Work on a photo's stored values, or undo its tone curve. Default: whichever fits the picture."),
]
Kind = Annotated[
    Literal["motion", "focus"] | None, Option(help="The blur to look for. The photo is then never dismissed as sharp.")
]


@app.command()
def deblur(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="A file for one picture, or a folder/.")],
    psf: Annotated[str | None, Option(help=f"{_PSF_HELP} Default: estimated.")] = None,
    kind: Kind = None,
    region: Annotated[
        str | None,
        Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Estimate the blur in these pixels, and change only them."),
    ] = None,
    strength: Annotated[float, Option(min=0, max=2, help="0 leaves the input as it is, and 2 is crisper.")] = 1,
    example: Examples = None,
    method: Annotated[
        str | None,
        Option(help="unrolled (default), local-epll, epll, epll-fast, gradnet, tv, hyper-laplacian, wiener."),
    ] = None,
    model: Annotated[Path | None, Option(help="A file from `jaxdeblur train`, in place of --method.")] = None,
    passes: Annotated[int, Option(min=1, max=4, help="Average this many mirrored runs of unrolled.")] = 1,
    noise: Annotated[
        float | None, Option(min=0, help="Its deviation, in the file's units. Default: estimated.")
    ] = None,
    gain: Annotated[float | None, Option(min=0, help="How much one photon raises a pixel. Default: estimated.")] = None,
    offset: Annotated[float | None, Option(help="With --gain: a pixel's value without light. Default: 0.")] = None,
    read_noise: Annotated[float | None, Option(min=0, help="With --gain: that pixel's deviation. Default: 0.")] = None,
    psf_error: Annotated[
        float | None, Option(min=0, max=1, help="How far the PSF may be off; 0 if exact. Default: judged.")
    ] = None,
    saturation: Annotated[float | None, Option(help="The clipping level, in the file's units; inf for none.")] = None,
    mask: Annotated[Path | None, Option(help="A picture that is black where pixels are to be ignored.")] = None,
    channels: Annotated[
        Literal["colour", "independent"] | None, Option(help="Restore channels jointly or alone.")
    ] = None,
    find_foreign: Annotated[bool, Option(help="Look for hot pixels, bars, captions and the like.")] = True,
    light: Light = None,
    response: Annotated[
        str | None, Option(help="The tone curve, whatever the file says: linear, srgb or a gamma.")
    ] = None,
    depth: Depth = None,
    suffix: Annotated[
        str | None, Option(help="The format for a folder's outputs, such as .tif. Default: each input's.")
    ] = None,
    force: Force = False,
    skip_existing: Annotated[bool, Option("--skip-existing", help="Leave out pictures whose output exists.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON report on standard output.")] = False,
    coordinator: Annotated[str | None, Option(help="HOST:PORT of process 0, to share a batch among hosts.")] = None,
    processes: Annotated[int | None, Option(min=1, help="How many processes share the batch.")] = None,
    process: Annotated[int | None, Option(min=0, help="This process's number, from 0.")] = None,
) -> None:
    """Restore pictures."""
    with _signals.deferred():
        from . import _batch, _plan, _restoring, _runtime

        share = _runtime.Share.read(coordinator, processes, process)
        plan = _plan.make_plan(
            expanded(inputs), output, suffix=suffix, force=force, skip_existing=skip_existing, share=share
        )

        def set_up() -> _restoring.Settings:
            _runtime.start(share)
            plain = {"saturation": saturation, "channels": channels, "light": light, "depth": depth}
            plain |= {
                "kind": kind,
                "region": _restoring.parse_region(region),
                "strength": strength,
                "psf_error": psf_error,
                "find_foreign": find_foreign,
                "response": _restoring.parse_response(response),
            }
            plain["noise"] = _restoring.parse_noise(noise, gain, offset, read_noise)
            return _restoring.Settings.read(psf, expanded(example), method, model, passes, mask, **plain)

        if not _batch.run(plan, set_up, json=json):
            raise typer.Exit(1)


@app.command()
def demo(output: Annotated[Path, Option("--output", "-o", help="The folder for the pictures.")] = Path("demo")) -> None:
    """Blur a photo, restore it with and without a second view, and write them side by side."""
    from . import _demo, _runtime

    _runtime.start()
    _demo.run(output)


@app.command()
def psf(
    picture: Annotated[Path, Argument(help="A blurred photo, or with --measured one bead or star.")],
    output: Annotated[Path, Option("--output", "-o", help="Numbers (.npy, .csv, .txt, .fits, .tif) or a .png.")],
    size: Annotated[int | None, Option(min=3, help="The PSF's width. Default: found.")] = None,
    example: Examples = None,
    grid: Annotated[str | None, Option(help="ROWSxCOLUMNS of PSFs, for blur that varies. Needs a .npy output.")] = None,
    measured: Annotated[bool, Option("--measured", help="The picture shows the PSF itself.")] = False,
    oversample: Annotated[int, Option(min=1, help="With --measured: how many times finer it was sampled.")] = 1,
    light: Light = None,
    kind: Kind = None,
    force: Force = False,
) -> None:
    """Estimate a photo's PSF, or make one from a bead or star."""
    from . import _runtime, _tools

    _runtime.start()
    _tools.write_psf(picture, output, size, expanded(example), grid, measured, oversample, light, kind, force)


@app.command()
def blur(
    picture: Annotated[Path, Argument(help="A sharp picture.")],
    output: Output,
    psf: Annotated[str, Option(help=_PSF_HELP)],
    noise: Annotated[
        float, Option(min=0, help="The deviation of Gaussian noise, as a share of white: 0.01 is 1%.")
    ] = 0,
    seed: Seed = 0,
    depth: Depth = None,
    force: Force = False,
) -> None:
    """Blur a picture and add noise. The result is smaller by the PSF's size less one."""
    from . import _runtime, _tools

    _runtime.start()
    _tools.write_blurred(picture, output, psf, noise, seed, depth, force)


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


def main() -> None:
    """Run the command line. Any failure ends in one line and a non-zero status."""
    _signals.install()
    # Importing and tracing make many objects and little garbage; frequent collections would only slow the start.
    gc.set_threshold(50_000)
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="jaxdeblur", standalone_mode=False))
    except typer.TyperException as error:
        say(f"jaxdeblur: {error.format_message()}")
        sys.exit(2)
    except Exception as error:
        # A library may turn the interruption into an error of its own.
        if not _signals.received():
            say(f"jaxdeblur: {explain(error)}")
        sys.exit(1)
    finally:
        _signals.exit_if_received()
