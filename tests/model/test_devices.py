"""The choice of a device, with PyTorch made to report cards that are not here."""

import pytest
import torch

import cnnviz as viz
from cnnviz.model import devices
from cnnviz.study.store import describe_settings


@pytest.fixture
def add_card(monkeypatch):
    """Make PyTorch find a GPU, which works or else is too old for it."""

    def add(works):
        def ones(*sizes, device=None, **options):
            if device == "cuda" and not works:
                raise RuntimeError("CUDA error: no kernel image is available\nMore advice")
            return real_ones(*sizes, **options)

        monkeypatch.setattr(torch, "ones", ones)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(devices, "_test_device", devices._test_device.__wrapped__)

    real_ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    return add


def test_auto_takes_a_working_card_and_never_mps(add_card):
    assert devices.select_device().type == "cpu"
    add_card(works=True)
    assert [devices.select_device(n).type for n in ("auto", "mps", "cpu")] == ["cuda", "mps", "cpu"]


def test_a_card_that_is_too_old_is_passed_over_and_named(add_card):
    add_card(works=False)
    with pytest.warns(UserWarning, match="no kernel image is available. The CPU is used"):
        assert devices.select_device().type == "cpu"
    with pytest.raises(viz.CnnvizError, match=r"no kernel image.*device='cpu'"):
        devices.select_device("cuda")


def test_a_loaded_model_starts_no_gpu(add_card):
    add_card(works=True)
    assert viz.load_classifier("demo").device.type == "cpu"


def test_a_store_keeps_the_fits_of_a_cpu_and_a_gpu_apart(add_card):
    on_cpu = describe_settings(viz.Architecture(), viz.Recipe())
    add_card(works=True)
    on_gpu = describe_settings(viz.Architecture(), viz.Recipe())
    assert on_cpu != on_gpu == describe_settings(viz.Architecture(), viz.Recipe(device="cuda"))
