"""The commands and their options."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from . import _flags as flags
from . import _signals
from ._errors import explain
from ._patterns import expanded
from ._terminal import say
from ._train_commands import train

app = typer.Typer(
    help="Remove blur from pictures.", context_settings={"help_option_names": ["-h", "--help"]}, **flags.SETTINGS
)
app.add_typer(train, name="train")


@app.command()
def deblur(
    inputs: Annotated[list[Path], Argument(help="Pictures, or folders of them.")],
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="A file for one picture, or a folder/.")],
    psf: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help=f"{flags.PSF_HELP} Or {flags.OPTICAL_HELP} Give one, or one for each channel. Default: estimated.",
        ),
    ] = None,
    kind: flags.Kind = None,
    region: Annotated[
        str | None,
        Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="Estimate the blur in these pixels, and change only them."),
    ] = None,
    strength: Annotated[float, Option(min=0, max=2, help="0 leaves the input as it is, and 2 is crisper.")] = 1,
    burst: Annotated[
        bool, Option("--burst", help="The inputs are frames of one scene: make one picture. --psf is then for each.")
    ] = False,
    example: flags.Examples = None,
    method: Annotated[
        str | None,
        Option(
            help="unrolled (default), local-epll, epll, epll-fast, gradnet, tv, hyper-laplacian, wiener, "
            "richardson-lucy; as in Jin et al., tv-na, epll-na, gradnet-na."
        ),
    ] = None,
    model: Annotated[Path | None, Option(help="A file from `jaxdeblur train`, in place of --method.")] = None,
    passes: Annotated[int, Option(min=1, max=4, help="Average this many mirrored runs of unrolled.")] = 1,
    iterations: Annotated[int | None, Option(min=1, help="For richardson-lucy. Default: it stops by itself.")] = None,
    stages: Annotated[int | None, Option(min=1, help="For a quick look at a stack, stop after so many of 7.")] = None,
    axes: flags.Axes = None,
    voxel: flags.Voxel = None,
    na: flags.NA = None,
    wavelength: flags.Wavelength = None,
    excitation: flags.Excitation = None,
    pinhole: flags.Pinhole = None,
    immersion_index: flags.ImmersionIndex = None,
    sample_index: flags.SampleIndex = None,
    sample_depth: flags.SampleDepth = None,
    psf_voxel: Annotated[
        str | None, Option(metavar="Z,Y,X", help="The voxel of a PSF file, which is resampled. Default: that file's.")
    ] = None,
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
    light: flags.Light = None,
    response: Annotated[
        str | None, Option(help="The tone curve, whatever the file says: linear, srgb or a gamma.")
    ] = None,
    depth: flags.Depth = None,
    suffix: Annotated[
        str | None, Option(help="The format for a folder's outputs, such as .tif. Default: each input's.")
    ] = None,
    force: flags.Force = False,
    skip_existing: Annotated[bool, Option("--skip-existing", help="Leave out pictures whose output exists.")] = False,
    json: Annotated[bool, Option("--json", help="Print a JSON report on standard output.")] = False,
    report: Annotated[
        Path | None, Option(metavar="FILE.html", help="Write a page that shows each picture before and after.")
    ] = None,
    coordinator: Annotated[str | None, Option(help="HOST:PORT of process 0, to share a batch among hosts.")] = None,
    processes: Annotated[int | None, Option(min=1, help="How many processes share the batch.")] = None,
    process: Annotated[int | None, Option(min=0, help="This process's number, from 0.")] = None,
) -> None:
    """Restore pictures."""
    alone = {"example": example, "kind": kind, "region": region, "mask": mask, "axes": axes, "channels": channels}
    alone |= {"saturation": saturation, "psf-error": psf_error, "strength": None if strength == 1 else strength}
    if burst and (given := [name for name, value in alone.items() if value is not None]):
        raise ValueError(f"--{given[0]} does not go with --burst")
    with _signals.deferred():
        from . import _batch, _options, _plan, _restoring, _runtime
        from ._microscope import Microscope

        share = _runtime.Share.read(coordinator, processes, process)
        plan = _plan.make_plan(
            expanded(inputs), output, suffix=suffix, force=force, skip_existing=skip_existing, share=share, burst=burst
        )

        if report is not None:
            report = _options.checked_report(report, plan.folder, share, force=force, resume=skip_existing)

        def set_up() -> _restoring.Settings:
            _runtime.start(share)
            plain = {"saturation": saturation, "channels": channels, "light": light, "depth": depth}
            plain |= {
                "kind": kind,
                "region": _options.parse_region(region),
                "strength": strength,
                "psf_error": psf_error,
                "find_foreign": find_foreign,
                "response": _options.parse_response(response),
                "axes": axes,
                "microscope": Microscope.read(
                    voxel, na, wavelength, excitation, pinhole, immersion_index, sample_index, sample_depth, psf_voxel
                ),
            }
            plain["noise"] = _options.parse_noise(noise, gain, offset, read_noise)
            return _restoring.Settings.read(
                psf or [], expanded(example), method, model, passes, iterations, stages, mask, **plain
            )

        if not _batch.run(plan, set_up, json=json, page=report):
            raise typer.Exit(1)


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", help="The folder for the pictures.")] = Path("demo"),
    stack: Annotated[bool, Option("--stack", help="Show a microscope's stack, from above and from the side.")] = False,
) -> None:
    """Blur a photo, restore it with and without a second view, and write them side by side."""
    from . import _demo, _demo_stack, _runtime

    _runtime.start()
    (_demo_stack if stack else _demo).run(output)


@app.command()
def psf(
    output: Annotated[Path, Option("--output", "-o", help="Numbers (.npy, .csv, .txt, .fits, .tif) or a .png.")],
    picture: Annotated[
        Path | None, Argument(help="A blurred photo; a stack; or with --measured, one bead or star.")
    ] = None,
    psf: Annotated[str | None, Option(help=f"{flags.OPTICAL_HELP} Or a shape or file. Default: estimated.")] = None,
    size: Annotated[int | None, Option(min=3, help="The PSF's width. Default: found.")] = None,
    example: flags.Examples = None,
    grid: Annotated[str | None, Option(help="ROWSxCOLUMNS of PSFs, for blur that varies. Needs a .npy output.")] = None,
    measured: Annotated[bool, Option("--measured", help="The picture shows the PSF itself.")] = False,
    oversample: Annotated[int, Option(min=1, help="With --measured: how many times finer it was sampled.")] = 1,
    light: flags.Light = None,
    kind: flags.Kind = None,
    axes: flags.Axes = None,
    voxel: flags.Voxel = None,
    na: flags.NA = None,
    wavelength: flags.Wavelength = None,
    excitation: flags.Excitation = None,
    pinhole: flags.Pinhole = None,
    immersion_index: flags.ImmersionIndex = None,
    sample_index: flags.SampleIndex = None,
    sample_depth: flags.SampleDepth = None,
    force: flags.Force = False,
) -> None:
    """Estimate a photo's PSF, or make one from beads, stars or a microscope's optics."""
    from . import _psf_command, _runtime, _tools
    from ._microscope import Microscope

    _runtime.start()
    microscope = Microscope.read(
        voxel, na, wavelength, excitation, pinhole, immersion_index, sample_index, sample_depth
    )
    if psf is not None:
        if example or grid or measured or kind or oversample > 1:
            raise ValueError("--example, --grid, --measured, --oversample and --kind do not go with --psf")
        return _psf_command.write_named(picture, output, psf, microscope, axes, size, light, force)
    if picture is None:
        raise typer.BadParameter("give a picture, or --psf widefield or confocal with the optics")
    if axes or microscope != Microscope():
        raise ValueError("--axes and the microscope's options go with --psf widefield, confocal or beads")
    _tools.write_psf(picture, output, size, expanded(example), grid, measured, oversample, light, kind, force)


@app.command()
def blur(
    picture: Annotated[Path, Argument(help="A sharp picture.")],
    output: flags.Output,
    psf: Annotated[str, Option(help=flags.PSF_HELP)],
    noise: Annotated[
        float, Option(min=0, help="The deviation of Gaussian noise, as a share of white: 0.01 is 1%.")
    ] = 0,
    seed: flags.Seed = 0,
    depth: flags.Depth = None,
    force: flags.Force = False,
) -> None:
    """Blur a picture and add noise. The result is smaller by the PSF's size less one."""
    from . import _runtime, _tools

    _runtime.start()
    _tools.write_blurred(picture, output, psf, noise, seed, depth, force)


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
