"""Build the site: a front page, a page for each lesson, and the Python runtime that they use."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import nbformat
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import cnnviz as viz
from cnnviz import widgets
from cnnviz.course.answer_keys import KEY_FILE_SUFFIX, serialize_keys
from cnnviz.course.copies import SOLUTIONS_LINK
from cnnviz.course.exercise import Exercise
from cnnviz.course.registry import get_builtin_exercises, load_exercises
from cnnviz.files import DATA, NOTEBOOKS

from . import pages, runtime
from .lessons import Lesson, read_lessons
from .page.playground import settings as playground_settings

WEBSITE_DIRECTORY = Path(__file__).parent
ASSETS_NAME = "cnnviz-assets"
EXAMPLE_SENTENCE = "The plot is dull, but the acting is wonderful"


def build_site(
    output_directory: Path,
    notebook_directory: Path = NOTEBOOKS,
    include_solutions: bool = True,
    repository_url: str = "",
    exercise_files: Sequence[Path] = (),
) -> None:
    """Write the site to `output_directory`, replacing an earlier site and keeping other files."""
    lessons = read_lessons(notebook_directory)
    custom_exercises = {
        name: exercise for path in exercise_files for name, exercise in load_exercises(path).items()
    }
    runtime.fetch_runtime()
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging_directory = Path(temporary_directory)
        assets_directory = staging_directory / ASSETS_NAME
        shutil.copytree(WEBSITE_DIRECTORY / "static", assets_directory)
        for name in ("panel.js", "panel.css"):
            shutil.copyfile(Path(widgets.__file__).with_name(name), assets_directory / name)
        blocks = _write_pages(
            staging_directory, lessons, custom_exercises, include_solutions, repository_url
        )
        requests = [request for block in blocks for request in _list_requests(block)]
        requests += _prepare_playground(assets_directory)
        runtime.pack_runtime(assets_directory, requests)
        _replace_site(staging_directory, output_directory)


def _replace_site(staging_directory: Path, output_directory: Path) -> None:
    shutil.rmtree(output_directory / ASSETS_NAME, ignore_errors=True)
    for pattern in ("[0-9][0-9]_*.html", "solutions/[0-9][0-9]_*.html"):
        for stale_page in output_directory.glob(pattern):
            stale_page.unlink()
    output_directory.mkdir(parents=True, exist_ok=True)
    # Entry by entry, because copying `staging_directory` itself would copy its mode, 0o700.
    for path in staging_directory.iterdir():
        if path.is_dir():
            shutil.copytree(path, output_directory / path.name, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, output_directory / path.name)


def _write_pages(
    output_directory: Path,
    lessons: list[Lesson],
    custom_exercises: Mapping[str, Exercise],
    include_solutions: bool,
    repository_url: str,
) -> list[pages.Block]:
    """Write every HTML page, and return the blocks of all of them."""
    assets_directory = output_directory / ASSETS_NAME
    loader = FileSystemLoader(WEBSITE_DIRECTORY / "templates")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters.update(highlight=pages.highlight_code, markdown=pages.render_markdown)
    templates.globals.update(lessons=lessons, repository_url=repository_url)

    def write_page(name: str, template: str, **context: Any) -> None:
        root = "../" * name.count("/")
        html = templates.get_template(template).render(
            root=root, assets=root + ASSETS_NAME, is_front_page=name == "index", **context
        )
        path = output_directory / f"{name}.html"
        path.parent.mkdir(exist_ok=True)
        path.write_text(html, "utf-8")

    front_panels = [viz.explore(), viz.explore(viz.load_classifier("demo"), EXAMPLE_SENTENCE)]
    blocks = [
        block
        for panel in front_panels
        if (block := pages.create_widget_block(panel, assets_directory))
    ]
    write_page("index", "index.html", lesson=None, widgets=blocks)
    write_page("playground", "playground.html", lesson=None, settings=playground_settings)
    exercises = get_builtin_exercises() | dict(custom_exercises)
    for lesson in lessons:
        if include_solutions and lesson.solutions:
            write_page(f"solutions/{lesson.name}", "solutions.html", lesson=lesson)
        else:
            for cell in lesson.notebook.cells:
                cell.source = SOLUTIONS_LINK.sub("", cell.source)
        nbformat.write(lesson.notebook, assets_directory / f"{lesson.name}.ipynb")
        lesson_blocks = list(pages.generate_blocks(lesson.notebook, exercises, assets_directory))
        # The downloaded notebook needs the keys of exercises that cnnviz does not define.
        names = [exercise.name for block in lesson_blocks for exercise in block["exercises"]]
        keyed_exercises = [custom_exercises[name] for name in names if name in custom_exercises]
        key_file = f"{lesson.name}{KEY_FILE_SUFFIX}" if keyed_exercises else ""
        if key_file:
            (assets_directory / key_file).write_text(serialize_keys(keyed_exercises), "utf-8")
        write_page(
            lesson.name, "lesson.html", lesson=lesson, blocks=lesson_blocks, key_file=key_file
        )
        blocks += lesson_blocks
    return blocks


def _prepare_playground(assets_directory: Path) -> list[dict[str, Any]]:
    """Copy its data sets to `assets_directory`, and return the requests of a short visit."""
    settings = {"D": "4", "F": "2", "k": "1,2", "dropout": "0.5", "rate": "0.01"}
    calls: list[tuple[str, dict[str, Any]]] = []
    for dataset in playground_settings.DATASETS.values():
        for path in map(Path, dataset.files):
            (assets_directory / path).parent.mkdir(exist_ok=True)
            shutil.copyfile(DATA / path.name, assets_directory / path)
        calls.append(("load_dataset", {"settings": settings, "files": dataset.files}))
    views = ["curves", "filters", "sentence", "shapes"]
    frame = {
        "training": "frame",
        "views": views,
        "sentence": EXAMPLE_SENTENCE,
        "width": 900,
        "is_playing": False,
    }
    calls += [("render_frame", frame), ("save_model", {})]
    return [{"method": f"playground.session:{name}", **parameters} for name, parameters in calls]


def _list_requests(block: pages.Block) -> list[dict[str, Any]]:
    """The requests that a page sends to Python for `block`."""
    if block["kind"] == "exercise":
        return [{**block["request"], "code": block["code"]}]
    if block["kind"] == "widget":
        return [
            {"method": "panels:open_panel", "panel_id": 0, **block["panel"]["constructor_call"]}
        ]
    return []
