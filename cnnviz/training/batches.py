"""Dividing the training rows into batches, in a new order for each epoch."""

import math

import numpy as np

from ..backends.trainer import EpochOrder
from ..config import Recipe
from ..text.encoder import TextEncoder
from ..text.sentences import Sentences, to_offsets

MIN_DEFAULT_STEPS, MIN_DEFAULT_EPOCHS = 400, 25  # a small corpus has a step or two in an epoch
MIN_BATCH_SIZE = 4  # that min_steps can give; batch norm fails on a single row
BATCHES_PER_BUCKET = 20  # sorting all the rows would give each epoch the same batches


def get_epoch_shape(row_count: int, recipe: Recipe) -> tuple[int, int]:
    """Return the number of steps in an epoch, and the batch size."""
    batch_size = min(recipe.batch, max(row_count // recipe.min_steps, MIN_BATCH_SIZE))
    return math.ceil(row_count / batch_size), batch_size


class BatchSampler:
    """`by_length` puts similar lengths together. That saves a module the work of most padding, and
    gives one that does not mask it much the same input as it will get when predicting.
    """

    def __init__(
        self, sentences: Sentences, encoder: TextEncoder, recipe: Recipe, by_length: bool
    ) -> None:
        self.sentences, self.encoder, self.by_length = sentences, encoder, by_length
        self.word_dropout, self.random = recipe.word_dropout, np.random.default_rng(recipe.seed)
        self.step_count, self.batch_size = get_epoch_shape(len(sentences), recipe)
        default_epochs = max(MIN_DEFAULT_EPOCHS, math.ceil(MIN_DEFAULT_STEPS / self.step_count))
        self.max_epochs = recipe.epochs or default_epochs

    def shuffle(self) -> EpochOrder:
        rows = self.random.permutation(len(self.sentences))
        offsets = (np.arange(self.step_count + 1) * self.batch_size).clip(max=len(rows))
        if self.by_length:
            buckets = np.arange(len(rows)) // (self.batch_size * BATCHES_PER_BUCKET)
            rows = rows[np.lexsort((self.sentences.lengths[rows], buckets))]
            batches = np.array_split(rows, self.step_count)  # evenly, so none is a single row
            batches = [batches[index] for index in self.random.permutation(self.step_count)]
            rows, offsets = np.concatenate(batches), to_offsets(np.array([*map(len, batches)]))
        if not self.word_dropout:
            return EpochOrder(rows, offsets)
        sentences = self.sentences.take(rows)
        is_dropped = self.random.random(len(sentences.ids)) < self.word_dropout
        is_word = ~np.isin(sentences.ids, self.encoder.special_ids)
        sentences.ids[is_dropped & is_word] = self.encoder.occlusion_id
        return EpochOrder(rows, offsets, sentences)
