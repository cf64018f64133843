"""Reading any picture, with one kind of error."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path

from ._formats import ZARR, format_of
from ._pages import Lazy, each_kind
from ._picture import Page, Picture, Source
from ._zarr_reading import is_store

# Pillow warns of tags that it cannot parse, which are only copied here, and of sizes that `check_size` judges.
warnings.filterwarnings("ignore", module=r"PIL\.(TiffImagePlugin|JpegImagePlugin|Image)$", category=UserWarning)


def read_picture(path: Path) -> Picture:
    with _named_faults(path):
        if is_store(path):
            kind, picture = ZARR, ZARR.read(path)
        else:
            with path.open("rb") as file:
                if not (start := file.read(64)):
                    raise ValueError("the file is empty")
                file.seek(0)
                kind = format_of(path, start)
                picture = kind.read(file)
        pages = picture.pages
        # A coding that cannot be read is found now, before any work.
        each_kind(pages)

    def page(number: int) -> Page:
        with _named_faults(path):
            return pages[number]

    checked = Lazy(page, pages.kinds) if isinstance(pages, Lazy) else pages
    return dataclasses.replace(picture, pages=checked, source=Source(path, kind.name))


@contextlib.contextmanager
def _named_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (OSError, ValueError) as error:
        raise ValueError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    except NotImplementedError as error:
        raise ValueError(f"{path}: it is coded in a way that cannot be read ({error})") from error
    # Each decoder has errors of its own for bad data, from SyntaxError to KeyError.
    except Exception as error:
        raise ValueError(f"{path}: it is truncated or damaged ({error})") from error
