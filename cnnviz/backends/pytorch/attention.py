"""The attention weights and the recurrent states of any module, for one sentence.

PyTorch's fused attention never forms the L × L weights, so they are computed from its arguments.
"""

from collections.abc import Sequence
from typing import Any

import torch
from numpy import ndarray
from torch import Tensor, nn
from torch.nn.functional import multi_head_attention_forward, scaled_dot_product_attention
from torch.utils.weak import WeakIdKeyDictionary

from ...model.adapter import ModelAdapter
from ...model.devices import to_array
from ...model.hooks import LayerCall, OperationObserver, capture_calls


def capture_sequence_outputs(
    adapter: ModelAdapter, ids: Tensor, lengths: Tensor
) -> tuple[list[ndarray], list[ndarray]]:
    """Return each attention layer's (heads, L, L) and each recurrent layer's (L, H), in order."""
    length = ids.shape[1]
    recorder = _AttentionRecorder(adapter.spec.min_batch_size, length)
    with capture_calls(adapter, nn.RNNBase) as calls, OperationObserver(recorder.observe):
        adapter(ids, lengths)
    hidden_states = [_get_first_sentence_states(call, length) for call in calls]
    return recorder.weights, [states for states in hidden_states if len(states) == length]


class _AttentionRecorder:
    """Collects the first sentence's attention weights between words, from each torch call."""

    def __init__(self, batch_size: int, length: int) -> None:
        self.batch_size, self.length = batch_size, length
        self.weights: list[ndarray] = []
        self.word_offsets = {length: 0}  # a sequence length -> the position of its first word
        self.projections: Any = WeakIdKeyDictionary()  # (L, L) only because `out_features` is L

    def observe(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        name = getattr(function, "__name__", "")
        if function is multi_head_attention_forward:
            kwargs = kwargs | {"need_weights": True, "average_attn_weights": False}
            outputs: Any = function(*args, **kwargs)
            self._add_weights(outputs[1])
        elif function is scaled_dot_product_attention:
            self._add_weights(_attend_to_identity(*args, **kwargs))
        elif name in ("cat", "concat", "concatenate") and args:
            self._locate_words(args[0], result)
        elif isinstance(result, Tensor) and result.ndim > 2:
            floats = [x for x in args if isinstance(x, Tensor) and x.is_floating_point()]
            is_projection = name == "linear" or (len(floats) == 1 and floats[0] in self.projections)
            if is_projection and result.shape[-2] == result.shape[-1]:
                self.projections[result] = True
            elif name == "softmax":
                self._add_weights(result)

    def _locate_words(self, parts: Sequence[Tensor], result: Tensor) -> None:
        """Record where the words are after the model adds positions, such as a class token."""
        for dim, total in enumerate(result.shape):
            sizes = [part.shape[dim] for part in parts if part.ndim == result.ndim]
            if sum(sizes) == total and self.length in sizes:
                # The last match, since one word has the same size as a class token before it.
                index = max(n for n, size in enumerate(sizes) if size == self.length)
                self.word_offsets.setdefault(total, sum(sizes[:index]))

    def _add_weights(self, weights: Tensor) -> None:
        query_count, key_count = weights.shape[-2:]
        if query_count == key_count and key_count in self.word_offsets:
            offset = self.word_offsets[key_count]
            words = slice(offset, offset + self.length)
            by_head = weights.reshape(self.batch_size, -1, key_count, key_count)[0]
            self.weights.append(to_array(by_head[:, words, words]))


def _get_first_sentence_states(call: LayerCall, length: int) -> ndarray:
    """Return a recurrent layer's output for the first sentence of the batch, (steps, H)."""
    states, batch_first = call.output[0], call.layer.batch_first
    if isinstance(states, nn.utils.rnn.PackedSequence):
        states, _ = nn.utils.rnn.pad_packed_sequence(states, batch_first, total_length=length)
    if states.ndim == 3:
        states = states[0] if batch_first else states[:, 0]
    return to_array(states)


def _attend_to_identity(
    query: Tensor, key: Tensor, value: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """With the identity matrix as its values, attention returns its own weights."""
    identity = torch.eye(key.shape[-2], dtype=value.dtype, device=value.device)
    values = identity.expand(*value.shape[:-2], -1, -1)
    return scaled_dot_product_attention(query, key, values, *args, **kwargs)
