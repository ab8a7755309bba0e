"""The check that `make` runs before it installs anything."""

import runpy
import sys
import tomllib

import pytest

from tests.fixtures import ROOT

SCRIPT = str(ROOT / "tools" / "check_platform.py")
check_platform = runpy.run_path(SCRIPT)


def run_script(monkeypatch, version, system="Linux", machine="x86_64", options=()):
    """Return the exit message of the script on that platform, or None if it succeeds."""
    with monkeypatch.context() as patch:
        patch.setattr("platform.system", lambda: system)
        patch.setattr("platform.machine", lambda: machine)
        patch.setattr(sys, "argv", [SCRIPT, *options])
        patch.setattr(sys, "version_info", version)
        try:
            check_platform["main"]()
        except SystemExit as error:
            return error.code
    return None


@pytest.mark.parametrize("version", [(3, 13), (3, 14), (3, 15)])
@pytest.mark.parametrize("platform", [("Linux", "x86_64"), ("Darwin", "arm64")])
def test_supported_platforms_pass(monkeypatch, version, platform):
    assert run_script(monkeypatch, version, *platform) is None


@pytest.mark.parametrize(
    ("system", "machine", "expected"),
    [("Darwin", "x86_64", "Intel Mac"), ("Linux", "armv7l", "Linux on armv7l")],
)
def test_platform_without_torch_is_refused(monkeypatch, system, machine, expected):
    assert expected in run_script(monkeypatch, (3, 14), system, machine, ["--any-python"])


def test_old_python_is_refused_unless_conda_supplies_another(monkeypatch):
    assert "is Python 3.12, and cnnviz requires 3.13" in run_script(monkeypatch, (3, 12))
    assert run_script(monkeypatch, (3, 9), options=["--any-python"]) is None


def test_minimum_version_matches_pyproject():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    assert project["requires-python"] == ">={}.{}".format(*check_platform["MIN_PYTHON"])
