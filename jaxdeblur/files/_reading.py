"""Reading any picture, with one kind of error."""

import dataclasses
import warnings
from pathlib import Path

from ._formats import format_of
from ._picture import Picture, Source

# Pillow warns of tags that it cannot parse, which are only copied here, and of sizes that `check_size` judges.
warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin|Image)$", category=UserWarning)


def read_picture(path: Path) -> Picture:
    try:
        with path.open("rb") as file:
            if not (start := file.read(64)):
                raise ValueError("the file is empty")
            file.seek(0)
            kind = format_of(path, start)
            picture = kind.read(file)
    except MemoryError:
        raise
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    except NotImplementedError as error:
        raise ValueError(f"{path}: it is coded in a way that cannot be read ({error})") from error
    # Each decoder has errors of its own for bad data, from SyntaxError to KeyError.
    except Exception as error:
        raise ValueError(f"{path}: it is truncated or damaged ({error})") from error
    return dataclasses.replace(picture, source=Source(path, kind.name))
