"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

SETTINGS: dict[str, Any] = {"rich_markup_mode": None, "add_completion": False, "pretty_exceptions_enable": False}
PSF_HELP = "A file, or gaussian:SIGMA, moffat:FWHM[,BETA], disc:RADIUS or motion:LENGTH,DEGREES."
Output = Annotated[Path, Option("--output", "-o", help="The file to write.")]
Force = Annotated[bool, Option("--force", help="Replace an output that exists.")]
Examples = Annotated[
    list[Path] | None, Option("--example", help="A sharp picture of the scene, or a folder. Repeatable.")
]
Pictures = Annotated[list[Path], Argument(help="Sharp pictures, or folders of them.")]
Seed = Annotated[int, Option(min=0, help="Fixes the random choices.")]
Start = Annotated[str | None, Option("--from", help="Go on from a model file, or from 'shipped'.")]
Depth = Annotated[
    Literal["8", "16", "float"] | None, Option(help="Bits a channel. Default: the input's, or float for a microscope.")
]
Light = Annotated[
    Literal["stored", "linear"] | None,
    Option(help="Work on a photo's stored values, or undo its tone curve. Default: whichever fits the picture."),
]
Kind = Annotated[
    Literal["motion", "focus"] | None, Option(help="The blur to look for. The photo is then never dismissed as sharp.")
]

OPTICAL_HELP = "widefield or confocal, from the file's optics; stars or beads, from the picture's own points."
Axes = Annotated[str | None, Option(help="The file's axes, whatever it says: ZYX, TCZYX, or with lengths, T20ZC2YX.")]
Voxel = Annotated[str | None, Option(metavar="Z,Y,X", help="The voxel's size in µm, or Y,X. Default: the file's.")]
NA = Annotated[float | None, Option("--na", help="The objective's numerical aperture. Default: the file's.")]
Wavelength = Annotated[
    str | None, Option(metavar="NM,...", help="Each channel's emission; 0 leaves a channel alone. Default: the file's.")
]
Excitation = Annotated[str | None, Option(metavar="NM,...", help="For confocal: each channel's laser.")]
Pinhole = Annotated[str | None, Option(metavar="AU,...", help="For confocal: its diameter in Airy units.")]
ImmersionIndex = Annotated[str | None, Option(help="A refractive index, or oil, glycerol, silicone, water or air.")]
SampleIndex = Annotated[str | None, Option(help="The mounting medium's, likewise. Default: the immersion's.")]
SampleDepth = Annotated[float | None, Option(min=0, help="With --sample-index: µm from the coverslip to the specimen.")]
