"""Exit with an explanation, before anything is installed, if this platform is unsupported.

It runs on any Python 3, so it uses no recent syntax. --any-python skips the version check, for
an installer that brings its own Python.
"""

import platform
import sys

MIN_PYTHON = (3, 13)
TORCH_PLATFORMS = {
    ("Linux", "x86_64"),
    ("Linux", "aarch64"),
    ("Darwin", "arm64"),
    ("Windows", "AMD64"),
}
ALTERNATIVES = "The course's site needs no install, and Colab can train: see docs/install.md."


def find_platform_error(system, machine):
    """Return why PyTorch cannot be installed on `system` and `machine`, or None if it can."""
    if (system, machine) == ("Darwin", "x86_64"):
        return (
            "PyTorch has no wheel for an Intel Mac. If your Mac has an Apple chip, this Python "
            "is an Intel build: install an arm64 one."
        )
    if (system, machine) not in TORCH_PLATFORMS:
        return "PyTorch has no wheel for " + system + " on " + machine + "."
    return None


def find_version_error(version, executable):
    """Return why the interpreter `executable` is too old, or None if `version` is supported."""
    if version >= MIN_PYTHON:
        return None
    actual, required = (".".join(map(str, parts)) for parts in (version, MIN_PYTHON))
    return (
        executable + " is Python " + actual + ", and cnnviz requires " + required + " or later. "
        "Delete .venv if it exists. Then install micromamba or conda, or name a newer Python, "
        "as in: make PYTHON=python3.14"
    )


def main():
    error = find_platform_error(platform.system(), platform.machine())
    if not error and "--any-python" not in sys.argv:
        error = find_version_error(sys.version_info[:2], sys.executable)
    if error:
        sys.exit("Nothing was installed. " + error + "\n" + ALTERNATIVES)


if __name__ == "__main__":
    main()
