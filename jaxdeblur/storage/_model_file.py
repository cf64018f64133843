"""A model file is a safetensors file whose metadata describes a tree of modules. docs/training.md gives the format."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import equinox as eqx
import numpy as np
import safetensors
import safetensors.numpy

from ._atomic import replacing
from ._migrations import FORMAT_VERSION, migrate

MAX_BYTES = 1 << 30
_METADATA_KEY = "jaxdeblur"
_WEIGHTS = Path(__file__).parent.parent / "weights"


def save(path: str | os.PathLike[str], model: eqx.Module) -> None:
    """Write a prior, a network or a solver to `path`, whole or not at all."""
    arrays: dict[str, np.ndarray] = {}

    def describe(node: Any, name: str) -> Any:
        if (isinstance(node, eqx.Module) or callable(node)) and not type(node).__module__.startswith("jaxdeblur."):
            raise ValueError(
                f"{getattr(node, '__name__', type(node).__name__)} is not one of jaxdeblur's modules, and `load` runs "
                "no code from a file; use equinox.tree_serialise_leaves(path, model), and tree_deserialise_leaves"
            )
        if isinstance(node, eqx.Module):
            fields = {f.name: describe(getattr(node, f.name), f"{name}.{f.name}") for f in dataclasses.fields(node)}
            return {"module": type(node).__name__, "fields": fields}
        if isinstance(node, tuple):
            return [describe(item, f"{name}.{n}") for n, item in enumerate(node)]
        if eqx.is_array(node):
            arrays[name] = np.array(node, order="C")
            return {"array": name}
        return node

    header = json.dumps({"version": FORMAT_VERSION, "model": describe(model, "model")})
    with replacing(Path(path)) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {_METADATA_KEY: header}))


def read_model(path: str | os.PathLike[str], kinds: Iterable[type[eqx.Module]]) -> eqx.Module:
    """Rebuild a saved model from the classes in `kinds` alone. Its arrays are NumPy's."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB for a model file")
    try:
        # safetensors checks every shape against the file's length, so a header cannot ask for more memory than that.
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if _METADATA_KEY not in metadata:
                raise ValueError("it was written by another program")
            header = json.loads(metadata[_METADATA_KEY])
            if header["version"] not in range(1, FORMAT_VERSION + 1):
                raise ValueError(f"it has format version {header['version']!r}; upgrade jaxdeblur")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        migrate(header["model"], arrays, header["version"])
        model = _rebuild(header["model"], arrays, {kind.__name__: kind for kind in kinds})
        if not isinstance(model, eqx.Module):
            raise ValueError("it holds no model")
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is not a usable jaxdeblur model file: {error}") from error
    return model


def _rebuild(node: Any, arrays: dict[str, np.ndarray], kinds: dict[str, type[eqx.Module]]) -> Any:
    if isinstance(node, list):
        return tuple(_rebuild(item, arrays, kinds) for item in node)
    if not isinstance(node, dict):
        return node
    if "array" in node:
        array = arrays.pop(node["array"])
        if not np.isfinite(array).all():
            raise ValueError(f"{node['array']!r} is not finite")
        return array
    if node["module"] not in kinds:
        raise ValueError(f"it holds an unknown kind of module, {node['module']!r}")
    kind = kinds[node["module"]]
    # Constructors allocate what their arguments ask for, so they never see a file's numbers.
    module = object.__new__(kind)
    for field in dataclasses.fields(kind):
        object.__setattr__(module, field.name, _rebuild(node["fields"][field.name], arrays, kinds))
    for ancestor in kind.__mro__:
        if "__check_init__" in vars(ancestor):
            vars(ancestor)["__check_init__"](module)
    return module


@functools.cache
def shipped[Model: eqx.Module](name: str, kind: type[Model], *parts: type[eqx.Module]) -> Model:
    """One of the models in the wheel: a `kind`, made of `parts`."""
    model = read_model(_WEIGHTS / f"{name}.safetensors", (kind, *parts))
    assert isinstance(model, kind)
    return model
