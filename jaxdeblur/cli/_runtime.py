"""Setting up JAX for a command: the compilation cache, the other hosts, and memory."""

import ctypes
import sys
import warnings
from typing import NamedTuple

import jax
import platformdirs

_M_MMAP_THRESHOLD = -3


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


def return_freed_arrays() -> None:
    """From now on, give large blocks back to the system as they are freed.

    glibc learns to keep blocks of up to 32 MB in each thread's heap, and a long series fills one heap after another.
    """
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_M_MMAP_THRESHOLD, 4 << 20)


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
