"""The model file format, and writing any file so that it is whole or absent."""

from ._atomic import PARTIAL, discard_unfinished, private_folder, replacing
from ._model_file import read_model, save, shipped

__all__ = ["PARTIAL", "discard_unfinished", "private_folder", "read_model", "replacing", "save", "shipped"]
