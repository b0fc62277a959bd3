"""The threads and the memory of a training process. It configures torch only if torch has been imported."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import joblib
from threadpoolctl import threadpool_limits

GPU_DEVICE = os.environ.get("SWEEP_GPU_DEVICE", "cuda")
"""The torch device of a job that was assigned a GPU."""
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
OUT_OF_MEMORY_MESSAGES = ("out of memory", "ALLOC_FAILED")
"""CUDA's libraries raise a plain RuntimeError with one of these."""

# Parameters of glibc's mallopt.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def count_cores() -> int:
    """Return the number of usable cores, given the container's quota, the CPU affinity and Slurm's allocation."""
    core_count = joblib.cpu_count()
    return min(core_count, int(os.environ.get("SLURM_CPUS_PER_TASK", core_count)))


def get_thread_variables(thread_count: int) -> dict[str, str]:
    """Return the environment variables that limit the numerical libraries to `thread_count` threads."""
    return dict.fromkeys(THREAD_VARIABLES, str(thread_count))


def limit_threads(thread_count: int) -> None:
    """Limit this process to `thread_count` threads per library, including those that it imports later."""
    os.environ.update(get_thread_variables(thread_count))
    threadpool_limits(thread_count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(thread_count)


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Temporarily limit the imported libraries to one thread, as in a worker. Sums depend on the thread count."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


@cache
def configure_allocator() -> None:
    """Stop glibc from returning each large tensor to the kernel, only to fault it in again at the next step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 1 << 30)


def configure_process() -> None:
    """Give a process that trains outside a Trainable, such as a benchmark, a worker's allocator and arithmetic."""
    configure_allocator()
    sys.modules["torch"].set_flush_denormal(True)


def is_out_of_memory(error: BaseException) -> bool:
    torch = sys.modules.get("torch")
    if isinstance(error, MemoryError) or (torch and isinstance(error, torch.OutOfMemoryError)):
        return True
    return isinstance(error, RuntimeError) and any(text in str(error) for text in OUT_OF_MEMORY_MESSAGES)


def free_memory() -> None:
    """Release the memory of a finished job."""
    gc.collect()
    torch = sys.modules.get("torch")
    if torch is None:
        return
    _freeze_imported_objects()
    if torch.cuda.is_initialized():
        with suppress(RuntimeError):  # The next job's device check detects a corrupted CUDA context.
            torch.cuda.empty_cache()


@cache
def _freeze_imported_objects() -> None:
    """Exclude torch and the first job's other imports from later collections."""
    gc.freeze()
