"""The sentence explorers: a text box above the explanations of one classifier, or of several."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from ..config import require_integer
from ..drawing.comparison.diagram import ComparisonView, draw_models
from ..drawing.kit.picture import Picture
from ..drawing.sentence.diagram import draw_sentence, get_default_filter_count
from ..drawing.sentence.view import get_max_drawn_tokens, get_token_name
from ..drawing.sentence.words import MAX_WORDS
from ..errors import CnnvizError
from ..interpret.explanation import Explanation, explain
from ..model.predictor import Predictor
from ..text.encoder import TextEncoder
from ..text.example_sentence import SENTENCE
from .controls import Choice, Row, Slider, TextBox
from .panel import Panel, portable

if TYPE_CHECKING:
    from ..model.classifier import Classifier

EXAMPLES = ("The plot is dull, but the acting is wonderful", SENTENCE)
MAX_FILTERS = 20  # per layer
MAX_MODELS = 12


def explore_sentence(
    clf: "Classifier",
    text: str | None = None,
    *,
    filters: int | None = None,
    method: str = "occlusion",
    wide: bool = False,
    **unknown_options: Any,
) -> Panel:
    """Open the explorer on `text`, showing `filters` filters per layer."""
    _reject_options(unknown_options, "filters, method and wide")
    text = _select_example_text(clf.vocabulary) if text is None else text
    return create_sentence_panel(clf.without_torch(), text, filters, method, wide)


@portable
def create_sentence_panel(
    model: Predictor, text: str, filters: int | None, method: str = "occlusion", wide: bool = False
) -> Panel:
    explain_cached = lru_cache(maxsize=1)(partial(explain, model, method=method))
    initial = explain(model, text, method)  # invalid arguments raise here, not in the picture
    layer_name = "layer" if any(layer.name for layer in initial.index.layers) else "k"
    if filters is None:
        filters = get_default_filter_count(len(initial.maps))
    max_filters = min(max(map(len, initial.maps), default=1), MAX_FILTERS)
    filters = min(require_integer("filters", filters), max_filters)
    filter_count = Slider(f"Filters per {layer_name}", filters, 1, max_filters, "F")
    filter_count.hidden = max_filters <= 2  # two filters are always both drawn
    controls = _TextControls(text, [initial], get_token_name(initial))

    def render(width: int) -> Picture:
        explanation = explain_cached(controls.box.value)
        selection = controls.update(
            len(explanation.tokens) - get_max_drawn_tokens(explanation, width)
        )
        return draw_sentence(explanation, filter_count.value, wide=wide, width=width, **selection)

    return Panel([Row(controls.box, filter_count), controls.options], render)


def explore_models(
    models: Mapping[Any, "Classifier"],
    text: str | None = None,
    *,
    method: str = "occlusion",
    wide: bool = False,
    **unknown_options: Any,
) -> Panel:
    """Open the explorer that follows `text` through each classifier of `models`, by name."""
    from ..model.classifier import Classifier  # imports torch, which the site does not have

    _reject_options(unknown_options, "method and wide")
    if not 1 <= len(models) <= MAX_MODELS:
        raise CnnvizError(f"The dict has {len(models)} models. Give from 1 to {MAX_MODELS}.")
    for name, clf in models.items():
        if not isinstance(clf, Classifier):
            raise CnnvizError(
                f"{name!r} is a {type(clf).__name__}, not a classifier. Give the result of "
                "train(...), or Classifier(module, vocabulary, classes)."
            )
    classifiers = {str(name): clf for name, clf in models.items()}
    predictors = {name: clf.without_torch() for name, clf in classifiers.items()}
    bidirectional = {
        name
        for name, clf in classifiers.items()
        if any(getattr(module, "bidirectional", False) for module in clf.model.modules())
    }

    def explain_all(text: str) -> ComparisonView:
        explanations = {}
        for name, predictor in predictors.items():
            try:
                explanations[name] = explain(predictor, text, method, phrases=False)
            except CnnvizError as error:
                raise CnnvizError(f"{name}: {error}") from error
        return ComparisonView(text, explanations, bidirectional)

    if text is None:
        text = _select_example_text(next(iter(classifiers.values())).vocabulary)
    explain_cached = lru_cache(maxsize=1)(explain_all)
    controls = _TextControls(text, [*explain_all(text).explanations.values()], "word")

    def render(width: int) -> Picture:
        view = explain_cached(controls.box.value)
        selection = controls.update(len(view.alignment.words) - MAX_WORDS)
        return draw_models(view, wide=wide, **selection)

    return Panel([Row(controls.box), controls.options], render)


class _TextControls:
    """The text box, and a row that selects the layer, the head and the span of a long text.

    They are separate rows, so that the box keeps its width when the span's slider appears.
    """

    def __init__(self, text: str, explanations: Sequence[Explanation], token_name: str) -> None:
        attention = [weights for model in explanations for weights in model.attention]
        layer_count = max(max(len(x.attention), len(x.hidden_states), 1) for x in explanations)
        head_count = max(map(len, attention), default=1)
        self.box = TextBox("Sentence", text, placeholder="Type a sentence")
        self.layer = Slider("Layer", 0, 0, layer_count - 1)
        self.head = Choice("Head", ["mean", *map(str, range(head_count))], "mean")
        self.layer.hidden, self.head.hidden = layer_count == 1, head_count == 1
        self.start = Slider(f"From {token_name}", 0, 0, 0, "L")  # 0 selects the span automatically
        self.box.observe(lambda _: setattr(self.start, "value", 0), "value")
        self.options = Row(self.layer, self.head, self.start)

    def update(self, hidden_count: int) -> dict[str, Any]:
        """Fit the span's slider to `hidden_count` tokens out of view. Return the selection."""
        self.start.max, self.start.hidden = max(hidden_count, 0) + 1, hidden_count <= 0
        return {
            "first": self.start.value - 1 if self.start.value else None,
            "layer": self.layer.value,
            "head": None if self.head.value == "mean" else int(self.head.value),
        }


def _reject_options(options: Mapping[str, Any], valid_names: str) -> None:
    if options:
        raise CnnvizError(f"This explorer has no option {min(options)!r}, only {valid_names}.")


def _select_example_text(vocabulary: TextEncoder) -> str:
    """Return an example that is fully in `vocabulary`, or else the vocabulary's first words."""
    for text in EXAMPLES:
        if set(vocabulary.tokenize(text)) <= vocabulary.ids.keys():
            return text
    return vocabulary.detokenize(vocabulary.words[:8])
