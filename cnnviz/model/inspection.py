"""Build a module's `ModelSpec`, from the signature of its `forward` and from trial runs."""

import inspect
import re
import traceback
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from ..dimensions.flow import Problem
from ..errors import CnnvizError
from ..text.encoder import TextEncoder
from .adapter import ModelAdapter, get_scores
from .devices import evaluation_mode, fixed_seed, run_on_cpu
from .hooks import OperationObserver, capture_calls
from .spec import ModelSpec

DEFAULT_LENGTH, LONG_LENGTH = 40, 640
MAX_CONVENTIONS = 60
_MASKS = ("mask", "mask.long", "mask.float", "mask.T", "padding_mask")
# The inputs to try for a parameter of `forward`, by its name. The first match counts.
_INPUTS_BY_NAME = {
    "offset": ("offsets",),
    "^batch_?size$": ("batch_size",),
    "pad.*mask|mask.*pad": ("padding_mask", *_MASKS[:-1]),
    "attention_mask": ("mask.long", "mask", *_MASKS[2:]),
    "mask": _MASKS,
    r"(^|_)len(s|gths?)?($|_)|seqlen": ("lengths",),
}
_OTHER_MASK_NAMES = "^(src|tgt|head|attn|causal|memory|decoder_.*)_mask$"
_FIXED_LENGTH_REMEDY = (
    "If it is built for one L, such as 32, give its class the attribute "
    'cnnviz_spec = {"min_length": 32, "max_length": 32}.'
)


def inspect_module(
    module: nn.Module,
    encoder: TextEncoder,
    class_count: int,
    overrides: Mapping[str, Any],
    length: int = DEFAULT_LENGTH,
    long_length: int = LONG_LENGTH,
) -> ModelSpec:
    """Return the module's spec, or raise a CnnvizError that says why it cannot classify.

    `length` is tried first. A module that takes `long_length` is assumed to take any length.
    """
    overrides = {**getattr(module, "cnnviz_spec", {}), **overrides}
    with run_on_cpu(module), fixed_seed(None), evaluation_mode(module):
        inspector, length = _find_calling_convention(
            module, encoder, class_count, overrides, length
        )
        inspector = inspector.with_fields(**inspector.find_layers(length) | overrides)
        if "min_length" not in overrides:
            inspector = inspector.with_fields(min_length=inspector.find_min_length(length))
        if "max_length" not in overrides:
            max_length = inspector.find_max_length(length, max(long_length, LONG_LENGTH))
            inspector = inspector.with_fields(max_length=max_length)
            inspector.require_several_windows()
        if "fill_id" not in overrides:
            inspector.require_consecutive_lengths()
            inspector = inspector.with_fields(fill_id=inspector.find_fill_id())
        min_batch_size = inspector.find_min_batch_size(length)
        return inspector.spec.but(**{"min_batch_size": min_batch_size} | overrides)


@dataclass(frozen=True)
class Inspector:
    """Trial runs of a module under one calling convention."""

    module: nn.Module
    encoder: TextEncoder
    class_count: int
    spec: ModelSpec

    def with_fields(self, **fields: Any) -> "Inspector":
        return replace(self, spec=self.spec.but(**fields))

    def generate_batch(self, length: int, batch_size: int = 3) -> tuple[Tensor, Tensor]:
        return generate_ids(self.encoder, batch_size, length), torch.full((batch_size,), length)

    def try_call(self, ids: Tensor, lengths: Tensor) -> Tensor | None:
        """Return the logits, or None unless there is a finite one for each sentence and class."""
        with suppress(Exception):  # whatever it was, `refuse` will explain it
            logits: Tensor = ModelAdapter(self.module, self.spec)(ids.clone(), lengths)
            if logits.shape == (len(ids), self.class_count) and logits.isfinite().all():
                return logits
        return None

    def accepts(self, length: int) -> bool:
        batch_size = 3 if length == 2 else 2  # with N = L, exchanged axes would go unnoticed
        return self.try_call(*self.generate_batch(length, batch_size)) is not None

    def match_output(self, length: int) -> "Inspector | None":
        """Find the scores in the module's output. Return None if it does not run at `length`."""
        ids, lengths = self.generate_batch(length, 4 if length == 3 else 3)
        first_input, other_inputs = ModelAdapter(self.module, self.spec).build_inputs(ids, lengths)
        try:
            output = self.module(first_input, **other_inputs)
        except Exception:
            return None
        scores_by_key = _list_float_tensors(output)
        for key, scores in scores_by_key.items():
            if scores.shape == (len(ids), self.class_count):
                return self.with_fields(output_key=key)
        for key, scores in scores_by_key.items():
            if self.class_count == 2 and scores.shape in [(len(ids),), (len(ids), 1)]:
                return self.with_fields(output_key=key, has_single_output=True)
        return self

    def measure_input_use(self, length: int) -> tuple[bool, bool]:
        """Return whether the words change the logits, and whether padding leaves them alone."""
        ids, lengths = self.generate_batch(length)
        padded_ids = nn.functional.pad(ids, (0, 2), value=self.encoder.pad_id)
        logits = self.try_call(ids, lengths)
        reads_words = not _are_close(logits, self.try_call(ids.roll(1, 0), lengths), 1e-6)
        ignores_padding = _are_close(logits, self.try_call(padded_ids, lengths), 1e-5)
        return reads_words, ignores_padding

    def find_layers(self, length: int) -> dict[str, Any]:
        """Find the word embeddings, the output layer, and the activation that follows it."""
        ids, lengths = self.generate_batch(length)
        results: list[Tensor] = []
        operation_names: set[str] = set()

        def record_operation(function: Any, args: Any, kwargs: Any, result: Any) -> None:
            operation_names.add(getattr(function, "__name__", ""))
            if isinstance(result, Tensor) and result.numel() <= len(ids) * self.class_count:
                results.append(result.clone())

        layer_types = nn.Embedding | nn.EmbeddingBag | nn.Linear
        with capture_calls(self.module, layer_types) as calls, OperationObserver(record_operation):
            scores = ModelAdapter(self.module, self.spec).compute_scores(ids, lengths)
        linear_calls = [call for call in calls if isinstance(call.layer, nn.Linear)]
        if linear_calls and linear_calls[-1].output.shape[-1] == scores.shape[1]:
            results.append(linear_calls[-1].output)  # it may score every position
        outputs = [call.path for call in linear_calls if call.output.numel() == scores.numel()]

        valid_ids = {*ids.flatten().tolist(), *self.encoder.special_ids}
        embeddings = [
            call.path
            for call in calls
            if not isinstance(call.layer, nn.Linear)
            and {*call.input.flatten().tolist()} <= valid_ids
            and call.input.max() == ids.max()
        ]
        return {
            "embeddings": tuple(dict.fromkeys(embeddings)),
            "output_layer": outputs[-1] if outputs else None,
            "output_activation": _find_activation(scores, results),
            "has_convolutions": any(name.startswith("conv") for name in operation_names),
        }

    def find_min_length(self, length: int) -> int:
        """Return the smallest valid L, given that `length` is valid."""
        return 1 + bisect_left(range(1, length), True, key=self.accepts)

    def find_max_length(self, length: int, long_length: int) -> int | None:
        """Return the largest valid L, or None if neither the module nor the tokenizer has one."""
        min_length = self.spec.min_length
        long_length = self.encoder.max_length or max(long_length, 4 * min_length)
        if self.accepts(long_length):
            return self.encoder.max_length
        longer = range(length + 1, long_length)
        max_length = length + bisect_left(longer, True, key=lambda n: not self.accepts(n))
        # A pool that is built for one L still runs on a longer text, and ignores its later words.
        ids, lengths = self.generate_batch(max_length)
        new_tail = torch.cat([ids[:, :min_length], ids[:, min_length:].roll(1, 0)], dim=1)
        ignores_tail = _are_close(self.try_call(ids, lengths), self.try_call(new_tail, lengths), 0)
        # A backward RNN may still read them, but one window fits exactly from L to 2L − 1.
        return min_length if ignores_tail or max_length == 2 * min_length - 1 else max_length

    def find_fill_id(self) -> int | None:
        """A module that masks or packs its padding may fail when nothing else is left."""
        padding = torch.full((3, max(self.spec.min_length, 1)), self.encoder.pad_id)
        takes_padding = self.try_call(padding, torch.ones(3, dtype=torch.long)) is not None
        return None if takes_padding else self.encoder.occlusion_id

    def require_consecutive_lengths(self) -> None:
        """Refuse a module that fails at some of the lengths just above its `min_length`."""
        first = max(self.spec.min_length, 1)
        for length in range(first, self.spec.clip_length(first + 4) + 1):
            if not self.accepts(length):
                self.refuse(length, remedy=_FIXED_LENGTH_REMEDY)

    def require_several_windows(self) -> None:
        """Refuse a module that runs only where W = 1, since an axis of size 1 broadcasts."""
        if (length := self.spec.min_length) != self.spec.max_length:
            return
        with capture_calls(self.module, nn.Conv1d | nn.Conv2d) as calls:
            self.try_call(*self.generate_batch(length))
        if calls and all(call.output.shape[2:].numel() == 1 for call in calls):
            self.refuse(2 * length, remedy=_FIXED_LENGTH_REMEDY)

    def find_min_batch_size(self, length: int) -> int:
        """Refuse a module whose logits for a sentence depend on the rest of the batch."""
        length = self.spec.clip_length(length)
        ids, lengths = self.generate_batch(length)
        logits = self.try_call(ids, lengths)
        for min_batch_size in (1, 2):
            alone = self.with_fields(min_batch_size=min_batch_size).try_call(ids[1:2], lengths[:1])
            if logits is not None and _are_close(logits[1:2], alone, 1e-3):
                return min_batch_size
        self.refuse(length)

    def diagnose(self, length: int) -> list[Problem]:
        """Trace the module, and return the problems that it has at `length`."""
        from ..tracing.trace import trace  # slow to import, and a valid module rarely needs it

        batch = self.generate_batch(length, 4 if length == 3 else 3)
        first_input, other_inputs = ModelAdapter(self.module, self.spec).build_inputs(*batch)
        axes = {"ids": "N L", "ids.T": "L N"}.get(self.spec.first_input)
        with torch.enable_grad():
            flow = trace(self.module, first_input, axes=axes, **other_inputs)
        return [problem for problem in flow.problems if not problem.at or problem.at[1] == length]

    def refuse(
        self, length: int, problems: list[Problem] | None = None, remedy: str = ""
    ) -> NoReturn:
        problems = problems or [p for p in self.diagnose(length) if p.kind != "unused"]
        reasons = [*map(format_problem, problems)] or [
            f"For ids of shape (N, L) = (3, {length}) it must return finite logits, "
            f"(N, C) = (3, {self.class_count}), in which no row depends on another."
        ]
        heading = f"{type(self.module).__name__} cannot work as a classifier."
        advice = f"For the picture, build one and trace it: viz.trace(module, (3, {length}))."
        raise CnnvizError("\n".join([heading, *reasons, advice, remedy]).strip())


def generate_ids(encoder: TextEncoder, batch_size: int, length: int) -> Tensor:
    """Return seeded random word ids, with the largest among them."""
    ids = np.random.default_rng(0).choice(encoder.word_ids, (batch_size, length))
    ids[0, 0] = encoder.word_ids[-1]
    return torch.from_numpy(ids).long()


def format_problem(problem: Problem) -> str:
    location = f"Line {problem.line}: {problem.source}\n" if problem.line else ""
    return location + problem.message


def find_forward_frame(error: BaseException) -> traceback.FrameSummary | None:
    """Return the innermost line of a user's `forward` in the traceback of `error`."""
    library_directories = str(Path(torch.__file__).parent), str(Path(__file__).parent)
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.name == "forward" and not frame.filename.startswith(library_directories):
            return frame
    return None


def _find_calling_convention(
    module: nn.Module, encoder: TextEncoder, class_count: int, overrides: Any, default_length: int
) -> tuple[Inspector, int]:
    """Return the best convention at the first length where any works, and that length."""
    conventions = islice(_list_conventions(module), MAX_CONVENTIONS)
    specs = dict.fromkeys(spec.but(**overrides) for spec in conventions)
    candidates = [Inspector(module, encoder, class_count, spec) for spec in specs]
    default_length = candidates[0].spec.clip_length(default_length)
    running = []  # the conventions and lengths that raise no exception
    for length in chain([default_length], _list_likely_lengths(module)):
        input_use = {}
        for candidate in candidates:
            if (match := candidate.match_output(length)) is None:
                continue
            match = match.with_fields(**overrides)
            running.append((match, length))
            if not match.accepts(length):
                continue
            if not match.spec.other_inputs:
                return match, length
            # An inverted mask runs too, but it hides the words and shows the padding.
            input_use[match.spec] = match.measure_input_use(length)
            if all(input_use[match.spec]):
                return match, length
        if input_use:
            best_spec = max(input_use, key=input_use.__getitem__)
            return Inspector(module, encoder, class_count, best_spec), length
    # A length at which it does not even run would hide the true fault.
    inspector, length = next(
        (pair for pair in running if pair[0].spec.first_input == candidates[0].spec.first_input),
        (candidates[0], default_length),
    )
    inspector.refuse(length)


def _list_conventions(module: nn.Module) -> Iterator[ModelSpec]:
    """Yield the ways to call `forward` that its signature allows, the likeliest first."""
    parameters = list(inspect.signature(module.forward).parameters.values())[1:]
    options = {p.name: kinds for p in parameters if (kinds := _list_input_kinds(p))}
    for kinds in product(*options.values()):
        other_inputs = tuple((n, kind) for n, kind in zip(options, kinds, strict=True) if kind)
        first_inputs = ["ids", "ids.T"] if options else ["ids", "ids.T", "ids, lengths"]
        for first_input in ["ids.flat"] if "offsets" in kinds else first_inputs:
            yield ModelSpec(first_input, other_inputs)


def _list_input_kinds(parameter: inspect.Parameter) -> tuple[str, ...]:
    """Return the inputs to try for one parameter of `forward`. "" leaves it at its default."""
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        return ()
    name = parameter.name.lower()
    kinds = next((v for pattern, v in _INPUTS_BY_NAME.items() if re.search(pattern, name)), ())
    if parameter.default is parameter.empty:
        return kinds or (("zeros",) if "type" in name else ("lengths", *_MASKS, "none"))
    if kinds and parameter.default is None:
        # Of several optional masks, only the one for padding is ours to give.
        return ("", *kinds) if re.search(_OTHER_MASK_NAMES, name) else (*kinds, "")
    return ()


def _list_likely_lengths(module: nn.Module) -> Iterator[int]:
    """The L of a module that is built for one is small, or round, or follows from its sizes."""
    # L = 1 is left out, since it broadcasts against a table of positions of any size.
    yield from [*range(2, 201), *range(250, 1001, 50), *range(256, 2049, 128)]
    settings = (value for layer in module.modules() for value in vars(layer).values())
    sizes = {value for value in settings if type(value) is int and value > 0}
    window_counts = {size // part for size in sizes for part in {1, *sizes} if not size % part}
    yield from sorted({w + k for w in window_counts if 190 < w <= 2048 for k in range(7)})


def _list_float_tensors(output: Any) -> dict[str | int | None, Tensor]:
    """Return the tensors of a module's output that could be its scores, by their `output_key`."""
    keys: list[Any] = [None, "logits"]
    if isinstance(output, Mapping | tuple | list):
        keys += output.keys() if isinstance(output, Mapping) else range(len(output))
    tensors = {}
    for key in keys:
        with suppress(TypeError, LookupError, AttributeError):
            tensors[key] = get_scores(output, key)
    return {key: tensor for key, tensor in tensors.items() if tensor.is_floating_point()}


def _find_activation(scores: Tensor, results: list[Tensor]) -> str | None:
    """Return the function that gave `scores`. `results` are tensors computed on the way to them."""
    for result in results:
        # However the sigmoid was written, each score is the sigmoid of one of the result's values.
        differences = (scores.reshape(-1, 1) - result.flatten().sigmoid()).abs()
        if (differences < 1e-6).any(1).all() and scores.any():
            return "sigmoid"
    sums_to_one = _are_close(scores.abs().sum(1), torch.ones(1), 1e-4)
    return "softmax" if scores.shape[1] > 1 and sums_to_one else None


def _are_close(first: Tensor | None, second: Tensor | None, tolerance: float) -> bool:
    if first is None or second is None:
        return False
    return torch.allclose(first.double(), second.double(), 10 * tolerance, tolerance)
