"""How the loops are compiled, cached, shared among threads and protected from interrupts."""

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any

import numba
import torch

from ...interrupts import defer_interrupts
from ...progress import progress_bar


def compile_inner(loop: Any, parallel: bool = False) -> Any:
    """For a function that only compiled code calls."""
    compiler = numba.njit(parallel=parallel, nogil=True, error_model="numpy", fastmath={"contract"})
    kernel: Any = compiler(loop)
    with suppress(RuntimeError):  # no directory is writable, so each process compiles
        kernel.enable_caching()
    return kernel


def compile_kernel(loop: Any) -> Callable[..., Any]:
    """For a function that Python calls. Its `prange` loops use PyTorch's threads.

    One thread never enters OpenMP, which a forked process could not survive.
    """
    serial = parallel = compile_inner(loop)
    if "prange" in loop.__code__.co_names:
        copy = FunctionType(loop.__code__, loop.__globals__)
        copy.__qualname__ += "_parallel"  # the cache tells functions apart by name
        parallel = compile_inner(copy, parallel=True)

    @wraps(loop)
    def call(*arguments: Any) -> Any:
        kernel, thread_count = serial, torch.get_num_threads()
        if thread_count > 1 and _shares_threads():
            kernel = parallel
            numba.set_num_threads(min(thread_count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]
        if not kernel.overloads:
            _compile_in_background(kernel, arguments)
        with defer_interrupts():  # numba would turn a KeyboardInterrupt into a SystemError
            return kernel(*arguments)

    return call


def _compile_in_background(kernel: Any, arguments: tuple[Any, ...]) -> None:
    """LLVM swallows or garbles interrupts, so the main thread, which receives them, only waits."""
    with defer_interrupts():
        executor = ThreadPoolExecutor(1)
        future = executor.submit(kernel.compile, tuple(map(numba.typeof, arguments)))
        executor.shutdown(wait=False)
    if not wait([future], timeout=1).done:  # loading from the cache takes less
        with progress_bar(f"Compiling {kernel.__name__}, once for this install", 1, shown=True):
            while not wait([future], timeout=0.2).done:  # an endless wait ignores Stop on Windows
                pass
    future.result()


@cache
def _shares_threads() -> bool:
    """On Linux both libraries use GNU OpenMP. Elsewhere each brings its own, and two can crash."""
    if sys.platform != "linux":
        return False
    with defer_interrupts():
        thread_count = torch.get_num_threads()
        numba.get_num_threads()  # starts numba's threads
        torch.set_num_threads(thread_count)  # which has overwritten PyTorch's count
        return bool(numba.threading_layer() == "omp")  # type: ignore[attr-defined]
