"""Convert a lesson's cells into the blocks of its page."""

import base64
import re
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from markupsafe import Markup
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from cnnviz.course.answer_keys import is_portable
from cnnviz.course.exercise import Exercise

from .exercises import create_request, find_exercises, needs_download
from .widgets import evaluate_cell, serialize_panel

Block = dict[str, Any]  # its "kind" names the macro in templates/blocks.html that renders it
COURSE_FILE = re.compile(r"^(\d\d_\w+|solutions/\w+)\.(?:ipynb|py)(?=#|$)")
SUBSCRIPT = re.compile(r"\b([WP])_(\w)\b")
SHAPE = re.compile(r"\((?:\w{1,4}, ){1,4}\w{1,4}\)")
ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*m")


def generate_blocks(
    notebook: NotebookNode, exercises: Mapping[str, Exercise], assets_directory: Path
) -> Iterator[Block]:
    earlier_cells: list[NotebookNode] = []  # the code cells so far, except the exercises
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield {"kind": "prose", "exercises": [], "html": render_markdown(cell.source)}
        elif cell.cell_type != "code":
            continue
        elif cell_exercises := find_exercises(cell, exercises):
            block = {"code": cell.source, "exercises": cell_exercises}
            if all(map(is_portable, cell_exercises)):
                request = create_request(cell_exercises, earlier_cells, assets_directory)
                uses_torch = any("torch" in earlier.source for earlier in earlier_cells)
                yield {**block, "kind": "exercise", "request": request, "uses_torch": uses_torch}
            else:
                outputs = [] if "..." in cell.source else [*map(_render_output, cell.outputs)]
                yield {**block, "kind": "static_cell", "outputs": outputs}
        else:
            # The first cell is mostly imports, so its source starts collapsed.
            context = {"code": cell.source, "exercises": [], "is_expanded": bool(earlier_cells)}
            yield _create_output_block(notebook, cell, assets_directory) | context
            earlier_cells.append(cell)


def _create_output_block(
    notebook: NotebookNode, cell: NotebookNode, assets_directory: Path
) -> Block:
    """A live widget if the value of `cell` can be one, or else its saved outputs."""
    is_widget = any("cnnviz-still" in _get_html(output) for output in cell.outputs)
    if is_widget and not needs_download(cell):
        panel = evaluate_cell(notebook, cell)
        if block := create_widget_block(panel, assets_directory):
            return block
    return {"kind": "static_cell", "outputs": [*map(_render_output, cell.outputs)]}


def create_widget_block(panel: Any, assets_directory: Path) -> Block | None:
    """The block for `panel`, or None if the panel cannot run in the browser."""
    serialized = serialize_panel(panel, assets_directory)
    return serialized and {
        "kind": "widget",
        "panel": serialized,
        "static_html": Markup(panel.picture.svg),
    }


def render_markdown(markdown: str) -> Markup:
    document = BeautifulSoup(MarkdownIt().enable("table").render(markdown), "html.parser")
    for heading in document.select("h1, h2, h3, h4"):
        heading["id"] = "-".join(heading.get_text().split())  # the id that Jupyter gives it
    for link in document.select("a[href]"):
        url = str(link["href"])
        if COURSE_FILE.match(url):
            link["href"] = COURSE_FILE.sub(r"\1.html", url)
        elif urlsplit(url).path and not urlsplit(url).scheme:  # a file that is not published
            link.unwrap()
    for text in document.find_all(string=[SHAPE, SUBSCRIPT]):
        if not text.find_parent(["code", "pre"]):
            no_wrap = SHAPE.sub(lambda shape: shape[0].replace(" ", "\N{NO-BREAK SPACE}"), text)
            html = SUBSCRIPT.sub(r"\1<sub>\2</sub>", escape(no_wrap))
            text.replace_with(BeautifulSoup(html, "html.parser"))
    for table in document.select("table"):
        table.wrap(document.new_tag("div", attrs={"class": "scrollable"}))
    return Markup(document)


def highlight_code(code: str) -> Markup:
    return Markup(highlight(code, PythonLexer(), HtmlFormatter(nowrap=True)).rstrip())


def _get_html(output: NotebookNode) -> str:
    return str(output.get("data", {}).get("text/html", ""))


def _render_output(output: NotebookNode) -> Markup:
    data = output.get("data", {})
    if "text/html" in data:
        document = BeautifulSoup(data["text/html"], "html.parser")
        for caption in document.select(".cnnviz-still > p"):  # it says to run the cell
            caption.decompose()
        for image in document.select("img[src^='data:image/svg+xml;base64,']"):
            svg = base64.b64decode(str(image["src"]).partition(",")[2]).decode()
            # Hovering works only in inline SVG. matplotlib's has ids, which would collide.
            if ' id="' not in svg:
                image.wrap(document.new_tag("div", style=str(image.get("style", ""))))
                image.replace_with(BeautifulSoup(svg, "html.parser"))
        return Markup(document)
    if "image/png" in data:
        template = '<img alt="{}" src="data:image/png;base64,{}">'
        return Markup(template).format(data.get("text/plain", ""), data["image/png"])
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", []))
    return Markup("<pre>{}</pre>").format(ANSI_ESCAPE.sub("", text))
