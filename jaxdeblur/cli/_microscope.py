"""What the options say of the microscope, laid over what a file says."""

import dataclasses
import math

from .. import files

_LONGEST = 20
"""No light has a wavelength of fewer nanometres than this, or of more micrometres, so either unit can be given."""

PerChannel = tuple[float | None, ...]
"""One value for all channels or one for each, where None keeps the file's."""


@dataclasses.dataclass(frozen=True)
class Microscope:
    """Lengths are in micrometres."""

    voxel: files.Voxel = dataclasses.field(default_factory=files.Voxel)
    na: float | None = None
    wavelength: PerChannel = ()
    excitation: PerChannel = ()
    pinhole: PerChannel = ()
    immersion_index: float | None = None
    sample_index: float | None = None
    sample_depth: float | None = None
    psf_voxel: files.Voxel = dataclasses.field(default_factory=files.Voxel)

    @staticmethod
    def read(
        voxel: str | None,
        na: float | None,
        wavelength: str | None,
        excitation: str | None,
        pinhole: str | None,
        immersion_index: str | None,
        sample_index: str | None,
        sample_depth: float | None,
        psf_voxel: str | None = None,
    ) -> "Microscope":
        if na is not None and not 0 < na < 2:
            raise ValueError(f"--na {na:g}: a numerical aperture lies between 0 and 2")
        return Microscope(
            _voxel("--voxel", voxel),
            na,
            _wavelengths("--wavelength", wavelength),
            _wavelengths("--excitation", excitation),
            _numbers("--pinhole", pinhole, "Airy units, such as 1 or 1,1.2"),
            _index("--immersion-index", immersion_index),
            _index("--sample-index", sample_index),
            sample_depth,
            _voxel("--psf-voxel", psf_voxel),
        )

    def given(self, *names: str) -> str | None:
        """The first of these options that was given, as a flag."""
        unset = Microscope()
        return next((f"--{n.replace('_', '-')}" for n in names if getattr(self, n) != getattr(unset, n)), None)

    def over(self, optics: files.Optics, count: int) -> files.Optics:
        """A file's optics for `count` channels, with the options in place of what they override."""
        lists = {"emission": self.wavelength, "excitation": self.excitation, "pinhole": self.pinhole}
        for flag, values in zip(("--wavelength", "--excitation", "--pinhole"), lists.values(), strict=True):
            if len(values) not in (0, 1, count):
                raise ValueError(f"{flag} has {len(values)} values for {count} channel{'s' * (count > 1)}")
        channels = optics.channels
        if any(lists.values()):
            chosen = [{name: each[n % len(each)] for name, each in lists.items() if each} for n in range(count)]
            channels = tuple(optics.channel(n)._replace(**_stated(each)) for n, each in enumerate(chosen))
        changes = {"na": self.na, "immersion_index": self.immersion_index, "sample_index": self.sample_index}
        return optics._replace(voxel=overlaid(self.voxel, optics.voxel), channels=channels, **_stated(changes))


def overlaid(voxel: files.Voxel, under: files.Voxel) -> files.Voxel:
    return files.Voxel(*(own or other for own, other in zip(voxel, under, strict=True)))


def _stated(values: dict[str, float | None]) -> dict:
    return {name: value for name, value in values.items() if value is not None}


def _numbers(flag: str, text: str | None, wanted: str) -> PerChannel:
    try:
        numbers = tuple(float(part) if part.strip() else None for part in text.split(",")) if text else ()
    except ValueError:
        numbers = (math.nan,)
    # Only a wavelength has a meaning for 0.
    if not all(n is None or 0 < n < math.inf or (n == 0 and flag == "--wavelength") for n in numbers):
        raise ValueError(f"{flag} {text}: write {wanted}")
    return numbers


def _wavelengths(flag: str, text: str | None) -> PerChannel:
    numbers = _numbers(flag, text, "nanometres for all channels or for each, such as 520 or 461,520")
    return tuple(number / 1000 if number and number > _LONGEST else number for number in numbers)


def _voxel(flag: str, text: str | None) -> files.Voxel:
    wanted = "Z,Y,X or Y,X in micrometres, such as 0.3,0.13,0.13"
    numbers = _numbers(flag, text, wanted)
    if len(numbers) not in (0, 2, 3):
        raise ValueError(f"{flag} {text}: write {wanted}")
    return files.Voxel(*(None,) * (3 - len(numbers)), *numbers)


def _index(flag: str, text: str | None) -> float | None:
    if text is None or text.lower() in files.MEDIA:
        return files.MEDIA.get((text or "").lower())
    wanted = f"a refractive index from 1 to 2, or one of {', '.join(files.MEDIA)}"
    index, *more = _numbers(flag, text, wanted) or (None,)
    if more or not 1 <= (index or 0) <= 2:
        raise ValueError(f"{flag} {text}: write {wanted}")
    return index
