"""One training run, which advances a few steps at a time."""

import math
import time
from functools import cached_property

import numpy as np

from cnnviz.backends.numpy import kernels
from cnnviz.backends.numpy.network import initialize_state
from cnnviz.backends.numpy.trainer import ArrayTrainer
from cnnviz.config import Architecture, Recipe
from cnnviz.drawing.playground.curves import CurvePoint, Scores
from cnnviz.model.serialization import SavedModel
from cnnviz.text.hashing import hash_texts
from cnnviz.text.sentences import Sentences
from cnnviz.training.encoding import EncodedCorpus
from cnnviz.training.loop import run_epochs
from cnnviz.training.metrics import compute_loss, compute_score
from cnnviz.training.plan import FitPlan

MAX_SAMPLE_SIZE = 200  # training rows that the training curve is measured on
MIN_FRAMES_PER_EPOCH = 8
EMBEDDING_SCALE = 0.2  # of the usual initial vectors, so that rare words add less noise
FRAME_SECONDS = 0.045  # of training, and of scoring the validation set if that is due
MAX_VALIDATION_FRACTION = 0.25  # of the time; on a slow device, some frames skip the validation set


class TrainingRun:
    """The weights depend only on the arguments and `step_count`, never on the frame rate."""

    def __init__(self, encoded: EncodedCorpus, arch: Architecture, recipe: Recipe) -> None:
        corpus = encoded.corpus
        self.plan = plan = FitPlan(encoded, recipe, np.arange(len(corpus)))
        arch = plan.size_architecture(arch)
        state = initialize_state(arch, recipe.seed)
        state["embedding.weight"] *= EMBEDDING_SCALE
        self._model = SavedModel(
            state, plan.encoded.vocabulary, corpus.classes, arch, text_column=corpus.text_column
        )
        training_set, self._run = plan.prepare_run(self._model)
        self._trainer = ArrayTrainer(arch, state, training_set, recipe, kernels)
        self._steps = run_epochs(self._trainer, [self._run])
        sample = np.random.default_rng(0).permutation(len(plan.rows))[:MAX_SAMPLE_SIZE]
        self._training_sample = training_set.sentences.take(sample), training_set.targets[sample]
        self.step_count, self.is_finished = 0, False
        self._next_validation_time = self._validation_seconds = 0.0
        self.curve: list[CurvePoint] = []
        self.update_curve()

    @property
    def model(self) -> SavedModel:
        """The model with the current weights."""
        self._model.weights = self._trainer.get_state(0)
        return self._model

    @cached_property
    def training_hashes(self) -> np.ndarray:
        return np.unique(hash_texts(self.plan.encoded.corpus.texts))

    @property
    def epoch(self) -> float:
        return self.step_count / self._run.sampler.step_count

    def train_steps(self, max_step_count: int) -> None:
        self._train(max_step_count, math.inf)
        self.update_curve()

    def train_frame(self) -> None:
        """Train for one redraw. The first frames have few steps, since they change the most."""
        max_step_count = math.ceil(self._run.sampler.step_count / MIN_FRAMES_PER_EPOCH)
        validate = time.perf_counter() + FRAME_SECONDS >= self._next_validation_time
        seconds = FRAME_SECONDS - validate * self._validation_seconds
        self._train(min(1 + self.step_count // 4, max_step_count), seconds)
        self.update_curve(validate or self.is_finished)

    def update_curve(self, validate: bool = True) -> None:
        """Make the last point of `curve` that of the current weights."""
        if not self.curve or self.curve[-1].epoch < self.epoch:
            scores = self._compute_scores(*self._training_sample)
            self.curve.append(CurvePoint(self.epoch, scores, None))
        if validate and len(self._run.validation) and not self.curve[-1].validation:
            start = time.perf_counter()
            scores = self._compute_scores(self._run.validation, self._run.validation_targets)
            self.curve[-1] = self.curve[-1]._replace(validation=scores)
            self._validation_seconds = time.perf_counter() - start
            self._next_validation_time = start + self._validation_seconds / MAX_VALIDATION_FRACTION

    def _train(self, max_step_count: int, max_seconds: float) -> None:
        last_step, deadline = self.step_count + max_step_count, time.perf_counter() + max_seconds
        for step_count in self._steps:
            self.step_count += step_count
            if self.step_count >= last_step or time.perf_counter() > deadline:
                return
        self.is_finished = True

    def _compute_scores(self, sentences: Sentences, targets: np.ndarray) -> Scores:
        logits = self._trainer.compute_logits({0: sentences})[0]
        return Scores(compute_loss(logits, targets), compute_score("accuracy", logits, targets))
