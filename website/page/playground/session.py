"""The methods that playground.mjs calls, and the state between calls."""

import base64
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from cnnviz.datasets.audit import require_trainable
from cnnviz.datasets.corpus import Corpus
from cnnviz.datasets.loading import load_corpus
from cnnviz.datasets.planted import generate_planted_corpus
from cnnviz.drawing.playground.curves import draw_curves, find_overfitting_point
from cnnviz.errors import CnnvizError
from cnnviz.model.serialization import SavedModel, read_model, write_model
from cnnviz.training.encoding import EncodedCorpus

from .settings import MAX_ROW_COUNT, parse_settings
from .training import TrainingRun
from .views import create_snapshot, render_view

UPLOAD_PATH = Path("upload")  # python.mjs writes a request's `upload` there
PLANTED_ROW_COUNT = 1000  # few enough to overfit within seconds
MAX_NGRAM_TEXT_COUNT, MAX_NGRAM_CHARACTER_COUNT = 150, 7_500  # searched at every redraw


class Session:
    encoded: EncodedCorpus
    run: TrainingRun
    ngram_texts: list[str]
    ngram_ids: set[int]  # of their words
    opened_model: SavedModel | None = None  # from a file; it is shown in place of the run's

    @property
    def model(self) -> SavedModel:
        return self.opened_model or self.run.model


session = Session()


def return_errors[**Parameters](
    method: Callable[Parameters, dict[str, Any]],
) -> Callable[Parameters, dict[str, Any]]:
    """Make invalid input a response, {"error": message}. An exception means that Python failed."""

    @wraps(method)
    def wrapper(*arguments: Parameters.args, **options: Parameters.kwargs) -> dict[str, Any]:
        try:
            return method(*arguments, **options)
        except CnnvizError as error:
            return {"error": str(error)}
        except MemoryError:
            return {"error": "The browser ran out of memory. Use fewer rows, or shorter texts."}

    return wrapper


@return_errors
def load_dataset(settings: dict[str, str], files: list[str]) -> dict[str, Any]:
    """Start a run on a built-in data set: the table `files[0]`, or else the planted corpus."""
    corpus = load_corpus(files[0]) if files else generate_planted_corpus(PLANTED_ROW_COUNT)
    return _start_corpus(corpus, settings)


@return_errors
def open_upload(name: str, settings: dict[str, str], options: dict[str, str]) -> dict[str, Any]:
    """Open a visitor's model file or table. After an error, the session is unchanged."""
    content = UPLOAD_PATH.read_bytes()
    if content[4:9] == b"\0\0\0\0{" or name.lower().endswith(".safetensors"):
        return _open_model(name)
    flags = {"True": True, "False": False}
    arguments: dict[str, Any] = {
        key: flags[value] if key in ("header", "quotes", "merge_labels") else value.strip()
        for key, value in options.items()
        if value.strip()
    }
    try:
        corpus = load_corpus(content, name=name, **arguments)
    except ModuleNotFoundError as error:
        if error.name != "pandas":  # python.mjs fetches the other packages, and calls again
            raise
        raise CnnvizError(
            f"The format of {name} needs pandas, which this page lacks. Save it as CSV or xlsx."
        ) from error
    return _start_corpus(corpus, settings)


@return_errors
def reset_run(settings: dict[str, str]) -> dict[str, Any]:
    _start_run(session.encoded, settings)
    return {}


@return_errors
def render_frame(
    training: str, views: list[str], sentence: str, width: int, is_playing: bool
) -> dict[str, Any]:
    """Train for a "step", a "frame" or "" (not at all), and return the HTML of `views`."""
    run = session.run
    if training == "step":
        run.train_steps(1)
    elif training == "frame":
        run.train_frame()
    else:
        run.update_curve()
    html = {view: _render_view(view, sentence, width, is_playing) for view in views}
    if session.opened_model:
        return {"html": html}
    point, turning_point = run.curve[-1], find_overfitting_point(run.curve)
    validation = next((item.validation for item in reversed(run.curve) if item.validation), None)
    return {
        "html": html,
        "snapshot": training == "frame"
        and create_snapshot(run.model, session.ngram_texts, session.ngram_ids, sentence),
        "epoch": f"{run.epoch:.2f}",
        "training-accuracy": f"{point.training.accuracy:.1%}",
        "validation-accuracy": validation and f"{validation.accuracy:.1%}",
        "isFinished": run.is_finished,
        "remark": turning_point
        and f"Overfitting: the validation loss has risen since epoch {turning_point.epoch:.1f}, "
        "while the training loss fell.",
    }


@return_errors
def save_model() -> dict[str, Any]:
    model = session.opened_model or replace(
        session.run.model, training_hashes=session.run.training_hashes
    )
    path = Path("model.safetensors")
    write_model(path, model)
    return {"base64": base64.b64encode(path.read_bytes()).decode()}


def _open_model(name: str) -> dict[str, Any]:
    try:
        model = read_model(UPLOAD_PATH)
    except CnnvizError as error:
        raise CnnvizError(str(error).replace(str(UPLOAD_PATH), name, 1)) from error
    if model.reference is not None:
        raise CnnvizError(
            f"{name} holds the weights of a custom nn.Module, which needs PyTorch. "
            "Open it with cnnviz.load_classifier."
        )
    model.predict("")  # raises for invalid weights before the model replaces the current one
    session.opened_model = model
    return {"isModel": True}


def _start_corpus(corpus: Corpus, settings: dict[str, str]) -> dict[str, Any]:
    if len(corpus) > MAX_ROW_COUNT:
        raise CnnvizError(
            f"{corpus.name} has {len(corpus):,} rows, and the limit here is {MAX_ROW_COUNT:,}. "
            "Use a sample, or install cnnviz."
        )
    require_trainable(corpus)
    _start_run(EncodedCorpus.from_corpus(corpus), settings)
    plan = session.run.plan
    counts = [
        f"{label} ({count:,})" for label, count in zip(corpus.classes, corpus.counts, strict=True)
    ]
    paragraphs = [
        f"{len(plan.rows):,} training and {len(plan.validation_rows):,} validation rows. "
        f"Classes: {', '.join(counts[:8])}{', …' * (len(counts) > 8)}.",
        *([f"Read as {corpus.origin}."] if corpus.origin else []),
        *corpus.notes,
        *filter(None, plan.notes),
    ]
    rows = [*plan.validation_rows, *plan.rows][:100]
    example = min((corpus.texts[row] for row in rows), key=lambda text: abs(len(text) - 45))
    return {
        "summary": "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs),
        "sentence": " ".join(example[:200].split()),
    }


def _start_run(encoded: EncodedCorpus, settings: dict[str, str]) -> None:
    run = TrainingRun(encoded, *parse_settings(settings, len(encoded.corpus)))
    rows = np.random.default_rng(0).permutation(run.plan.rows)[:MAX_NGRAM_TEXT_COUNT]
    texts = [encoded.corpus.texts[row][: MAX_NGRAM_CHARACTER_COUNT // 20] for row in rows]
    text_count = np.searchsorted(np.cumsum([*map(len, texts)]), MAX_NGRAM_CHARACTER_COUNT)
    session.encoded, session.run, session.ngram_texts = encoded, run, texts[: text_count + 1]
    session.ngram_ids = set(run.model.encode(session.ngram_texts).ids.tolist())
    session.opened_model = None


def _render_view(view: str, sentence: str, width: int, is_playing: bool) -> str:
    if view == "curves":
        if session.opened_model:
            return '<p class="hint">A model file has no learning curves.</p>'
        return draw_curves(session.run.curve, width).svg
    return render_view(view, session.model, session.ngram_texts, sentence, width, is_playing)
