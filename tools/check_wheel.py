"""Build the wheel, install it outside the checkout, and run the whole course from there."""

import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).parent.parent


def check_wheel(directory):
    # With no corpora available, this also shows that the course works offline.
    environment = os.environ | {"CNNVIZ_DATA": "", "CNNVIZ_CACHE": str(directory / "cache")}

    def run_command(*command, cwd=directory):
        subprocess.run(command, cwd=cwd, env=environment, check=True)

    run_command(sys.executable, "-m", "build", "--quiet", "--outdir", directory, ROOT)
    (wheel,) = directory.glob("*.whl")
    prefix = directory / "venv"
    venv.create(prefix, symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", {"base": prefix, "platbase": prefix})
    python, cnnviz = (Path(paths["scripts"], name) for name in ("python", "cnnviz"))
    pip = sys.executable, "-m", "pip", "--python", python
    run_command(*pip, "install", "--quiet", "--no-deps", wheel)
    # Reuse this environment's libraries. Its editable cnnviz is a .pth file, which is not followed.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    run_command(python, "-c", "import cnnviz, sys; assert cnnviz.__file__.startswith(sys.prefix)")
    run_command(cnnviz, "shapes")
    run_command(cnnviz, "explain", "demo", "not bad at all")
    run_command(cnnviz, "lab", "course", "--copy-only")
    run_command(cnnviz, "grade", "course")
    environment["OMP_NUM_THREADS"] = "1"
    pytest_options = "--nbval", "--quiet", "--numprocesses=2", "--dist=loadfile"
    run_command(python, "-m", "pytest", *pytest_options, cwd=directory / "course")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        check_wheel(Path(temporary_directory))
