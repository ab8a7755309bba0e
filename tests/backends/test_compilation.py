"""The compiled loops with no cache, on other numbers of threads, and in a forked process."""

import multiprocessing
import runpy
import sys

import numba
import numpy as np
import pytest
import torch
from numba.core import caching

import cnnviz as viz
from cnnviz.backends.numba.compilation import compile_inner


@pytest.fixture
def compile_again(tmp_path, monkeypatch):
    """Compile one small function anew, as each new process does."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x\n")
    return lambda: compile_inner(
        runpy.run_path(str(tmp_path / "loop.py"), run_name="__main__")["double"]
    )


def test_a_second_process_loads_from_the_cache(compile_again):
    compile_again()(1)
    kernel = compile_again()
    assert kernel(3) == 6 and kernel.stats.cache_hits


def test_a_read_only_disk_costs_only_the_compilation(compile_again, tmp_path, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError("Read-only file system")

    monkeypatch.setattr(f"{caching.__name__}.tempfile.TemporaryFile", refuse)
    assert compile_again()(2) == 4 and not [*tmp_path.rglob("*.nb?")]


def train_with_threads(threads):
    before, corpus = torch.get_num_threads(), viz.load_corpus("planted").split(0.1)[1]
    torch.set_num_threads(threads)
    try:
        arch, recipe = viz.Architecture(dim=8, filters=6), viz.Recipe(epochs=1, dev=0, device="cpu")
        logits = viz.train(corpus, arch, recipe, progress=False).logits(corpus.texts)
        assert torch.get_num_threads() == threads
        return logits
    finally:
        torch.set_num_threads(before)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_threads_change_nothing_and_a_forked_process_can_train_on_one():
    expected = train_with_threads(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_allclose(
            pool.apply_async(train_with_threads, [1]).get(120), expected, atol=1e-5
        )
