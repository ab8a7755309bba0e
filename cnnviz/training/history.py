"""The record of one training run."""

from dataclasses import dataclass

from ..config import Recipe
from ..display import Drawable


@dataclass(frozen=True)
class Epoch:
    number: int  # from 1
    train_loss: float  # the mean over the epoch's batches, with dropout on
    train_accuracy: float
    dev_loss: float | None  # None without a validation set
    dev_score: float | None
    seconds: float

    def beats(self, other: "Epoch") -> bool:
        """The higher validation score wins, then the lower loss, and with neither the later."""
        if self.dev_loss is None or other.dev_loss is None:
            return True
        return (self.dev_score, -self.dev_loss) > (other.dev_score, -other.dev_loss)

    def describe(self, metric: str) -> str:
        score = "" if self.dev_score is None else f": validation {metric} {self.dev_score:.1%}"
        return f"epoch {self.number}{score}"


@dataclass(frozen=True)
class History(Drawable):
    drawn_by = "cnnviz.drawing.reports.curves:draw_curves"

    epochs: tuple[Epoch, ...]
    best: Epoch  # the epoch whose weights were kept
    metric: str  # what dev_score is: "accuracy", "balanced accuracy" or "auc"
    device: str
    interrupted: bool = False
    recipe: Recipe | None = None  # its vectors are kept only if they are a name or a path
    coverage: str = ""  # how much of the corpus has a pretrained vector
    notes: tuple[str, ...] = ()  # the coverage, reweighted classes and the like, and the warnings
    warnings: tuple[str, ...] = ()  # reasons not to use the model

    @property
    def summary(self) -> str:
        seconds = sum(epoch.seconds for epoch in self.epochs)
        verb = "Stopped after" if self.interrupted else "Trained"
        count = f"{len(self.epochs)} epoch{'s' * (len(self.epochs) != 1)}"
        text = f"{verb} {count} in {seconds:.1f} s on {self.device}."
        if self.best.dev_score is not None:
            text += f" Kept {self.best.describe(self.metric)}."
        return text
