"""Controls on the arguments of a function that builds a module, above its receptive field."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import torch
from torch import nn

from ..dimensions.flow import Flow, Problem
from ..errors import CnnvizError
from ..text.example_sentence import CONTINUED
from ..text.tokens import DEFAULT_TOKENIZER, tokenize
from ..tracing.trace import trace_shapes
from .flows import Description, FlowExplorer, explore_flows

MAX_TOKENS = 100
CLASS_COUNT = 2
DEFAULT_SLIDER_MAX = 5


def explore_builder(
    build: Callable[..., nn.Module],
    text: str = CONTINUED,
    *,
    tokenizer: str = DEFAULT_TOKENIZER,
    **settings: Any,
) -> FlowExplorer:
    """Build the module again whenever a control moves, and run it on `text`.

    Each of `settings` is `(low, high)` for a slider, a list for a menu, or an initial value.
    """
    words = tokenize(text, tokenizer) if isinstance(text, str) else []
    if not 0 < len(words) <= MAX_TOKENS:
        raise CnnvizError(
            f"The text has {len(words)} tokens. Give a sentence of 1 to {MAX_TOKENS}."
        )
    parameters = inspect.signature(build).parameters
    if unknown := sorted(settings.keys() - parameters.keys()):
        raise CnnvizError(
            f"There is no argument {unknown[0]!r}. Use one of: {', '.join(parameters)}."
        )
    constants, controls, menus = {}, {}, {}
    ids, required_sizes = torch.arange(2, len(words) + 2)[None], [len(words) + 2, CLASS_COUNT]
    for name, parameter in parameters.items():
        value = settings.get(name, parameter.default)
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if value is parameter.empty:  # V and then C, the arguments that `train` passes
            if not required_sizes:
                raise CnnvizError(f"The argument {name!r} needs a default, or a value: {name}=3.")
            constants[name] = required_sizes.pop(0)
        elif options := _get_menu_options(parameter, value, name in settings):
            menus[name] = {_format_option(option): option for option in options}
            initial = parameter.default if isinstance(value, list) else value
            controls[name] = (
                name,
                list(menus[name]),
                _format_option(initial if initial in options else options[0]),
            )
        elif slider := _describe_slider(name, parameter.default, value, name in settings):
            controls[name] = slider
        else:
            constants[name] = value

    def compute_flow(**values: Any) -> Flow:
        selected = {name: menus[name][x] if name in menus else x for name, x in values.items()}
        try:
            with torch.random.fork_rng([]):
                module = build(**constants, **selected)
        except Exception as error:  # display it: a widget callback would swallow it
            return Flow((), (Problem(f"The function raises {type(error).__name__}: {error}"),))
        if not isinstance(module, nn.Module):
            return Flow((), (Problem(f"The function returns {module!r:.40}, not an nn.Module."),))
        return trace_shapes(module.eval(), ids)

    return explore_flows(compute_flow, controls, tuple(words))


def _get_menu_options(parameter: inspect.Parameter, value: Any, is_explicit: bool) -> list[Any]:
    if isinstance(value, bool):
        return [False, True]
    if get_origin(parameter.annotation) is Literal and not isinstance(value, list):
        return list(get_args(parameter.annotation))
    return value if is_explicit and isinstance(value, list) else []


def _describe_slider(name: str, default: Any, value: Any, is_explicit: bool) -> Description | None:
    letter = "L" if name == "k" else ""
    if type(value) is int:
        return name, value, min(value, 1), DEFAULT_SLIDER_MAX, letter
    if is_explicit and isinstance(value, tuple) and [type(end) for end in value] == [int, int]:
        low, high = sorted(value)
        return (
            name,
            min(max(default, low), high) if type(default) is int else low,
            low,
            high,
            letter,
        )
    return None


def _format_option(option: Any) -> str:
    if isinstance(option, bool):
        return "on" if option else "off"
    return getattr(option, "__name__", str(option))
