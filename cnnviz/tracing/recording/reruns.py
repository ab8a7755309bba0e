"""The extra forward passes of a diagnosis: at another N, at another L, with other sentences."""

import math
from functools import cached_property
from itertools import count

import torch
from torch import Tensor

from ..axes.propagation import infer_layouts
from .calls import ModuleCall
from .operations import Op, Patch
from .recorder import record_run
from .run import Run

FIXED_ROW = 1  # the sentence that stays the same when the others are replaced


class Reruns:
    """Runs the module in eval mode on copies of one input sentence, on demand."""

    def __init__(self, run: Run) -> None:
        self.module, self.caller, self.call = run.module, run.caller, run.call
        self.generator = torch.Generator().manual_seed(0)
        words, axes = run.call.primary.value, run.call.primary.axes
        from_words = run.find_descendants(0)
        lookups = [
            op for op in run.attempted_ops if op.name == "embedding" and from_words & {*op.inputs}
        ]
        # Position and segment ids that derive from a padding mask do not limit the word ids.
        lookups = [op for op in lookups if not _derives_from_mask(run, op)] or lookups
        self.is_embedded = not lookups and words.is_floating_point()
        self.pad_id = (lookups[0].get_argument(2, "padding_idx") if lookups else None) or 0
        id_limit = max(int(words.nan_to_num(0, 0, 0).max()), 1) + 1
        self.vocabulary_size = min((op.tensors[1].shape[0] for op in lookups), default=id_limit)

        valid_mask = (words != self.pad_id).movedim((axes.index("N"), axes.index("L")), (0, 1))
        valid_mask = valid_mask.reshape(*valid_mask.shape[:2], -1).any(2)  # (N, L)
        self.row, self.length = int(valid_mask.sum(1).argmax()), run.sizes["L"]
        self.columns = valid_mask[self.row].nonzero()[:, 0].tolist()

        # A prime that occurs in no shape cannot equal or divide another size by coincidence.
        used_sizes = {size for op in run.ops for size in op.shape}
        fallback = 19 if run.sizes["N"] == 17 else 17
        self.batch_size = next((n for n in (5, 7, 11, 13) if n not in used_sizes), fallback)
        self.other_length = next(
            n
            for n in count(self.length + 2)
            if n not in {*used_sizes, self.batch_size}
            if _is_prime(n)
        )

        # With few features, max pooling can hide a changed value by chance.
        is_small = sum(math.prod(op.shape) for op in run.ops) < 20_000 * run.sizes["N"]
        self.trial_count = 3 if is_small else 1

    @cached_property
    def batch_run(self) -> Run:
        """A run at another N."""
        return self.run_at(self.batch_size, self.length)

    @cached_property
    def longer_run(self) -> Run:
        """A run at another N and a larger L."""
        return self.run_at(self.batch_size, self.other_length)

    @property
    def failed_on_unresized_input(self) -> bool:
        """Whether `batch_run` failed on an input that kept its size, as its axes are unknown."""
        is_single = self.call.sizes["N"] == 1  # then an axis of N·L looks like one of L
        unresized = {
            index
            for index, item in enumerate(self.call.tensor_inputs)
            if item.value.dim() and "N" not in item.axes and (is_single or "L" not in item.axes)
        }
        run = self.batch_run
        ancestors = run.find_ancestors(*run.final_indices) if run.failed_op else []
        return any(op.index in unresized for op in ancestors)

    def run_at(self, batch_size: int, length: int) -> Run:
        """Run `batch_size` copies of the sentence, truncated or repeated to `length`."""
        return self._record(self._tile_sentence(batch_size, length))

    def infer_layouts(self, run: Run, *others: Run) -> Run:
        """Name the axes of `run`, and verify them against the reruns that got at least as far."""
        reruns = [other for other in (self.batch_run, self.longer_run, *others) if other is not run]
        min_ops = len(run.ops) if run.failed_op else math.inf
        return infer_layouts(run, [r for r in reruns if not r.failed_op or len(r.ops) >= min_ops])

    def run_patched(self, patch: Patch) -> Run:
        """Repeat `batch_run` with `patch` active."""
        return record_run(self.module, self.batch_run.call, self.caller, is_rerun=True, patch=patch)

    def run_with_other_rows(self) -> Run:
        """Repeat `batch_run` with random words in every row but `FIXED_ROW`."""
        call = self.batch_run.call
        words, dim = self._sample_words(call.primary.value), call.primary.axes.index("N")
        words.select(dim, FIXED_ROW).copy_(call.primary.value.select(dim, FIXED_ROW))
        call = call.replace_words(words)
        if not self.batch_run.used_rng:
            # A shorter first sentence exposes a sort by length that is never undone.
            lengths = [max(self.length - 2, 1), *[self.length] * (self.batch_size - 1)]
            if not (run := self._record(call.pad_beyond(lengths, self.pad_id))).failed_op:
                return run
        return self._record(call)

    def run_unpadded_and_padded(self) -> tuple[Run, Run]:
        """Run random sentences, and then the same ones padded to fit a longer first sentence."""
        batch_size = self.trial_count * self.batch_size
        call = self._sample_batch(batch_size, self.other_length)
        unpadded = call.select(range(batch_size), range(self.length))
        lengths = [self.other_length, *[self.length] * (batch_size - 1)]
        padded = call.pad_beyond(lengths, self.pad_id)
        return self.infer_layouts(self._record(unpadded)), self._record(padded)

    def run_unpadded_and_half_padded(self) -> tuple[Run, Run]:
        """Run random sentences at the original L, and then with half of each turned to padding."""
        call = self._sample_batch(self.batch_size, self.length)
        lengths = [self.length, *[max(self.length // 2, 1)] * (self.batch_size - 1)]
        padded = call.pad_beyond(lengths, self.pad_id)
        return self.infer_layouts(self._record(call)), self.infer_layouts(self._record(padded))

    def run_with_shared_first_word(self) -> Run:
        """Run random sentences that all start with the same word."""
        call = self._sample_batch(self.batch_size, self.length)
        words, axes = call.primary.value, call.primary.axes
        by_row = words.movedim((axes.index("N"), axes.index("L")), (0, 1))  # a view
        by_row[1:, 0] = by_row[0, 0].clone()
        return self.infer_layouts(self._record(call))

    def run_original_and_shuffled(self, length: int) -> tuple[Run, Run]:
        """Run random sentences, and then again with all but their first and last word reversed."""
        call = self._sample_batch(self.batch_size, length)
        columns = [0, *range(length - 2, 0, -1), length - 1]
        words = call.primary.select(range(self.batch_size), columns)
        return self._record(call), self._record(call.replace_words(words))

    def _sample_batch(self, batch_size: int, length: int) -> ModuleCall:
        call = self._tile_sentence(batch_size, length)
        return call.replace_words(self._sample_words(call.primary.value))

    def _tile_sentence(self, batch_size: int, length: int) -> ModuleCall:
        if not self.columns:  # the input is all padding
            self.call = self.call.replace_words(self._sample_words(self.call.primary.value))
            self.columns = list(range(self.length))
        columns = [self.columns[n % len(self.columns)] for n in range(length)]
        return self.call.select([self.row] * batch_size, columns)

    def _record(self, call: ModuleCall) -> Run:
        return record_run(self.module, call, self.caller, is_rerun=True)

    def _sample_words(self, like: Tensor) -> Tensor:
        """Return random ids other than `pad_id`, or random vectors, shaped like `like`."""
        if self.is_embedded:
            return torch.rand(like.shape, generator=self.generator).to(like)
        max_id = self.vocabulary_size - 1
        ids = torch.randint(max(max_id, 1), like.shape, generator=self.generator)
        return (ids + (ids >= self.pad_id)).clamp(max=max(max_id, 0)).to(like)


def _derives_from_mask(run: Run, op: Op) -> bool:
    return any(ancestor.dtype == torch.bool for ancestor in run.find_ancestors(*op.inputs))


def _is_prime(n: int) -> bool:
    return all(n % divisor for divisor in range(2, math.isqrt(n) + 1))
