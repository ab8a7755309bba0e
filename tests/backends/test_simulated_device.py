"""The tests that follow a device, on one that keeps a GPU's rules. It needs its own process."""

import os
import subprocess
import sys

import pytest

from tests.fixtures import ROOT


@pytest.mark.parametrize("name", ["test_contract.py", "test_accelerator.py"])
def test_on_the_simulated_device(name):
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"tests/backends/{name}"]
    environment = os.environ | {"CNNVIZ_TEST_DEVICE": "sim"}
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout[-5000:]
