"""Supervise worker processes, and compare the outcomes that they report with the answer keys."""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle

from ...errors import CnnvizError
from ..answer_keys import create_key
from ..checking import CheckResult, evaluate_outcomes
from ..exercise import Exercise
from ..trials import Outcome
from .processes import Checkpoint, can_fork_workers, start_worker
from .worker import Request, Step, get_file_id

MAX_CHECKPOINTS = 16  # each is a process that stays in memory; further cells are not shared
MAX_MESSAGE_BYTES = 256 << 20
MAX_SKIPPED_STEPS = 10
STARTUP_TIMEOUT = 600  # seconds; the first worker waits for the preloaded modules


@dataclass
class RunReport:
    results: dict[str, CheckResult] = field(default_factory=dict)  # by exercise
    cell_errors: dict[int, str] = field(default_factory=dict)  # by cell index
    skipped_steps: dict[Step, str] = field(default_factory=dict)  # with the reason for each

    def add_result(self, result: CheckResult) -> None:
        """Keep a right result if there is one, or else the last wrong one."""
        previous = self.results.get(result.name, result)
        order = ["unsolved", "wrong", "right"]
        self.results[result.name] = max(result, previous, key=lambda r: order.index(r.status))


class Executor:
    """Runs cells in worker processes. Its `run` may be called from several threads."""

    def __init__(
        self, exercises: Iterable[Exercise], timeout: float, protected_paths: Iterable[Path]
    ) -> None:
        self.keys = {
            exercise.name: create_key(exercise, include_hidden=True) for exercise in exercises
        }
        self.trials = {
            name: cloudpickle.dumps((key.trial_arguments, key.probe))
            for name, key in self.keys.items()
        }
        self.timeout = timeout
        self.protected_files = frozenset(filter(None, map(get_file_id, protected_paths)))
        self.cancelled = threading.Event()
        self._checkpoints: dict[tuple[str, ...], Checkpoint | None] = {}  # by their cells
        self._checkpoint_locks: dict[tuple[str, ...], threading.Lock] = {}
        self._exit_stack = ExitStack()

    def run(
        self,
        cells: list[str],
        final_cells: list[str],
        names: Collection[str],
        attachments: Mapping[str, bytes],
        shared_cells: tuple[str, ...] = (),
    ) -> RunReport:
        """Run the cells until they end, or until all the exercises `names` have passed.

        `shared_cells` are those of `cells` that may run first, once for all calls that give them.
        """
        if shared_cells and (checkpoint := self._get_checkpoint(shared_cells)):
            own_cells = ["" if cell in shared_cells else cell for cell in cells]
            start, files = checkpoint.fork_worker, checkpoint.files
            with (
                suppress(EOFError, OSError),  # the checkpoint's process has ended
                self._run_worker(start, own_cells, final_cells, names, files) as (report, _),
            ):
                return report
        with self._run_worker(start_worker, cells, final_cells, names, attachments) as (report, _):
            return report

    def close(self) -> None:
        """Stop the checkpoints' processes."""
        self._exit_stack.close()

    def _get_checkpoint(self, cells: tuple[str, ...]) -> Checkpoint | None:
        with self._checkpoint_locks.setdefault(cells, threading.Lock()):
            is_new = cells not in self._checkpoints and len(self._checkpoints) < MAX_CHECKPOINTS
            if is_new and can_fork_workers():
                run = self._run_worker(start_worker, list(cells), [], [], {})
                _, self._checkpoints[cells] = self._exit_stack.enter_context(run)
            return self._checkpoints.get(cells)

    @contextmanager
    def _run_worker(
        self,
        start: Callable[[Request], AbstractContextManager[Connection]],
        cells: list[str],
        final_cells: list[str],
        names: Collection[str],
        files: Mapping[str, bytes],
    ) -> Iterator[tuple[RunReport, Checkpoint | None]]:
        """Yield the report, and the worker that finished, if any.

        After a timeout or a crash, a new worker starts from the first cell and skips that step.
        """
        report = RunReport()
        for _ in range(MAX_SKIPPED_STEPS):
            with TemporaryDirectory(ignore_cleanup_errors=True) as directory:
                for relative_path, content in files.items():
                    with suppress(OSError):  # a name from a zip file that this system rejects
                        Path(directory, relative_path).parent.mkdir(parents=True, exist_ok=True)
                        Path(directory, relative_path).write_bytes(content)
                request = Request(
                    cells,
                    final_cells,
                    {name: self.trials[name] for name in names if not report.results.get(name)},
                    frozenset(report.skipped_steps),
                    self.protected_files,
                    directory,
                    self.timeout,
                )
                with start(request) as connection:
                    if self._read_messages(connection, request, report):
                        yield report, Checkpoint(connection, directory)
                        return
        yield report, None

    def _read_messages(self, connection: Connection, request: Request, report: RunReport) -> bool:
        """Update `report`. Return False if a step timed out or crashed."""
        try:
            if (message := self._receive_message(connection, STARTUP_TIMEOUT)) != ["ready"]:
                raise OSError(message)
        except (EOFError, OSError) as error:
            raise CnnvizError(
                f"A worker process could not load the exercises: {error!r}. Each probe, and each "
                "argument's class, must be defined in the exercises file or an installed package."
            ) from error
        step: Step = (0, "")
        try:
            while not request.trials or not all(map(report.results.get, request.trials)):
                match self._receive_message(connection, self.timeout):
                    case ["step", int(index), str(name)]:
                        step = index, name
                    case ["error", int(index), str(text)]:
                        report.cell_errors[index] = text
                    case ["outcomes", str(name), data] if name in request.trials:
                        outcomes = list(map(Outcome.from_json, data))
                        report.add_result(evaluate_outcomes(self.keys[name], outcomes))
                    case _:
                        break
        except CancelledError:
            raise
        except TimeoutError:
            reason = f"was stopped after {self.timeout:g} s"
        except Exception:  # EOFError, or a message that is too large or malformed
            reason = "crashed Python, or ended it"
        else:
            return True
        report.skipped_steps[step] = reason
        if step[1] in request.trials:
            report.add_result(CheckResult(step[1], "wrong", f"The answer {reason}."))
        return False

    def _receive_message(self, connection: Connection, timeout: float) -> Any:
        """Messages are JSON, since unpickling would run the student's code in this process."""
        deadline = time.monotonic() + timeout
        while not self.cancelled.is_set():
            if connection.poll(0.1):
                return json.loads(connection.recv_bytes(MAX_MESSAGE_BYTES))
            if time.monotonic() > deadline:
                raise TimeoutError
        raise CancelledError
