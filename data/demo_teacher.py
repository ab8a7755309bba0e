"""The demo's teacher: DistilBERT, fine-tuned on SST-2's training phrases by Hugging Face.

Its forward pass is written out here, so that rebuilding the demo does not need `transformers`.
"""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from cnnviz.text.vectors import minilm

REPOSITORY = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVISION = "714eb0fa89d2f80546fda750413ed43d93601a13"
LAYER_COUNT, HEAD_COUNT, MAX_BATCH_TOKENS = 6, 12, 1024


def compute_log_odds(texts: Sequence[str], cache_path: Path) -> Tensor:
    """Return the teacher's log-odds of positive for `texts`, cached as JSON in `cache_path`."""
    cache_entries = json.loads(cache_path.read_text("utf-8")) if cache_path.exists() else {}
    uncached_texts = [text for text in dict.fromkeys(texts) if text not in cache_entries]
    for batch, ids in _iterate_batches(uncached_texts):
        cls_state = _compute_hidden_states(ids)[-1][:, 0]  # (N, 768)
        pooled = _apply_linear("pre_classifier", cls_state).relu()
        negative, positive = _apply_linear("classifier", pooled).float().T
        cache_entries.update(zip(batch, (positive - negative).tolist(), strict=True))
    if uncached_texts:
        cache_path.write_text(json.dumps(cache_entries), "utf-8")
    return torch.tensor([cache_entries[text] for text in texts])


def compute_word_states(words: Sequence[str]) -> Tensor:
    """Return each layer's mean hidden state for each word in isolation: (words, layers, 768)."""
    states: dict[str, Tensor] = {}
    for batch, ids in _iterate_batches(words):
        means = torch.stack(_compute_hidden_states(ids), dim=1).float().mean(2)
        states.update(zip(batch, means, strict=True))
    return torch.stack([states[word] for word in words])


def _iterate_batches(texts: Sequence[str]) -> Iterator[tuple[list[str], Tensor]]:
    """Yield texts and their ids in batches of one length, which need no padding or mask."""
    # The teacher has the same word pieces as minilm, but no file that `tokenizers` reads.
    encodings = minilm.load_tokenizer().encode_batch(list(texts))
    by_length: dict[int, dict[str, list[int]]] = {}
    for text, encoding in zip(texts, encodings, strict=True):
        by_length.setdefault(len(encoding.ids), {})[text] = encoding.ids
    with tqdm(total=len(texts), desc="Teacher", disable=None) as bar:
        for length, group in by_length.items():
            group_texts, batch_size = list(group), max(MAX_BATCH_TOKENS // length, 1)
            for start in range(0, len(group_texts), batch_size):
                batch = group_texts[start : start + batch_size]
                yield batch, torch.tensor([group[text] for text in batch])
                bar.update(len(batch))


def _compute_hidden_states(ids: Tensor) -> list[Tensor]:  # (N, L)
    words = _load_weights()["embeddings.word_embeddings.weight"][ids]
    positions = _load_weights()["embeddings.position_embeddings.weight"][: ids.shape[1]]
    x, states = _apply_layer_norm("embeddings.LayerNorm", words + positions), []  # (N, L, 768)
    for layer_index in range(LAYER_COUNT):
        layer = f"transformer.layer.{layer_index}"
        query, key, value = (
            _apply_linear(f"{layer}.attention.{part}_lin", x)
            .unflatten(2, (HEAD_COUNT, -1))
            .transpose(1, 2)
            for part in "qkv"
        )
        context = (
            functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        )
        x = _apply_layer_norm(
            f"{layer}.sa_layer_norm", x + _apply_linear(f"{layer}.attention.out_lin", context)
        )
        intermediate = functional.gelu(_apply_linear(f"{layer}.ffn.lin1", x))
        x = _apply_layer_norm(
            f"{layer}.output_layer_norm", x + _apply_linear(f"{layer}.ffn.lin2", intermediate)
        )
        states.append(x)
    return states


def _apply_linear(name: str, x: Tensor) -> Tensor:
    return functional.linear(x, _load_weights()[f"{name}.weight"], _load_weights()[f"{name}.bias"])


def _apply_layer_norm(name: str, x: Tensor) -> Tensor:
    weight, bias = _load_weights()[f"{name}.weight"], _load_weights()[f"{name}.bias"]
    return functional.layer_norm(x, weight.shape, weight, bias, eps=1e-12)


@cache
def _load_weights() -> dict[str, Tensor]:
    state_dict = load_file(hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    return {
        name.removeprefix("distilbert."): value.bfloat16() for name, value in state_dict.items()
    }
