import os

import jax
import jaxtyping
import numpy as np
import pytest

# The tests spend most of their time compiling, which this halves. Subprocesses inherit it.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

# Every annotation, with its shapes, is checked on every call. NumPy's arrays may stand in for JAX's, as they do in use.
# The front door and the files are left out: they are given wrong input on purpose, and must answer it themselves.
jaxtyping.Array = jax.Array | np.ndarray
jaxtyping.install_import_hook(
    [
        f"jaxdeblur.{name}"
        for name in ("optics", "sensor", "inverse", "priors", "solvers", "matching", "estimation", "training")
    ],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)


@pytest.fixture(scope="session", autouse=True)
def private_compilation_cache(tmp_path_factory):
    """Workers and subprocesses share one cache, which is never the user's own."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(shared / "compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield
