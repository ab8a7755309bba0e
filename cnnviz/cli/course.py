"""`cnnviz lab`: copy the course to a student's directory, and open it."""

from pathlib import Path

import click

from ..course.copies import copy_course, list_extra_files
from ..errors import CnnvizError

JUPYTER_OPTIONS = (
    "--LabApp.default_url=/lab/tree/00_tour.ipynb",
    # ipywidgets' FileUpload sends a file as one message, and the server's own limit is 10 MiB.
    '--ServerApp.tornado_settings={"websocket_max_message_size":210000000}',
)


@click.command()
@click.argument("directory", type=Path, default="cnnviz-course")
@click.option("--copy-only", is_flag=True, help="Do not start JupyterLab.")
@click.option(
    "--solutions/--no-solutions",
    default=None,
    help="Include the worked solutions and saved outputs (the default), or not. This persists.",
)
@click.option(
    "--jupyter",
    multiple=True,
    metavar="OPTION",
    help="Pass an option to JupyterLab, as in --jupyter=--no-browser. May be repeated.",
)
def lab(directory: Path, copy_only: bool, solutions: bool | None, jupyter: tuple[str, ...]) -> None:
    """Copy the course to a directory and open it in JupyterLab.

    DIRECTORY is cnnviz-course by default. After an upgrade, the files that you have not edited are
    refreshed. An edited one is never replaced: for a fresh copy, rename yours and run this again.
    """
    directory = directory.expanduser().resolve()
    files = copy_course(directory, solutions)
    kept_count = sum(len(files[status]) for status in ("current", "edited", "outdated"))
    click.echo(
        f"The course is in {directory}: copied {len(files['copied'])} files, "
        f"refreshed {len(files['refreshed'])}, kept {kept_count} already there."
    )
    for name in files["backups"]:
        click.echo(f"{name} has your outputs and cell tags from before the refresh.")
    for name in files["outdated"]:
        click.echo(
            f"{name} may have your edits. For the new version, rename it and run this again."
        )
    if solutions is False:
        _report_extra_files(directory)
    if not copy_only:
        from jupyterlab.labapp import LabApp

        arguments = [str(directory), *JUPYTER_OPTIONS, *jupyter]
        LabApp.launch_instance(arguments)  # type: ignore[no-untyped-call]


def _report_extra_files(directory: Path) -> None:
    """Name the files that make `directory` unfit to hand out. They are work, so they stay."""
    names = list_extra_files(directory)
    for name in names:
        click.echo(f"{name} may contain answers or outputs. Do not hand it out.")
    if solution_names := [name for name in names if name.startswith("solutions/")]:
        raise CnnvizError(
            f"--no-solutions did not delete {', '.join(solution_names)}, which may be your work. "
            f"Move {directory / 'solutions'} elsewhere, or name a new directory."
        )
