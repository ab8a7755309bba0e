"""`ModelSpec`: everything that cnnviz needs to know about a module, as plain JSON values."""

from dataclasses import dataclass, fields, replace
from typing import Any

from ..config import Architecture, require_integer
from ..errors import CnnvizError

# What the adapter can pass for one parameter of `forward`.
INPUT_KINDS = (
    "ids",  # (N, L)
    "ids.T",  # (L, N)
    "ids.flat",  # every sentence end to end, for an nn.EmbeddingBag
    "ids, lengths",  # a tuple of both
    "lengths",  # (N,), on the CPU and in descending order, as packing requires
    "offsets",  # (N,), where each sentence starts in ids.flat
    "mask",  # (N, L), True at tokens
    "mask.long",
    "mask.float",
    "mask.T",
    "padding_mask",  # (N, L), True at padding
    "zeros",  # (N, L), for token types
    "batch_size",  # N, as an integer
    "none",  # None, which gives a recurrent layer its default initial state
)
# The function that the module has applied to its logits. log_softmax counts as none.
OUTPUT_ACTIVATIONS = (None, "softmax", "sigmoid")
LENGTH_FIELDS = ("min_length", "max_length", "fill_id")


@dataclass(frozen=True)
class ModelSpec:
    # How it is called: the first input by position, and the others by parameter name.
    first_input: str = "ids"
    other_inputs: tuple[tuple[str, str], ...] = ()
    output_key: str | int | None = None  # of the scores, in a dict, a tuple or an object
    output_activation: str | None = None
    has_single_output: bool = False  # one score for two classes
    # The sizes that it takes.
    min_batch_size: int = 1  # 2 after a bare squeeze()
    min_length: int = 0
    max_length: int | None = None
    fill_id: int | None = None  # lengthens a short text where padding would not be valid
    # Its layers, as paths for get_submodule.
    embeddings: tuple[str, ...] = ()  # those that look up the ids, and not positions
    output_layer: str | None = None  # the nn.Linear that gives the logits
    has_convolutions: bool = True  # a flag and not paths, since conv1d may be called as a function

    def __post_init__(self) -> None:
        pairs = tuple(dict(self.other_inputs).items())
        object.__setattr__(self, "other_inputs", pairs)
        object.__setattr__(self, "embeddings", tuple(self.embeddings))
        require_integer("min_length", self.min_length, 0)
        require_integer("max_length", self.max_length or 0, 0)
        if invalid := [kind for kind in self.input_kinds if kind not in INPUT_KINDS]:
            raise CnnvizError(f"An input is {invalid[0]!r}. Use one of: {INPUT_KINDS}.")
        if self.output_activation not in OUTPUT_ACTIVATIONS:
            raise CnnvizError(
                f"output_activation is {self.output_activation!r}. "
                f"Use one of: {OUTPUT_ACTIVATIONS}."
            )

    @classmethod
    def from_architecture(cls, arch: Architecture) -> "ModelSpec":
        embeddings = () if arch.one_hot else ("embedding", "frozen")[: arch.channels]
        return cls(embeddings=embeddings, output_layer="output")

    @property
    def input_kinds(self) -> tuple[str, ...]:
        return self.first_input, *(kind for _, kind in self.other_inputs)

    @property
    def has_independent_classes(self) -> bool:
        """Whether each class has a sigmoid of its own, so that probabilities need not sum to 1."""
        return self.output_activation == "sigmoid" and not self.has_single_output

    def clip_length(self, length: int) -> int:
        """Return the valid L that is nearest to `length`."""
        return min(max(length, self.min_length), self.max_length or max(length, self.min_length))

    def but(self, **changes: Any) -> "ModelSpec":
        names = [field.name for field in fields(self)]
        if invalid := sorted(changes.keys() - names):
            raise CnnvizError(f"A spec has no field {invalid[0]!r}. Use: {', '.join(names)}.")
        return replace(self, **changes)
