"""The worker process: run a student's cells in IPython, and report what the answers return.

The worker receives no expected result and decides no grade. Its limits guard against accidents
and are not a sandbox.
"""

import builtins
import faulthandler
import gc
import json
import os
import pickle
import re
import sys
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from IPython.core.interactiveshell import InteractiveShell
from tqdm import tqdm
from traitlets.config import Config

import cnnviz

from .. import checking
from ..trials import MAX_ERROR_LENGTH, run_trials

MAX_MEMORY_BYTES = 4 << 30
MAX_CHECKS_PER_CELL = 20  # of one exercise; each one restarts the cell's timeout
CHECK_FUNCTION = "__cnnviz_check__"  # a built-in name, so that it survives %reset

_INSTALL_COMMAND = re.compile(r"\b(pip\d*|uv|conda|mamba|micromamba|apt|apt-get)\b.*\binstall\b")
_FILE_EVENTS = ("open", "os.remove", "os.rename", "os.truncate")

type FileId = tuple[int, int]  # device and inode
type Step = tuple[int, str]  # a cell's index, and the exercise being checked in it or ""


@dataclass(frozen=True)
class Request:
    cells: list[str]
    final_cells: list[str]  # run after `cells`, and again after any of them is retried
    trials: dict[str, bytes]  # each exercise's pickled trial arguments and probe
    skipped_steps: frozenset[Step]  # those that timed out or crashed in an earlier worker
    protected_files: frozenset[FileId]
    directory: str
    timeout: float


class _Shell(InteractiveShell):
    """IPython with no display."""

    def enable_gui(self, gui: Any = None) -> None:
        """Accept %matplotlib, which the base class rejects."""

    def showtraceback(self, *arguments: Any, **options: Any) -> None:
        """Skip formatting: the result of `run_cell` has the error."""

    def system(self, command: str) -> None:
        """Run a shell command, unless it would install packages on the instructor's machine."""
        if not _INSTALL_COMMAND.search(command):
            self.system_raw(command)  # type: ignore[no-untyped-call]


class _Session:
    def __init__(self, request: Request, connection: Connection) -> None:
        self.request, self.connection = request, connection
        self.trials = {name: pickle.loads(data) for name, data in request.trials.items()}
        self.cells = [*request.cells, *request.final_cells]
        self.cell_index = 0
        self.check_counts: Counter[Step] = Counter()
        self.skipped_answers: list[Any] = []
        self.shell = _Shell.instance(
            config=Config(HistoryManager={"enabled": False}),
            ipython_dir=str(Path(request.directory, ".ipython")),
        )  # in a fork, this is the shell that ran the earlier cells
        self.shell.user_ns.update(viz=cnnviz, check=self.check)
        self.shell.display_formatter.format = lambda *_, **__: ({}, {})  # type: ignore
        for module in (cnnviz, checking):
            vars(module)["check"] = self.check
        setattr(builtins, CHECK_FUNCTION, self.check)

    def run(self) -> None:
        """Run all cells, and retry those that use a name which only a later cell defines."""
        indices = list(range(len(self.request.cells)))
        while indices:
            failed_indices = [index for index in indices if not self.run_cell(index)]
            for index in range(len(self.request.cells), len(self.cells)):
                self.run_cell(index)
            indices = failed_indices if len(failed_indices) < len(indices) else []
        self.send("done")

    def run_cell(self, index: int) -> bool:
        """Return False if the cell raised NameError."""
        if (index, "") in self.request.skipped_steps:
            return True
        self.cell_index = index
        self.send("step", index, "")
        source = self.cells[index]
        result = self.shell.run_cell(source, store_history=True)  # type: ignore[no-untyped-call]
        if error := result.error_before_exec or result.error_in_exec:
            kind = SyntaxError if isinstance(error, SyntaxError) else type(error)
            self.send("error", index, f"{kind.__name__}: {error}"[:MAX_ERROR_LENGTH])
        return not isinstance(error, NameError)

    def check(self, name: str, answer: Any) -> checking.CheckResult:
        """Replaces `cnnviz.check`. It always passes, so that `assert check(...)` continues."""
        step = self.cell_index, name
        self.check_counts[step] += 1
        if step in self.request.skipped_steps:
            self.skipped_answers.append(answer)
        is_skipped = any(answer is skipped for skipped in self.skipped_answers)
        if (
            name in self.trials
            and not is_skipped
            and self.check_counts[step] <= MAX_CHECKS_PER_CELL
        ):
            self.send("step", *step)
            outcomes = run_trials(answer, *self.trials[name])
            self.send("outcomes", name, [outcome.to_json() for outcome in outcomes])
            self.send("step", self.cell_index, "")
        return checking.CheckResult(name, "right", "Recorded for grading.")

    def send(self, *message: Any) -> None:
        # Ends this process if the grader was killed, and so cannot enforce the timeout.
        faulthandler.dump_traceback_later(2 * self.request.timeout + 10, exit=True, file=2)
        self.connection.send_bytes(json.dumps(message).encode())


def run_worker(request: Request, connection: Connection) -> None:
    """The entry point of a worker process. `execution.py` reads its messages."""
    _isolate_process(request)
    try:
        session = _Session(request, connection)
    except Exception as error:
        connection.send_bytes(json.dumps(f"{type(error).__name__}: {error}").encode())
    else:
        session.send("ready")
        session.run()
        _serve_forks(connection)


def _serve_forks(connection: Connection) -> None:
    """Run each further request in a fork of this process, until the grader disconnects."""
    faulthandler.cancel_dump_traceback_later()  # a fork would wait forever for its thread
    while True:
        request = connection.recv()
        with Connection(reduction.recv_handle(connection)) as fork_connection:
            if not (process_id := os.fork()):
                try:
                    connection.close()
                    run_worker(request, fork_connection)
                finally:
                    os._exit(0)
        connection.send_bytes(json.dumps(process_id).encode())


def get_file_id(path: str | bytes | os.PathLike[str]) -> FileId | None:
    """Return what identifies the file at `path` under any of its names, if it exists."""
    with suppress(OSError, ValueError):
        status = Path(os.fsdecode(path)).stat()
        if status.st_ino:  # 0 on file systems that have no inodes
            return status.st_dev, status.st_ino
    return None


def _isolate_process(request: Request) -> None:
    def deny_protected_files(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _FILE_EVENTS:
            for path in arguments[: 2 if event == "os.rename" else 1]:
                if not isinstance(path, int) and get_file_id(path) in request.protected_files:
                    raise PermissionError(f"{path} cannot be used during grading")

    gc.freeze()  # a collection would copy the memory pages shared with the parent process
    torch.set_num_threads(1)
    tqdm.set_lock(threading.RLock())  # its default semaphore would leak when this process is killed
    os.chdir(request.directory)
    os.environ["MPLBACKEND"] = "agg"
    sys.argv = [""]
    sys.path.insert(0, request.directory)
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    sys.addaudithook(deny_protected_files)
    if sys.platform != "win32":
        os.setsid()
    if sys.platform == "linux":
        import resource

        # With many cores, the libraries have already reserved gigabytes that they will not use.
        reserved = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        with suppress(ValueError):  # a lower limit is already set
            resource.setrlimit(resource.RLIMIT_DATA, (reserved + MAX_MEMORY_BYTES,) * 2)
