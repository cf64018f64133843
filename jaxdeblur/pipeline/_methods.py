"""The methods' names, and the modules that a model file may hold."""

import functools
import os
from collections.abc import Callable, Hashable
from typing import Any

import equinox as eqx
import jax

from .. import inverse, optics, priors, sensor, solvers, storage
from ..solvers import AbstractSolver

Method = str | AbstractSolver | Callable[..., Any] | None

METHODS: dict[str, Callable[[], AbstractSolver]] = {
    "unrolled": solvers.Unrolled,
    "local-epll": solvers.LocalEPLL,
    "epll": solvers.EPLL,
    "epll-fast": solvers.EPLL.fast,
    "gradnet": solvers.GradNet,
    "tv": lambda: solvers.Majorisation(priors.TotalVariation()),
    "hyper-laplacian": lambda: solvers.Majorisation(priors.HyperLaplacian()),
    "tv-na": solvers.Majorisation.noise_adaptive_tv,
    "epll-na": solvers.EPLL.noise_adaptive,
    "gradnet-na": solvers.GradNet.noise_adaptive,
    "wiener": solvers.Wiener,
    "richardson-lucy": solvers.RichardsonLucy,
}


def choose(method: Method) -> AbstractSolver:
    if isinstance(method, AbstractSolver):
        return method
    if isinstance(method, type):
        raise ValueError(f"the method is the class {method.__name__}; make one first, as in {method.__name__}()")
    if callable(method):
        # Compiled code is looked up by what is static in the solver, and so that needs a hash.
        return solvers.PlugAndPlay(method if isinstance(method, Hashable) else functools.partial(method))
    if method is None or (isinstance(method, str) and method in METHODS):
        return _preset(method or "unrolled")
    given = repr(method) if isinstance(method, str) else f"a {type(method).__name__}"
    raise ValueError(
        f"the method must be a solver module, a denoiser function or one of {', '.join(METHODS)}, not {given}"
    )


def for_volumes(solver: AbstractSolver) -> AbstractSolver:
    if (able := solver.for_volumes()) is None:
        raise ValueError(
            f"this {type(solver).__name__} restores only in 2-D; for a volume use unrolled, tv, wiener or "
            "richardson-lucy, or give a 2-D PSF to restore each plane alone"
        )
    return able


@functools.cache
def _preset(name: str) -> AbstractSolver:
    # The first call may come from inside a jit, whose tracers must not be cached.
    with jax.ensure_compile_time_eval():
        return jax.device_get(METHODS[name]())


def solver_for(model: eqx.Module) -> AbstractSolver | priors.DirectNetwork:
    """What `deblur` takes as its method, for a loaded prior or network."""
    match model:
        case AbstractSolver() | priors.DirectNetwork():
            return model
        case solvers.UnrolledNetwork():
            return solvers.Unrolled(model)
        case solvers.VolumeNetwork():
            return solvers.UnrolledVolume(model)
        case solvers.GradNetParameters():
            return solvers.GradNet(model)
        case priors.PatchPrior() | priors.GMM():
            return solvers.EPLL(model)
        case priors.AbstractConcavePrior():
            return solvers.Majorisation(model)
    raise ValueError(f"no method can use a {type(model).__name__} by itself")


def load(path: str | os.PathLike[str]) -> eqx.Module:
    """Read a prior, network or solver that `save` wrote. Its arrays are NumPy's. No code in the file is ever run."""
    exports = [getattr(package, name) for package in (priors, solvers) for name in package.__all__]
    kinds = [kind for kind in exports if isinstance(kind, type) and issubclass(kind, eqx.Module)]
    return storage.read_model(path, [*kinds, inverse.AdaptiveNoise, optics.PSFGrid, sensor.Noise])
