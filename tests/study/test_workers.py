"""`run_in_parallel` with real worker processes, real signals and a Dask cluster on loopback."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import distributed
import joblib
import psutil
import pytest
import torch

from cnnviz import CnnvizError
from cnnviz.study.workers import run_in_parallel

TIMEOUT = 120  # seconds
posix_only = pytest.mark.skipif(os.name == "nt", reason="Windows has no process groups")

# Two tasks finish at once, and the other two never do.
SWEEP_SCRIPT = """
import os, sys, time
from cnnviz.study.workers import run_in_parallel

def run_task(seconds):
    time.sleep(seconds)
    return os.getpid()

try:
    for pid in run_in_parallel(run_task, [(0,), (0,), (999,), (999,)], 2, set()):
        print(pid, flush=True)
except KeyboardInterrupt:
    print("interrupted", flush=True)
sys.stdin.read()
"""


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def sweep():
    """The process of SWEEP_SCRIPT, in its own process group, and its two worker processes."""

    def find_workers():
        workers = [child for child in process.children() if "--process-name" in child.cmdline()]
        return len(workers) == 2 and workers

    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-c", SWEEP_SCRIPT]
    with psutil.Popen(command, text=True, start_new_session=True, **pipes) as process:
        try:
            yield process, wait_until(find_workers)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@posix_only
@pytest.mark.parametrize("result_count", [0, 2], ids=["while workers start", "after two results"])
def test_interrupt_keeps_results_and_ends_workers_silently(sweep, result_count):
    process, workers = sweep
    pids = {int(process.stdout.readline()) for _ in range(result_count)}
    os.killpg(process.pid, signal.SIGINT)  # as a terminal and Jupyter do
    assert pids <= {worker.pid for worker in workers}
    assert "interrupted\n" in iter(process.stdout.readline, "")
    wait_until(lambda: not any(map(is_running, workers)))
    assert process.communicate(timeout=TIMEOUT) == ("", "")


@posix_only
def test_workers_exit_when_the_caller_is_killed(sweep):
    process, workers = sweep
    process.kill()
    wait_until(lambda: not any(map(is_running, workers)))


def test_interrupt_in_the_consumer_ends_workers_without_a_warning():
    def run_task(seconds):
        time.sleep(seconds)
        return os.getpid()

    with pytest.raises(KeyboardInterrupt):
        for pid in run_in_parallel(run_task, [(0,), (999,), (999,)], 2, set()):
            worker = psutil.Process(pid)
            raise KeyboardInterrupt
    assert not is_running(worker)


def test_tasks_run_on_one_thread_and_the_thread_count_is_restored():
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert list(run_in_parallel(torch.get_num_threads, [()], 1, set())) == [1]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def open_cluster(worker_count=1, threads_per_worker=1):
    """Select a cluster whose workers are threads of this process, which start quickly."""
    with (
        distributed.LocalCluster(
            n_workers=worker_count,
            threads_per_worker=threads_per_worker,
            processes=False,
            protocol="tcp",
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask", wait_for_workers_timeout=1),
    ):
        yield cluster


@pytest.mark.parametrize("jobs", [None, 1])
def test_cluster_with_one_thread_runs_the_tasks(jobs):
    def get_thread_id():
        return threading.get_ident()

    with open_cluster():
        thread_ids = list(run_in_parallel(get_thread_id, [(), ()], jobs, set()))
    assert len(thread_ids) == 2 and threading.get_ident() not in thread_ids


def test_threads_of_one_worker_do_not_share_random_state():
    def draw_sample(seed):
        torch.manual_seed(seed)
        time.sleep(0.05)
        return seed, torch.rand(1).item()

    with open_cluster(threads_per_worker=3):
        samples = dict(run_in_parallel(draw_sample, [(0,), (1,), (2,)], None, set()))
    assert samples == dict(map(draw_sample, range(3)))


def test_cluster_without_workers_raises_after_the_finished_results():
    with open_cluster() as cluster:
        results = run_in_parallel(time.sleep, [(0.2,)] * 50, None, set())
        assert next(results) is None
        cluster.scale(0)
        with pytest.raises(CnnvizError, match=r"no worker for 1 s.*wait_for_workers_timeout"):
            list(results)


def test_replacement_worker_finishes_the_tasks():
    def return_later(value):
        time.sleep(0.1)
        return value

    with open_cluster() as cluster, joblib.parallel_config("dask", wait_for_workers_timeout=60):
        results = run_in_parallel(return_later, [(index,) for index in range(8)], None, set())
        first_result = next(results)
        cluster.scale(0)
        wait_until(lambda: not cluster.workers)
        cluster.scale(1)
        assert sorted([first_result, *results]) == list(range(8))


def test_interrupt_cancels_the_cluster_tasks():
    with open_cluster() as cluster:
        results = run_in_parallel(time.sleep, [(0.2,)] * 2_000, None, set())
        next(results)
        with pytest.raises(KeyboardInterrupt):
            results.throw(KeyboardInterrupt)
        wait_until(lambda: not cluster.scheduler.tasks)


@pytest.mark.parametrize("error_type", [CnnvizError, TimeoutError])
def test_task_error_reaches_the_caller(error_type):
    def raise_error():
        raise error_type("from the task")

    with open_cluster(), pytest.raises(error_type, match="from the task"):
        list(run_in_parallel(raise_error, [()], None, set()))
