"""Run calls on the Dask cluster that `joblib.parallel_config(backend="dask")` selects.

joblib's own Dask backend runs the calls locally if the cluster has one thread, waits forever
once the workers are gone, and loses its arguments with the worker that held them.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import dask
from dask.delayed import delayed
from distributed import Client, Future, KilledWorker

from ..errors import CnnvizError

POLL_INTERVAL = 1  # seconds between checks that the cluster has a worker
GATHER_TIMEOUT = 10  # seconds to receive a finished result
_REMEDY = "Then run the same call again: it resumes from the fits in `store`, if you gave one."


def run_on_cluster(
    client: Client,
    function: Callable[..., Any],
    calls: Sequence[Sequence[Any]],
    worker_timeout: float | None,
) -> Generator[Any]:
    """Yield `function(*arguments)` for each item of `calls`, in order of completion.

    Raises CnnvizError once the cluster has had no worker for `worker_timeout` seconds.
    """
    # The scheduler keeps one copy of each argument, for any worker that joins later. Dask's own
    # pickling would ignore the modules that are registered with cloudpickle.
    arguments = {id(argument): argument for call in calls for argument in call}
    nodes = {key: delayed(cloudpickle.dumps(value)) for key, value in arguments.items()}
    unpickle_and_call = delayed(_unpickle_and_call)
    graph = [unpickle_and_call(function, *(nodes[id(value)] for value in call)) for call in calls]
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        pending = set(client.compute(graph, optimize_graph=False))
    finished: SimpleQueue[Future[Any]] = SimpleQueue()
    try:
        for future in pending:
            future.add_done_callback(finished.put)
        while pending:
            try:
                future = finished.get(timeout=POLL_INTERVAL)
                result = future.result(GATHER_TIMEOUT)
            except Empty:
                _wait_for_worker(client, worker_timeout)
            except TimeoutError:
                if future.status == "error":
                    raise
                future.add_done_callback(finished.put)  # its worker left before sending it
            else:
                pending.remove(future)
                yield result
    except (KilledWorker, CancelledError) as error:
        raise CnnvizError(
            f"The Dask cluster lost a fit ({type(error).__name__}). Check that its scheduler is "
            f"running, and that its workers have enough memory. {_REMEDY}"
        ) from error
    finally:
        for future in pending:
            future.release()  # the scheduler drops the tasks that have not started


def _unpickle_and_call(function: Callable[..., Any], *pickled_arguments: bytes) -> Any:
    return function(*map(cloudpickle.loads, pickled_arguments))


def _wait_for_worker(client: Client, timeout: float | None) -> None:
    try:
        client.wait_for_workers(1, timeout or None)
    except TimeoutError as error:
        raise CnnvizError(
            f"The Dask cluster has had no worker for {timeout} s. Start one, or raise "
            f"wait_for_workers_timeout in joblib.parallel_config. {_REMEDY}"
        ) from error
