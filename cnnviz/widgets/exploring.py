"""`explore`: dispatch to the explorer for the type of its argument."""

from collections.abc import Mapping
from typing import Any

from ipywidgets import Widget

from ..config import Architecture
from ..errors import CnnvizError


def explore(subject: Any = None, *inputs: Any, **options: Any) -> Widget:
    """Open a live picture.

    - `explore(arch)`: sliders for every size of an Architecture.
    - `explore(module, ids)`: sliders for N and L on your own nn.Module. It takes the inputs
      that `trace` does.
    - `explore(build, text)`: controls on the arguments of a function that builds a module, and
      its receptive field over the text.
    - `explore(clf)` or `explore(clf, text)`: type a sentence and follow it to the logits.
    - `explore({"CNN": a, "LSTM": b}, text)`: the same sentence through several classifiers.
    """
    # Each explorer is imported only when asked for: the first one does not need torch.
    if subject is None or isinstance(subject, Architecture):
        from .shapes import explore_shapes

        return explore_shapes(subject, **options)

    from torch import nn

    from ..model.classifier import Classifier

    if isinstance(subject, Classifier):
        from .sentence import explore_sentence

        return explore_sentence(subject, *inputs, **options)
    if isinstance(subject, Mapping):
        from .sentence import explore_models

        return explore_models(subject, *inputs, **options)
    if isinstance(subject, nn.Module):
        from .module import explore_module

        return explore_module(subject, *inputs, **options)
    if callable(subject):
        from .building import explore_builder

        return explore_builder(subject, *inputs, **options)
    raise CnnvizError(
        f"Cannot explore a {type(subject).__name__}. "
        "Give an Architecture, a trained classifier or a dict of them, "
        "an nn.Module with a batch of ids, or a function that builds one."
    )
