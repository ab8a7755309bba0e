"""`FitPlan`: the rows, the vocabulary and the sizes of one fit, before it has a model. No torch."""

import numpy as np

from ..backends.trainer import TrainingSet
from ..config import Architecture, Recipe
from ..datasets.splits import select_holdout
from ..dimensions.formulas import count_boundary_tokens, count_parameters
from ..errors import CnnvizError
from ..model.predictor import Predictor
from .batches import BatchSampler
from .early_stopping import EarlyStopping
from .encoding import EncodedCorpus
from .imbalance import compute_class_weights, undersample
from .loop import Run

MIN_VALIDATION_ROWS = 10  # fewer would choose an epoch by chance
MAX_PARAMETERS = 500_000_000  # training holds five copies of each: 10 GB


class FitPlan:
    """No label is read but those of `rows` and `validation_rows`."""

    def __init__(
        self, encoded: EncodedCorpus, recipe: Recipe, rows: np.ndarray,
        validation_rows: np.ndarray | None = None,
    ) -> None:  # fmt: skip
        corpus, self.recipe, self.notes = encoded.corpus, recipe, [encoded.coverage]
        if validation_rows is None:
            mask = select_holdout(
                corpus.targets[rows], corpus.groups[rows], recipe.dev, recipe.seed
            )
            if 0 < mask.sum() < MIN_VALIDATION_ROWS:
                mask[:] = False
                self.notes += [
                    "There are too few rows for a validation set, so the last epoch was kept."
                ]
            rows, validation_rows = rows[~mask], rows[mask]
        if corpus.metric == "auc":
            rows = undersample(corpus.targets, rows, recipe.seed)
        self.rows, self.validation_rows = rows, validation_rows
        self.class_weights, self.metric = compute_class_weights(corpus, rows), corpus.metric
        if self.class_weights is not None:
            self.metric = "balanced accuracy"
            self.notes += ["The classes are imbalanced, so each was weighted to count equally."]
        self.encoded = encoded.restrict_vocabulary(rows)
        self.lengths = encoded.sentences.lengths[rows]

    @property
    def typical_length(self) -> int:
        """Only some models depend on L, and one outlier should not set their size."""
        return max(
            int(min(self.lengths.max(), 3 * np.quantile(self.lengths, 0.99, method="lower"))), 1
        )

    def size_architecture(self, arch: Architecture) -> Architecture:
        """Set the sizes that the data decides: V, C, L, and D when there are vectors."""
        arch = arch.but(
            vocabulary=len(self.encoded.vocabulary),
            classes=len(self.encoded.corpus.classes),
            length=self.typical_length + 2 * count_boundary_tokens(arch),
            dim=arch.dim if self.encoded.vectors is None else self.encoded.vectors.shape[1],
        )
        if (count := count_parameters(arch)) > MAX_PARAMETERS:
            raise CnnvizError(
                f"This model has {count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
                "Use fewer filters, smaller regions or a smaller dim."
            )
        return arch

    def prepare_run(self, model: Predictor, by_length: bool = False) -> tuple[TrainingSet, Run]:
        """Return what the trainer needs, and what the loop needs."""
        corpus, recipe, weights = self.encoded.corpus, self.recipe, self.class_weights
        sentences = model.frame(self.encoded.sentences.take(self.rows))
        weights = np.ones(len(corpus.classes)) if weights is None else weights.astype(float)
        sampler = BatchSampler(sentences, model.vocabulary, recipe, by_length)
        stopping = EarlyStopping(recipe.patience, sampler.max_epochs, sampler.step_count)
        validation = model.frame(self.encoded.sentences.take(self.validation_rows))
        run = Run(
            recipe, sampler, stopping, validation, corpus.targets[self.validation_rows], self.metric
        )
        return TrainingSet(sentences, corpus.targets[self.rows], weights), run
