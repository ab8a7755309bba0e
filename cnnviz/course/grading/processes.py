"""Start and stop worker processes."""

import json
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from .worker import Request, run_worker

# Imported once, before workers are forked. Optimizers import torch._dynamo.
_PRELOADED_MODULES = [
    run_worker.__module__,
    "torch._dynamo",
    "IPython.core.completerlib",
    "IPython.core.debugger",
    "IPython.core.magics",
    "pandas",
    "scipy.stats",
    "matplotlib.figure",
    "ipywidgets",
]


@contextmanager
def start_worker(request: Request) -> Iterator[Connection]:
    """Run `request` in a new process, which is killed on exit."""
    connection, worker_connection = multiprocessing.Pipe()
    with connection:
        with worker_connection:
            arguments = request, worker_connection
            process = _get_process_context().Process(target=run_worker, args=arguments)
            process.start()
        try:
            yield connection
        finally:
            _kill_process_group(process.pid)
            process.kill()
            process.join()


def can_fork_workers() -> bool:
    """After training, a fork is unsafe on other systems, and where PyTorch has found a GPU."""
    return sys.platform == "linux" and not torch.accelerator.is_available()


class Checkpoint:
    """A worker that has run its cells in `directory`. Each fork continues from its state."""

    def __init__(self, connection: Connection, directory: str) -> None:
        self.connection, self.directory, self.lock = connection, Path(directory), threading.Lock()

    @cached_property
    def files(self) -> dict[str, bytes]:
        """What the cells wrote, by relative path. Each fork gets its own copies."""
        paths = filter(Path.is_file, self.directory.rglob("*"))
        return {str(path.relative_to(self.directory)): path.read_bytes() for path in paths}

    @contextmanager
    def fork_worker(self, request: Request) -> Iterator[Connection]:
        """Like `start_worker`. Raise EOFError or OSError if the checkpoint's process has ended."""
        connection, worker_connection = multiprocessing.Pipe()
        with connection:
            with worker_connection, self.lock:
                self.connection.send(request)
                reduction.send_handle(self.connection, worker_connection.fileno(), 0)
                process_id = json.loads(self.connection.recv_bytes())
            try:
                yield connection
            finally:
                _kill_process_group(process_id)


def _kill_process_group(process_id: int) -> None:
    """Kill a worker with its child processes."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(process_id, signal.SIGKILL)


@cache
def _get_process_context() -> Any:
    if sys.platform == "win32":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED_MODULES)
    return context
