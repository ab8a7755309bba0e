"""Every shape in the sentence CNN, computed by formula. Nothing here runs a network.

    (N, L) → (N, L, D) → (N, 1, L, D) → (N, F, W_k, 1) → (N, F, 1, 1) → (N, 3F) → (N, C)
      ids    embedding   channel axis    convolution       pooling       join     logits

Convolution and pooling happen once for each region size k.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..config import Architecture, require_integer
from ..errors import CnnvizError
from .flow import Axis, Flow, Problem, Step
from .receptive import ReceptiveField, merge_fields
from .window import Window

ONE = Axis(1)
MAX_SIZE = 10**9  # for any one size
MAX_FIELD_ENTRIES = 100_000  # above this positions × k, receptive fields are not computed


def count_positions(window: Window, length: Any) -> Any:
    """W_k, the number of window positions. With no stride, padding or dilation: 1 + L − k."""
    return 1 + (length + 2 * window.padding - window.span) // window.stride


def format_window_count(window: Window, length: int) -> str:
    """The formula for W_k with values substituted."""
    slack = f"{length} + {2 * window.padding} − {window.span}"
    shifts = slack if window.stride == 1 else f"({slack}) // {window.stride}"
    dilated = f" (dilation {window.dilation}, span {window.span})" * (window.span > window.size)
    count = count_positions(window, length)
    return f"W_{window.size}{dilated} = 1 + {shifts} = {count}".replace("-", "−")


def get_window(arch: Architecture, region: Any) -> Window:
    return Window(region, arch.stride, arch.padding, arch.dilation)


def count_windows(arch: Architecture, region: Any, length: Any) -> Any:
    """W_k for a region size and a length, or arrays of them. Below 1, the filter does not fit."""
    return count_positions(get_window(arch, region), length)


def count_slots(arch: Architecture, region: int) -> int:
    """How many values pooling keeps of one feature map."""
    if not arch.pool.local:
        return arch.pool.size
    positions = max(count_windows(arch, region, arch.length), 1)
    return -(-positions // arch.pool.size)  # the last slot may cover fewer windows


def count_features(arch: Architecture) -> int:
    """The width of the concatenated features: 3F in the baseline."""
    return arch.filters * sum(count_slots(arch, region) for region in arch.regions)


def get_max_span(arch: Architecture) -> int:
    return get_window(arch, max(arch.regions)).span


def count_boundary_tokens(arch: Architecture) -> int:
    """Boundary tokens that a classifier adds per side, so that each kernel row sees each word."""
    return get_max_span(arch) - 1


def shapes(arch: Architecture | None = None, batch: int = 1) -> Flow:
    """The shape after each layer, for a batch of N sentences.

    If a filter does not fit, the flow stops there, and `.problems` says what would work.
    """
    return _build_flow(
        _validate_arguments(Architecture() if arch is None else arch, batch), int(batch)
    )


@lru_cache(maxsize=2)  # the explorer needs each flow for its picture and for its code
def _build_flow(arch: Architecture, batch: int) -> Flow:
    n, f = Axis(batch, "N", "N"), Axis(arch.filters, "F", "F")
    steps = _build_input_steps(arch, n)
    image = len(steps) - 1

    for k in arch.regions:
        positions = count_windows(arch, k, arch.length)
        if positions < 1:
            return Flow(
                _add_receptive_fields(steps), problems=(_explain_oversized_filter(arch, image),)
            )
        steps.append(
            Step(
                "convolution",
                (n, f, Axis(positions, f"W_{k}", "L"), ONE),  # as wide as D, so it only slides down
                inputs=(image,),
                formula=format_window_count(get_window(arch, k), arch.length),
                parameters=arch.filters * (k * arch.dim + 1),  # k × D weights and a bias each
                window=get_window(arch, k),
                weights=(f, Axis(k, "k", "L"), steps[image].axes[-1]),
            )
        )

    for index, k in enumerate(arch.regions, start=image + 1):
        steps.append(_build_pooling_step(arch, k, steps[index], index))

    features = count_features(arch)
    slots = features // arch.filters  # one for each region size, under 1-max pooling
    joined = Axis(features, f"{slots}F" if slots > 1 else "F", "F")
    pooled = tuple(range(len(steps) - len(arch.regions), len(steps)))
    formula = f"{joined} = {slots} × {arch.filters} = {features}" if slots > 1 else ""
    steps.append(Step("join", (n, joined), pooled, formula))

    c = Axis(arch.classes, "C", "C")
    formula = f"weights C × {joined} = {c.size} × {features}"
    steps.append(Step("logits", (n, c), (len(steps) - 1,), formula, c.size * (features + 1)))
    return Flow(_add_receptive_fields(steps), notes=_check_unfilled_slots(arch))


def count_parameters(arch: Architecture) -> int:
    """The network's weights and biases. It has them even at an L that its filters do not fit."""
    long_enough = arch.but(length=max(arch.length, get_max_span(arch)))
    return shapes(long_enough).parameters + arch.classes * (
        count_features(arch) - count_features(long_enough)
    )


def format_window_formula(window: Window) -> str:
    """The formula for W_k in letters, with only the terms that this window needs."""
    span = "k" if window.dilation == 1 else "span"
    slack = f"L + 2·padding − {span}"
    rule = f"W_k = 1 + {slack}" if window.stride == 1 else f"W_k = 1 + ({slack}) // stride"
    return rule if window.dilation == 1 else f"{rule}, where span = dilation·(k − 1) + 1"


def _build_input_steps(arch: Architecture, n: Axis) -> list[Step]:
    """From word ids to the one-channel image that Conv2d expects."""
    length = Axis(arch.length, "L", "L")
    ids = Step("word ids", (n, length), item_bytes=8)
    v, d = Axis(arch.vocabulary, "V", "V"), Axis(arch.dim, "D", "D")
    if arch.one_hot:
        words = Step("one-hot", (n, length, v), (0,))
        return [ids, words, Step("channel axis", (n, ONE, length, v), (1,))]

    embedding_size = arch.vocabulary * arch.dim
    formula = f"table V × D = {arch.vocabulary} × {arch.dim}"
    words = Step("embedding", (n, length, d), (0,), formula, embedding_size, weights=(v, d))
    if arch.channels == 1:
        return [ids, words, Step("channel axis", (n, ONE, length, d), (1,))]
    return [
        ids,
        words,
        Step("frozen copy", (n, length, d), (0,), parameters=embedding_size),
        Step("two channels", (n, Axis(2), length, d), (1, 2)),
        Step("their sum", (n, ONE, length, d), (3,)),
    ]


def _build_pooling_step(arch: Architecture, k: int, feature_map: Step, index: int) -> Step:
    n, f, positions, _ = feature_map.axes
    slots, size = count_slots(arch, k), arch.pool.size
    if not arch.pool.local:  # keeps the same number of values whatever L is
        window = Window(positions.size)
        return Step(f"{size}-max pool", (n, f, Axis(slots), ONE), (index,), window=window)
    return Step(
        arch.pool.kind.replace("-", " "),
        (n, f, Axis(slots, f"P_{k}", "L"), ONE),
        inputs=(index,),
        formula=f"P_{k} = ceil({positions.size} / {size}) = {slots}",
        window=Window(size, stride=size),
    )


def _add_receptive_fields(steps: list[Step]) -> tuple[Step, ...]:
    """Return `steps` with their receptive fields filled in."""
    length = steps[0].shape[1]
    if max([length, *(s.shape[2] * s.window.size for s in steps if s.window)]) > MAX_FIELD_ENTRIES:
        return tuple(steps)
    fields = [ReceptiveField.from_length(length)]
    for step in steps[1:]:
        sources = [fields[n] for n in step.inputs]
        if not any(axis.letter == "L" for axis in step.axes):
            fields.append(merge_fields([source.pool_all() for source in sources], 1))
        elif step.window:
            fields.append(sources[0].apply_window(step.window, step.shape[2]))
        else:
            fields.append(sources[0])
    return tuple(replace(step, reads=field) for step, field in zip(steps, fields, strict=True))


def _explain_oversized_filter(arch: Architecture, image: int) -> Problem:
    """Explain the widest filter, since a setting that fits it fits all the others."""
    k = max(arch.regions)
    rows = arch.length + 2 * arch.padding
    missing = get_max_span(arch) - rows
    dilated = f", dilated to span {get_max_span(arch)} words," if get_max_span(arch) > k else ""
    padded = f" ({rows} rows with its padding)" if arch.padding else ""
    message = (
        f"A filter of k = {k}{dilated} does not fit in a sentence of L = {arch.length}{padded}: "
        f"{format_window_count(get_window(arch, k), arch.length)}, so it has no window to read.\n"
        f"The nearest settings that work: L = {arch.length + missing}, "
        f"or padding = {arch.padding + (missing + 1) // 2}, "
        f"or no region size above k = {(rows - 1) // arch.dilation + 1}."
    )
    return Problem(message, step=image, axis=2, window=get_window(arch, k))


def _check_unfilled_slots(arch: Architecture) -> tuple[Problem, ...]:
    k = max(arch.regions)
    positions = count_windows(arch, k, arch.length)
    if count_slots(arch, k) <= positions:
        return ()
    message = (
        f"{arch.pooling} pooling keeps {arch.pool.size} values of each feature map, "
        f"but W_{k} is only {positions}. The slots left over are filled with 0."
    )
    return (Problem(message, kind="note"),)


def _validate_arguments(arch: Architecture, batch: int) -> Architecture:
    if not isinstance(arch, Architecture):
        raise CnnvizError(
            f"shapes needs an Architecture, not a {type(arch).__name__}. "
            "For the shapes in a model of your own, use trace(module, ids)."
        )
    sizes = [size for size in vars(arch).values() if isinstance(size, int)]
    if max(require_integer("batch", batch), arch.pool.size, *arch.regions, *sizes) > MAX_SIZE:
        raise CnnvizError(f"`batch` or a size in `arch` is above {MAX_SIZE:,}. Use a lower value.")
    return arch
