"""Bringing a model file of an earlier format up to date, without changing what the model computes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

FORMAT_VERSION = 2

# Version 2 gave the default network more inputs and outputs. By module: a field's path, an axis, and how many more
# entries it has. They start at zero.
_GROWN_IN_2 = {
    "UnrolledNetwork": [(("context", "weight"), -2, 12)],
    "Stage": [(("coupling",), -1, 1)],
    "StageNetwork": [(("head", "weight"), -2, 4), (("tail", "weight"), -1, 4), (("tail", "bias"), -1, 4)],
}
# It also gave these modules an optional field.
_ADDED_IN_2 = {"GradNet": "noise_rule", "LocalPriors": "guide"}


def migrate(model: Any, arrays: dict[str, np.ndarray], version: int) -> None:
    """Change the file's description and its arrays in place."""
    if version >= 2:
        return
    for module in _modules(model):
        if field := _ADDED_IN_2.get(module["module"]):
            module["fields"][field] = None
        for path, axis, more in _GROWN_IN_2.get(module["module"], ()):
            node = module
            for field in path:
                node = node["fields"][field]
            array = arrays[node["array"]]
            margins = [(0, 0)] * array.ndim
            margins[axis] = (0, more)
            arrays[node["array"]] = np.pad(array, margins)


def _modules(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict) and "module" in node:
        yield node
        node = list(node["fields"].values())
    if isinstance(node, list):
        for item in node:
            yield from _modules(item)
