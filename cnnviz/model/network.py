"""The sentence CNN of Kim (2014), written to be read from the top.

    (N, L) → (N, 1, L, D) → (N, F, W_k, 1) → (N, F, 1, 1) → (N, 3F) → (N, C)
      ids       image        feature maps       pooled      features   logits

To change it, subclass it and override any method, replace a layer, or add a hook.
"""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.compiler import is_exporting

from ..config import Architecture
from ..dimensions.formulas import count_features, count_slots, count_windows, get_max_span
from ..text.vocabulary import PAD, RESERVED
from .hooks import get_structure_signature
from .pooling import pool

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "softplus": nn.functional.softplus,
    "identity": lambda x: x,
    "cube": lambda x: x**3,
    "tanh-cube": lambda x: torch.tanh(x**3 + x),
}


class SentenceCNN(nn.Module):
    """Word ids (N, L) to logits (N, C). Id 0 pads a sentence on the right."""

    def __init__(self, arch: Architecture | None = None) -> None:
        super().__init__()
        self.arch = arch = arch or Architecture()
        if not arch.one_hot:
            self.embedding = nn.Embedding(arch.vocabulary, arch.dim, padding_idx=PAD)
        self.input_dropout = nn.Dropout(arch.input_dropout)
        self.convs = nn.ModuleList(
            nn.Conv2d(
                1,
                arch.filters,
                kernel_size=(region, arch.dim),
                stride=(arch.stride, 1),
                padding=(arch.padding, 0),  # the words, never the dimensions
                dilation=(arch.dilation, 1),
            )
            for region in arch.regions
        )
        self.dropout = nn.Dropout(arch.dropout)
        self.output = nn.Linear(count_features(arch), arch.classes)

        # Word vectors start as Kim's do. His output layer starts at 0, but under Adam that costs
        # one to three points on CR, so the layers start as PyTorch makes them.
        if not arch.one_hot:
            weight = self.embedding.weight.detach().uniform_(-0.25, 0.25)
            weight[: len(RESERVED)] = 0  # padding, boundaries and unknown words are zero vectors
        if arch.channels == 2:
            self.frozen = nn.Embedding.from_pretrained(weight.clone(), padding_idx=PAD)
        self.initial_signature = get_structure_signature(self)  # the fast backends check it

    def forward(self, ids: Tensor) -> Tensor:  # (N, L)
        features = self.features(ids)  # (N, 1, L, D) → each (N, F, W_k, 1) → (N, 3F)
        return self.classify(features)  # (N, C)

    def image(self, ids: Tensor) -> Tensor:  # (N, L)
        """Each sentence as a one-channel image, with a row for each word."""
        if self.arch.one_hot:
            words = nn.functional.one_hot(ids, self.arch.dim) * (ids != PAD).unsqueeze(2)
            return words.to(self.output.weight.dtype).unsqueeze(1)  # (N, 1, L, V)
        words = self.embedding(ids)  # (N, L, D)
        if self.arch.channels == 2:
            # Running the same filters over two channels and adding is the same as adding first.
            words = torch.stack([words, self.frozen(ids)], dim=1).sum(1)  # (N, L, D)
        return words.unsqueeze(1)  # (N, 1, L, D)

    def feature_maps(self, ids: Tensor) -> list[Tensor]:  # (N, L)
        length = ids.shape[1]
        missing = max(get_max_span(self.arch) - 2 * self.arch.padding, 1) - length
        if is_exporting() or missing > 0:  # a sentence shorter than a filter gets one window
            ids = nn.functional.pad(ids, (0, cast(int, torch.sym_max(missing, 0))), value=PAD)
        image = self.input_dropout(self.image(ids))  # (N, 1, L, D)
        maps = [self.activate(conv(image)) for conv in self.convs]  # each (N, F, W_k, 1)
        if is_exporting() or missing <= 0:
            return maps
        # The narrower filters needed less padding, or none, and must not gain windows by it.
        counts = (max(count_windows(self.arch, k, length), 1) for k in self.arch.regions)
        return [values[:, :, :count] for values, count in zip(maps, counts, strict=True)]

    def activate(self, values: Tensor) -> Tensor:
        return ACTIVATIONS[self.arch.activation](values)

    def features(self, ids: Tensor) -> Tensor:  # (N, L)
        maps, lengths = self.feature_maps(ids), count_tokens(ids)
        pooled = [
            self.pool(feature_map, region, lengths)  # (N, F, 1, 1)
            for feature_map, region in zip(maps, self.arch.regions, strict=True)
        ]
        return torch.cat([values.flatten(1) for values in pooled], dim=1)  # (N, 3F)

    def pool(self, feature_map: Tensor, region: int, lengths: Tensor) -> Tensor:
        """Pool over the windows that each sentence would have if it were alone."""
        window_counts = count_windows(self.arch, region, lengths).clamp(min=1)  # (N,)
        return pool(feature_map, window_counts, self.arch.pool, count_slots(self.arch, region))

    def classify(self, features: Tensor) -> Tensor:  # (N, 3F)
        logits: Tensor = self.output(self.dropout(features))  # (N, C)
        return logits

    def constrain(self, limit: float = 3.0) -> None:
        apply_max_norm(self.output, limit)

    @property
    def filters(self) -> list[Tensor]:
        return [cast(Tensor, conv.weight) for conv in self.convs]  # each (F, 1, k, D)

    @property
    def biases(self) -> list[Tensor]:
        return [cast(Tensor, conv.bias) for conv in self.convs]  # each (F,)


def count_tokens(ids: Tensor) -> Tensor:  # (N, L)
    """Return each sentence's length, up to its last id that is not padding."""
    return ((ids != PAD).flip(1).cumsum(1) > 0).sum(1)  # (N,)


def view_by_word(weight: Tensor) -> Tensor:
    """Put the words first: an embedding stays (V, D), and one-hot (F, 1, k, V) is (V, k, F)."""
    return weight if weight.ndim == 2 else weight[:, 0].permute(2, 1, 0)


def apply_max_norm(output: nn.Linear, limit: float) -> None:
    """Scale each class's row of output weights down to an L2 norm of at most `limit`."""
    output.weight.detach().renorm_(p=2, dim=0, maxnorm=limit)  # (C, 3F)
