"""Exercises of notebook 07, Word vectors."""

# A mistake may call the reference answer that it decorates, whose type mypy cannot infer there.
# mypy: disable-error-code="has-type"

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from ..exercise import Sizes
from ..registry import register_exercise


def _create_embeddings_and_query(sizes: Sizes) -> dict[str, object]:
    # Rows of very different norms, so that a dot product ranks them unlike a cosine.
    table = torch.randn(sizes.V, sizes.D) * torch.randn(sizes.V, 1).exp()
    return {"table": table, "word": int(sizes.random.integers(sizes.V)), "count": sizes.k}


def _rank_by_similarity(table: Tensor, word: int) -> Tensor:
    return cosine_similarity(table, table[word], dim=1).argsort(descending=True)


def _create_partial_vectors(sizes: Sizes) -> dict[str, object]:
    words = [f"word{index}" for index in range(sizes.V)]
    known = [*sizes.random.permutation(words)[: sizes.L].tolist(), "unused"]
    vectors = {word: torch.randn(sizes.D) for word in known}
    return {"start": torch.randn(sizes.V, sizes.D), "words": words, "vectors": vectors}


@register_exercise(
    "nearest-words",
    _create_embeddings_and_query,
    hint="Cosine similarity ignores the vectors' norms. The word itself is not one of its "
    "neighbors.",
    mistakes={
        "Every word is nearest to itself. Leave it out.": (
            lambda table, word, count: _rank_by_similarity(table, word)[:count]
        ),
        "A bare dot product favors long vectors. Divide each row by its norm first.": (
            lambda table, word, count: (-table @ table[word]).argsort()[1 : count + 1]
        ),
        "Those are the least similar words. Sort in descending order.": (
            lambda table, word, count: _rank_by_similarity(table, word).flip(0)[1 : count + 1]
        ),
    },
)
def find_nearest_words(table: Tensor, word: int, count: int) -> Tensor:
    return _rank_by_similarity(table, word)[1 : count + 1]


@register_exercise(
    "pretrained-table",
    _create_partial_vectors,
    hint="Row i belongs to words[i], whether or not that word has a pretrained vector.",
    mistakes={
        "Some words have no pretrained vector. Test `word in vectors` first.": (
            lambda start, words, vectors: torch.stack([vectors[word] for word in words])
        ),
        "With zeros, all the missing words look the same. Keep their rows of start.": (
            lambda start, words, vectors: fill_pretrained_rows(start * 0, words, vectors)
        ),
        "Dropping the missing words shifts every later id. Keep all V rows.": (
            lambda start, words, vectors: torch.stack(
                [vectors[word] for word in words if word in vectors]
            )
        ),
    },
)
def fill_pretrained_rows(start: Tensor, words: list[str], vectors: dict[str, Tensor]) -> Tensor:
    return torch.stack([vectors.get(word, row) for word, row in zip(words, start, strict=True)])


@register_exercise(
    "two-channels",
    lambda sizes: {
        "ids": torch.randint(sizes.V, (sizes.N, sizes.L)),
        "tuned": torch.randn(sizes.V, sizes.D),
        "frozen": torch.randn(sizes.V, sizes.D),
    },
    hint="Each embedding matrix gives (N, L, D). The channels need an axis of their own.",
    mistakes={
        "Those embeddings are side by side, which doubles D. Channels get an axis of their own.": (
            lambda ids, tuned, frozen: torch.cat([tuned[ids], frozen[ids]], dim=2)
        ),
        "Concatenating on axis 1 doubles L. Use stack, which makes a new axis.": (
            lambda ids, tuned, frozen: torch.cat([tuned[ids], frozen[ids]], dim=1)
        ),
        "The channels are swapped. Put the fine-tuned embeddings first.": (
            lambda ids, tuned, frozen: torch.stack([frozen[ids], tuned[ids]], dim=1)
        ),
    },
)
def stack_channels(ids: Tensor, tuned: Tensor, frozen: Tensor) -> Tensor:
    return torch.stack([tuned[ids], frozen[ids]], dim=1)
