"""The views of a model. During training a second worker draws them, from small snapshots."""

import base64
import pickle
from dataclasses import replace

from cnnviz.dimensions.formulas import shapes
from cnnviz.drawing.flow.diagram import draw_flow
from cnnviz.drawing.kit import theme
from cnnviz.drawing.kit.notice import draw_message
from cnnviz.drawing.playground.filters import render_filter_cards
from cnnviz.drawing.sentence.diagram import draw_sentence
from cnnviz.errors import CnnvizError
from cnnviz.interpret.explanation import explain
from cnnviz.interpret.ngrams import top_ngrams
from cnnviz.model.serialization import SavedModel
from cnnviz.text.vocabulary import RESERVED, Vocabulary


def render_view(
    view: str, model: SavedModel, texts: list[str], sentence: str, width: int, is_playing: bool
) -> str:
    """Return the HTML of "filters" for `texts`, or of "sentence" or "shapes" for `sentence`."""
    width = theme.select_width(width)
    try:
        if view == "filters":
            return render_filter_cards(top_ngrams(model, texts, count=3))
        if view == "sentence":
            picture = draw_sentence(explain(model, sentence), width=width)
        else:
            assert model.arch
            arch = model.arch.but(length=len(model.encode(sentence).ids))
            picture = draw_flow(shapes(arch), width=width)
    except CnnvizError as error:
        picture = draw_message(str(error), width=width)
    # The next frame replaces a playing sentence, so it gets no hover layer.
    svg = picture.base_svg if is_playing and view == "sentence" else picture.svg
    return f'<div style="min-width: {picture.min_width}px">{svg}</div>'


def create_snapshot(model: SavedModel, texts: list[str], text_ids: set[int], sentence: str) -> str:
    """Serialize `model` with only the words of `sentence` and of `texts`, whose ids are given."""
    assert model.arch and isinstance(model.vocabulary, Vocabulary)
    ids = sorted({*range(len(RESERVED)), *text_ids, *model.encode(sentence).ids.tolist()})
    words = tuple(map(model.vocabulary.word, ids[len(RESERVED) :]))
    small_model = replace(
        model,
        weights={**model.weights, "embedding.weight": model.weights["embedding.weight"][ids]},
        vocabulary=Vocabulary(words, model.vocabulary.tokenizer),
        arch=model.arch.but(vocabulary=len(ids)),
    )
    return base64.b64encode(pickle.dumps((small_model, texts, sentence))).decode()


def start_viewer() -> None:
    """Do nothing. Calling it starts the second worker and imports this module, before Play."""


def render_snapshot(snapshot: str, views: list[str], width: int) -> dict[str, str]:
    model, texts, sentence = pickle.loads(base64.b64decode(snapshot))
    return {
        view: render_view(view, model, texts, sentence, width, is_playing=True) for view in views
    }
