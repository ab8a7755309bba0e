"""Run fits in parallel: in joblib's worker processes, or on a Dask cluster."""

import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import cloudpickle
import torch
from joblib import Parallel, cpu_count, delayed
from joblib.parallel import get_active_backend

from ..config import require_integer
from ..interrupts import defer_interrupts

PARENT_POLL_INTERVAL = 0.5  # seconds
# torch's random state and thread count belong to the process, so its threads take turns.
_PROCESS_LOCK = threading.RLock()


def run_in_parallel(
    work: Callable[..., Any], tasks: list[Any], jobs: int | None, user_modules: set[ModuleType]
) -> Iterator[Any]:
    """Yield `work(*task)` for each task, in order of completion.

    `jobs` is the number of worker processes, by default one per core; a Dask cluster ignores it.
    `user_modules` are pickled by value, since a worker may lack their current source.
    """
    jobs = max(min(cpu_count(), len(tasks)), 1) if jobs is None else jobs
    if jobs != -1:
        require_integer("jobs", jobs)
    if not tasks:
        return
    calls = [(work, *task) for task in tasks]
    backend, _ = get_active_backend()
    with ExitStack() as stack:
        for module in user_modules:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        if type(backend).__name__ == "DaskDistributedBackend":
            from .cluster import run_on_cluster  # dask is an optional dependency

            timeout = backend.wait_for_workers_timeout
            yield from run_on_cluster(backend.client, _call_single_threaded, calls, timeout)
        else:
            yield from _run_with_joblib(calls, jobs)


def _run_with_joblib(calls: Sequence[Sequence[Any]], jobs: int) -> Generator[Any]:
    parallel = Parallel(
        jobs,
        return_as="generator_unordered",
        batch_size=1,
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )
    with ExitStack() as stack:
        with _block_interrupts():  # an interrupt would leave the workers half started
            results = parallel(delayed(_call_single_threaded)(*call) for call in calls)
            stack.callback(_cancel_calls, results)
        for result in results:  # noqa: UP028 (`yield from` would close `results` with a warning)
            yield result


def _cancel_calls(results: Generator[Any]) -> None:
    """Kill the workers unless every call has finished, without joblib's warning about it."""
    with defer_interrupts(), warnings.catch_warnings(action="ignore"):
        results.close()


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Defer SIGINT, and on POSIX keep it from the processes that the block starts."""
    with defer_interrupts(), ExitStack() as stack:
        if os.name == "posix":
            previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, previous_mask)
        yield


def _call_single_threaded(function: Callable[..., Any], *arguments: Any) -> Any:
    """Rounding depends on the thread count, and a resumed sweep must give the same table."""
    with _PROCESS_LOCK:
        thread_count = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return function(*arguments)
        finally:
            torch.set_num_threads(thread_count)


def _initialize_worker(parent_pid: int) -> None:
    """Leave SIGINT to the parent, and exit if the parent is killed before it can end the worker."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_INTERVAL)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch_parent, daemon=True).start()
