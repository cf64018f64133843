"""Setting up JAX for a command: the compilation cache, and the other hosts."""

import warnings
from typing import NamedTuple

import jax
import platformdirs


class Share(NamedTuple):
    """Which of the processes that share a batch this one is."""

    coordinator: str | None
    process: int
    processes: int

    @staticmethod
    def read(coordinator: str | None, processes: int | None, process: int | None) -> "Share":
        if (coordinator, processes, process) == (None, None, None):
            return Share(None, 0, 1)
        if coordinator is None or processes is None or process is None or process >= processes:
            raise ValueError("give --coordinator, --processes and --process together, with --process below --processes")
        return Share(coordinator, process, processes)


def start(share: Share | None = None) -> None:
    if jax.config.jax_compilation_cache_dir is None:  # pyright: ignore[reportAttributeAccessIssue]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxdeblur"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # JAX compiles afresh when the cache is read-only or damaged, which is all that a user needs.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    if share is None or share.coordinator is None:
        return
    # That service would take SIGTERM for itself.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        share.coordinator, share.processes, share.process, coordinator_bind_address=share.coordinator
    )
    # Meeting shows that every share has a process. They exchange nothing after that, and if they stayed joined, JAX
    # would abort them all, without their reports, when one was stopped.
    jax.distributed.shutdown()
