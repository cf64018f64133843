"""Setting up JAX for a command: the compilation cache, and the other hosts."""

import warnings

import jax
import platformdirs


def start(coordinator: str | None = None, processes: int | None = None, process: int | None = None) -> tuple[int, int]:
    """Returns this process's number and the number of processes."""
    if jax.config.jax_compilation_cache_dir is None:  # pyright: ignore[reportAttributeAccessIssue]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxdeblur"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX compiles afresh when the cache is read-only or damaged, which is all that a user needs.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if (coordinator, processes, process) == (None, None, None):
        return 0, 1
    if coordinator is None or processes is None or process is None or process >= processes:
        raise ValueError("give --coordinator, --processes and --process together, with --process below --processes")
    # The processes never wait for one another until the end, however long their files take.
    jax.distributed.initialize(
        coordinator, processes, process, coordinator_bind_address=coordinator, shutdown_timeout_seconds=7 * 86400
    )
    return jax.process_index(), jax.process_count()
