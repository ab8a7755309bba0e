"""Real SIGINTs at random moments: in `train`, a sweep, the first compilation and the command."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import cnnviz as viz
from cnnviz.backends.numba.compilation import compile_kernel
from cnnviz.files import DATA
from cnnviz.training.early_stopping import EarlyStopping

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="os.kill would end the process"),
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]
CORPUS = viz.load_corpus("planted").take(range(300))
ARCH = viz.Architecture(dim=64)  # so that most of a step is spent in compiled code
ENDLESS = viz.Recipe(epochs=10**6, patience=None, device="cpu")


@contextmanager
def interrupt_after(event, delay):
    """Send this process a SIGINT `delay` seconds after `event` is set, and expect its exception."""

    finished = threading.Event()

    def send():
        event.wait()
        time.sleep(delay)
        while not finished.is_set():
            os.kill(os.getpid(), signal.SIGINT)
            finished.wait(10)  # Python discards an exception that lands in a finalizer

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send, daemon=True).start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            yield caught
    finally:
        finished.set()
        signal.signal(signal.SIGINT, handler)


@pytest.fixture
def epoch_finished(monkeypatch):
    event, record = threading.Event(), EarlyStopping.record
    monkeypatch.setattr(EarlyStopping, "record", lambda *args: record(*args) or event.set())
    return event


@pytest.mark.parametrize(("fast", "count"), [(True, 30), (False, 5)])
def test_the_best_finished_epoch_survives_any_interrupt(epoch_finished, fast, count):
    training, validation = CORPUS.split(0.2)
    for delay in np.random.default_rng(0).uniform(0, 0.05, count):
        epoch_finished.clear()
        with interrupt_after(epoch_finished, delay) as caught:
            viz.train(training, ARCH, ENDLESS.but(fast=fast), dev=validation, progress=False)
        clf = viz.interrupted_model()
        assert "viz.interrupted_model()" in str(caught.value) and not clf.model.embedding.sparse
        accuracy = np.equal(clf.predict(validation.texts), validation.labels).mean()
        assert accuracy == max(epoch.dev_score for epoch in clf.history.epochs)


def test_an_interrupted_sweep_resumes_to_the_same_table(epoch_finished, tmp_path):
    def cross_validate(**options):
        recipe = ENDLESS.but(epochs=2)
        return viz.cross_validate(CORPUS, ARCH, recipe, 3, 4, jobs=1, progress=False, **options)

    for delay in np.random.default_rng(0).uniform(0, 0.04, 4):
        epoch_finished.clear()
        with interrupt_after(epoch_finished, delay):
            cross_validate(store=tmp_path)
            epoch_finished.set()
            time.sleep(60)  # on a machine that is fast enough to finish first
    assert_frame_equal(cross_validate(store=tmp_path), cross_validate())


def test_an_interrupt_during_compilation_is_delivered_and_harms_nothing(monkeypatch):
    started, released, namespace = threading.Event(), threading.Event(), {}
    exec("def add_all(values):\n    return values.sum()", namespace)
    kernel = compile_kernel(namespace["add_all"])

    def compile_slowly(self, signature):
        started.set()
        released.wait(60)

    with monkeypatch.context() as patch, interrupt_after(started, 0.01):
        patch.setattr("numba.core.dispatcher.Dispatcher.compile", compile_slowly)
        kernel(np.ones(3))
    released.set()
    assert kernel(np.ones(3)) == 3


def test_ctrl_c_on_the_command_line_saves_the_best_epoch(tmp_path):
    announce_epochs = (
        "from cnnviz.training.early_stopping import EarlyStopping as E\n"
        "from cnnviz.cli import main\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "record = E.record; E.record = lambda *args: record(*args) or print('epoch', flush=True)\n"
        "main()"
    )
    options = ["--out", tmp_path / "m.safetensors", "--epochs", "100000", "--patience", "100000"]
    command = [sys.executable, "-c", announce_epochs, "train", DATA / "messages.csv", *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        assert "epoch\n" in process.stdout
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == 130 and "Traceback" not in errors
    assert len(viz.load_classifier(tmp_path / "m.interrupted.safetensors").classes) > 1
