"""Exercises of notebook 05, Debugging shapes. Each answer is a class, which the student fixes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..exercise import Sizes
from ..registry import register_exercise

type FeatureExtractor = Callable[[Tensor, nn.ModuleList], Tensor]  # (embeddings, convolutions)
TRACE_HINT = (
    "Run viz.trace on your class. If it finds no problem, you changed more than the bug: "
    "the layers and activations must stay as they were."
)


class _Model(nn.Module):
    def __init__(
        self,
        *sizes: int,
        features: FeatureExtractor | None = None,
        regions: tuple[int, ...] = (3,),
        padding: int | tuple[int, int] | None = None,  # None makes Conv1d layers
        output_activation: Callable[[Tensor], Tensor] = lambda logits: logits,
    ) -> None:
        super().__init__()
        V, D, F, C = sizes
        self.features = features or _pool_then_concatenate
        self.output_activation = output_activation
        self.embed = nn.Embedding(V, D)
        self.convs = nn.ModuleList(
            nn.Conv1d(D, F, k) if padding is None else nn.Conv2d(1, F, (k, D), padding=padding)
            for k in regions
        )
        self.fc = nn.Linear(len(regions) * F, C)

    def forward(self, ids: Tensor) -> Tensor:
        return self.output_activation(self.fc(self.features(self.embed(ids), self.convs)))


def _create_arguments(sizes: Sizes) -> dict[str, object]:
    ids = torch.randint(sizes.V, (sizes.N, sizes.L))
    return {"V": sizes.V, "D": sizes.D, "F": sizes.F, "C": sizes.C, "ids": ids}


@torch.no_grad()
def _compute_outputs(build_model: Callable[..., nn.Module], *arguments: Any) -> dict[str, Tensor]:
    """Run a model with weights that depend only on their shapes, so that outputs are comparable."""
    *sizes, ids = arguments
    model = build_model(*sizes).eval()
    for weight in model.parameters():
        view_as_conv2d = weight.transpose(1, 2) if weight.dim() == 3 else weight  # Conv1d as Conv2d
        view_as_conv2d.copy_(
            torch.randn(view_as_conv2d.shape, generator=torch.Generator().manual_seed(0)) / 4
        )
    return {"the batch's output": model(ids), "one sentence's output": model(ids[:1])}


def _count_trainable_parameters(
    build_model: Callable[..., nn.Module], *arguments: Any
) -> dict[str, Tensor]:
    *sizes, ids = arguments
    model = build_model(*sizes)
    with torch.enable_grad():
        model(ids).sum().backward()
    counts = torch.tensor(
        [
            (weight.numel(), weight.numel() * (weight.grad is not None))
            for weight in model.parameters()
        ]
    )
    return dict(
        zip(("the count of parameters", "the count with a gradient"), counts.sum(0), strict=True)
    )


def _build_three_branch_variant(
    *sizes: int, use_plain_list: bool = False, detach: bool = False
) -> nn.Module:
    model = _Model(*sizes, features=_pool_then_concatenate, regions=(2, 3, 4))
    convs = model.convs
    model.features = lambda x, _: (
        _pool_then_concatenate(x, convs).detach() if detach else _pool_then_concatenate(x, convs)
    )
    model.convs = nn.ModuleList() if use_plain_list else convs
    return model


def _create_conv2d_extractor(axis: int | None) -> FeatureExtractor:
    """Apply Conv2d to the embeddings with a channel axis inserted at `axis`, unless it is None."""

    def extract_features(x: Tensor, convs: nn.ModuleList) -> Tensor:
        maps = convs[0](x if axis is None else x.unsqueeze(axis)).squeeze(3)
        return nn.functional.max_pool1d(maps, maps.shape[2]).squeeze(2)

    return extract_features


def _pool_then_concatenate(x: Tensor, convs: nn.ModuleList, dim: int = 1) -> Tensor:
    return torch.cat([conv(x.transpose(1, 2)).amax(2) for conv in convs], dim)


def _concatenate_then_pool(x: Tensor, convs: nn.ModuleList, dim: int = 1) -> Tensor:
    return torch.cat([conv(x.transpose(1, 2)) for conv in convs], dim).amax(2)


def _configure_model(
    features: FeatureExtractor = _pool_then_concatenate, **options: Any
) -> Callable[..., nn.Module]:
    return partial(_Model, features=features, **options)


def _configure_layout(change_layout: Callable[[Tensor], Tensor]) -> Callable[..., nn.Module]:
    return _configure_model(lambda x, convs: convs[0](change_layout(x)).amax(2))


@register_exercise(
    "mend-image",
    _create_arguments,
    hint=TRACE_HINT,
    mistakes={
        "Count the axes that reach the convolution, and those that Conv2d needs.": (
            _configure_model(_create_conv2d_extractor(None), padding=0)
        ),
        "The new axis is at the end. The channel axis comes directly after N.": (
            _configure_model(_create_conv2d_extractor(3), padding=0)
        ),
    },
    probe=_compute_outputs,
    portable=False,
)
def build_one_branch_model(*sizes: int) -> nn.Module:
    return _Model(*sizes, features=_create_conv2d_extractor(1), padding=0)


@register_exercise(
    "mend-branches",
    _create_arguments,
    hint=TRACE_HINT,
    mistakes={
        "Compare the shapes that reach torch.cat. Which step would make them equal?": (
            _configure_model(_concatenate_then_pool, regions=(2, 3, 4))
        ),
        "Joining along the words runs, but leaves F features, not 3F. Pool, then join.": (
            _configure_model(partial(_concatenate_then_pool, dim=2), regions=(2, 3, 4))
        ),
        "By default cat joins along N, which makes more sentences. Use dim=1.": (
            _configure_model(partial(_pool_then_concatenate, dim=0), regions=(2, 3, 4))
        ),
    },
    probe=_compute_outputs,
    portable=False,
)
def build_three_branch_model(*sizes: int) -> nn.Module:
    return _Model(*sizes, regions=(2, 3, 4))


@register_exercise(
    "mend-padding",
    _create_arguments,
    hint="The crash is in the pool, but the cause is in how the convolution was built.",
    mistakes={
        "The pool crashes, but look further back: why is the last axis 3, and not 1?": (
            _configure_model(_create_conv2d_extractor(1), padding=1)
        ),
        "That runs, but the words have lost their padding. Pad the words alone: (1, 0).": (
            _configure_model(_create_conv2d_extractor(1), padding=0)
        ),
    },
    probe=_compute_outputs,
    portable=False,
)
def build_padded_model(*sizes: int) -> nn.Module:
    return _Model(*sizes, features=_create_conv2d_extractor(1), padding=(1, 0))


@register_exercise(
    "mend-shuffle",
    _create_arguments,
    hint=TRACE_HINT,
    mistakes={
        "The shape is right. Does view, or reshape, move the numbers along with the axes?": (
            _configure_layout(lambda x: x.view(len(x), x.shape[2], -1))
        ),
        "Conv1d needs (N, D, L), so the axes do have to be exchanged.": (
            _configure_layout(lambda x: x)
        ),
    },
    probe=_compute_outputs,
    portable=False,
)
def build_conv1d_model(*sizes: int) -> nn.Module:
    return _Model(*sizes)


@register_exercise(
    "mend-probabilities",
    _create_arguments,
    hint=TRACE_HINT,
    mistakes={
        "Which add up to 1: the numbers in each row, or those in each column?": (
            _configure_model(output_activation=lambda logits: logits.softmax(0))
        ),
        "Those are logits. Keep the softmax, and run it over the classes.": _configure_model(),
    },
    probe=_compute_outputs,
    portable=False,
)
def build_softmax_model(*sizes: int) -> nn.Module:
    return _Model(*sizes, output_activation=lambda logits: logits.softmax(1))


@register_exercise(
    "mend-learning",
    _create_arguments,
    hint=TRACE_HINT,
    mistakes={
        "List its parameters() after backward. Which are missing, and which have no grad?": (
            partial(_build_three_branch_variant, use_plain_list=True, detach=True)
        ),
        "The gradient flows now, but parameters() never looks inside a plain list.": (
            partial(_build_three_branch_variant, use_plain_list=True)
        ),
        "The filters are among the parameters now, but detach stops their gradient.": (
            partial(_build_three_branch_variant, detach=True)
        ),
    },
    probe=_count_trainable_parameters,
    portable=False,
)
def build_trainable_model(*sizes: int) -> nn.Module:
    return _build_three_branch_variant(*sizes)
