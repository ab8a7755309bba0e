"""`Classifier`: a trained module together with its token ids and its classes."""

import copy
import traceback
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import nn

from ..backends.base import Backend
from ..backends.pytorch.backend import TorchBackend
from ..backends.selection import has_array_form, is_unmodified, select_backend
from ..config import Architecture
from ..datasets.labels import Label
from ..errors import CnnvizError
from ..files import FilePath
from ..text.encoder import TextEncoder
from ..text.sentences import Sentences
from ..text.vocabulary import Vocabulary
from .devices import CPU, get_device, to_array
from .export import export_onnx
from .hooks import get_structure_signature
from .inspection import DEFAULT_LENGTH, find_forward_frame, generate_ids, inspect_module
from .network import SentenceCNN
from .predictor import Predictor
from .serialization import SavedModel, write_model
from .spec import ModelSpec

if TYPE_CHECKING:
    from ..training.history import History

Build = Callable[[int, int], nn.Module]  # from V and C to a new module


@dataclass(eq=False, repr=False)
class Classifier(Predictor):
    """Any nn.Module that classifies token ids, with the vocabulary or tokenizer that gives them.

    How to call the module is found by inspection. `overrides` sets fields of `spec` by hand.
    """

    model: nn.Module
    vocabulary: TextEncoder
    classes: list[Label] = field(default_factory=list)  # by default, from a Hugging Face config
    history: "History | None" = None  # the learning curves; a loaded model has none
    edges: bool = True  # False gives a SentenceCNN no boundary tokens, as in the papers' figure
    text_column: str | None = None  # of the table that it was trained on
    _: KW_ONLY
    training_hashes: np.ndarray | None = None  # of its training and validation texts, sorted
    overrides: Mapping[str, Any] = field(default_factory=dict)
    check_vocabulary: bool = True  # False allows an embedding with rows that no token has

    def __post_init__(self) -> None:
        if hasattr(self.vocabulary, "get_vocab"):  # a Hugging Face tokenizer
            self.vocabulary = TextEncoder.from_hugging_face(self.vocabulary)
            self.check_vocabulary = False  # their embeddings are often rounded up
        labels = getattr(getattr(self.model, "config", None), "id2label", {})
        classes = [] if isinstance(self.classes, str) else list(self.classes)
        self.classes = classes or [labels[index] for index in sorted(labels)]
        is_valid = isinstance(self.model, nn.Module) and isinstance(self.vocabulary, TextEncoder)
        if not (is_valid and self.classes):
            raise CnnvizError(
                "Classifier takes an nn.Module, the Vocabulary whose ids it was trained on, and a "
                "list of the classes in the order of its logits. For ids of your own, use "
                "Vocabulary.from_tokens(tokens)."
            )
        self._inspection: tuple[Any, ModelSpec] = None, ModelSpec()
        self.model.eval()
        self._require_matching_sizes()
        self.require_valid_device()

    def __repr__(self) -> str:
        return f"Classifier({self.classes}, V = {len(self.vocabulary):,}, on {self.device})"

    @property
    def arch(self) -> Architecture | None:
        return self.model.arch if isinstance(self.model, SentenceCNN) else None

    @property
    def device(self) -> torch.device:
        return get_device(self.model)

    @property
    def spec(self) -> ModelSpec:
        """What inspection found. It is repeated when a layer or a hook has been changed."""
        signature = get_structure_signature(self.model, with_settings=False)
        if signature != self._inspection[0]:
            if is_unmodified(self.model):
                spec = ModelSpec.from_architecture(self.model.arch).but(**self.overrides)
            else:
                spec = inspect_module(
                    self.model, self.vocabulary, len(self.classes), self.overrides
                )
            self._inspection = get_structure_signature(self.model, with_settings=False), spec
        return self._inspection[1]

    def select_backend(self, token_count: int = 0, is_probe: bool = False) -> Backend:
        return select_backend(self.model, self.spec, self.vocabulary, token_count, is_probe)

    def save(self, path: FilePath, *, half: bool = False) -> None:
        """Write one safetensors file. `half` rounds the weights to 16 bits to halve its size."""
        saved = self.to_saved_model(half)
        if half:
            rounded = self.copy()
            rounded.model.load_state_dict({k: torch.tensor(v) for k, v in saved.weights.items()})
            if not rounded.matches(self.compute_reference(), is_half=True):
                raise CnnvizError(
                    f"{path} was not written: with half=True the model gives other logits. "
                    "Use half=False."
                )
        write_model(path, saved)

    def export_onnx(self, path: FilePath) -> None:
        """Write an ONNX graph from padded ids (N, L) to logits (N, C), and `path`.json to tokenize.

        Nothing is written unless onnxruntime gives this classifier's logits.
        """
        export_onnx(self, self.model, path)

    def to_saved_model(self, half: bool = False) -> SavedModel:
        """Return what a file would hold. Where it can, it shares the module's memory."""
        weights = {}
        for name, tensor in self.model.state_dict().items():
            if not isinstance(tensor, torch.Tensor):
                raise CnnvizError(f"The module's {name} is not a tensor, so it cannot be saved.")
            weights[name] = values = to_array(tensor)
            # A vector saves little, and one of variances can overflow.
            if half and values.dtype.kind == "f" and values.ndim > 1 and (abs(values) < 6e4).all():
                weights[name] = values.astype(np.float16)
        is_builtin = has_array_form(self.model, self.vocabulary)
        reference = None if is_builtin else self.compute_reference()
        return SavedModel(
            weights, self.vocabulary, self.classes, self.arch, self.spec, self.edges,
            self.text_column, self.training_hashes, reference,
        )  # fmt: skip

    def without_torch(self) -> Predictor:
        """Return the built-in network as NumPy arrays. Any other classifier stays as it is."""
        return self.to_saved_model() if has_array_form(self.model, self.vocabulary) else self

    def copy(self) -> Self:
        """Return a classifier with a copy of the module, and no history."""
        result = copy.copy(self)
        result.model, result.history = copy.deepcopy(self.model), None
        return result

    def compute_reference(self, ids: list[list[int]] | None = None) -> dict[str, Any]:
        """Return the module's name and its own output for some ids, by which to know it again."""
        ids = ids or generate_ids(self.vocabulary, 3, DEFAULT_LENGTH).tolist()
        backend, sentences = TorchBackend(self.model, self.spec), Sentences.from_rows(ids)
        scores = backend.map_batches(backend.adapter.compute_scores, self.resize(sentences))
        return {"name": type(self.model).__name__, "ids": ids, "logits": scores.tolist()}

    def matches(self, reference: dict[str, Any], is_half: bool) -> bool:
        expected = np.array(reference["logits"])
        actual = np.array(self.compute_reference(reference["ids"])["logits"])
        tolerance = (3e-2 if is_half else 3e-3) * max(np.abs(expected).max(), 0.1)
        return actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance)

    def require_valid_device(self) -> None:
        """Inspection ran on the CPU, so a tensor that the module leaves there shows only now."""
        if self.device == CPU or is_unmodified(self.model):
            return
        try:
            self.compute_reference()
        except RuntimeError as error:
            if "device" not in str(error):
                raise
            frame = find_forward_frame(error) or traceback.extract_tb(error.__traceback__)[-1]
            raise CnnvizError(
                f"{type(self.model).__name__} works on the CPU, but not on {self.device}.\n"
                f"Line {frame.lineno}: {frame.line}\nThis uses a tensor that is still on the CPU. "
                "Create it with device=ids.device, or keep it with register_buffer. "
                'To stay on the CPU, use Recipe(device="cpu").'
            ) from error

    def _require_matching_sizes(self) -> None:
        size = len(self.vocabulary)
        if is_unmodified(self.model) and (count := self.model.arch.classes) != len(self.classes):
            raise CnnvizError(
                f"The model has C = {count}, but there are {len(self.classes)} classes. "
                "Build the model with that size."
            )
        for layer in self._find_word_embeddings():
            # A user's own ids are trusted, whatever padding_idx their module has.
            is_builtin = isinstance(self.vocabulary, Vocabulary)
            pads_elsewhere = is_builtin and layer.padding_idx not in (None, self.vocabulary.pad_id)
            differs = layer.num_embeddings != size or pads_elsewhere
            if layer.num_embeddings < size or (differs and self.check_vocabulary):
                raise CnnvizError(
                    f"The model has V = {layer.num_embeddings:,} and padding_idx="
                    f"{layer.padding_idx}, but the vocabulary has {size:,} ids and pads with "
                    f"{self.vocabulary.pad_id}. Give the ids that the model was trained on: "
                    "Vocabulary.from_tokens(tokens, pad_token=..., unk_token=..., tokenizer=...). "
                    "If they are those, and the other rows are unused, pass check_vocabulary=False."
                )

    def _find_word_embeddings(self) -> list[Any]:
        if self.arch and self.arch.one_hot:
            return [nn.Embedding(self.arch.vocabulary, 0)]
        try:
            return [self.model.get_submodule(path) for path in self.spec.embeddings]
        except CnnvizError:
            # If no embedding has a row for every id, that is why the inspection failed.
            layers: list[Any] = [m for m in self.model.modules() if hasattr(m, "num_embeddings")]
            largest = max(layers, key=lambda layer: layer.num_embeddings, default=None)
            if largest is None or largest.num_embeddings >= len(self.vocabulary):
                raise
            return [largest]


def build_module(build: Build, vocabulary_size: int, class_count: int) -> nn.Module:
    module = build(vocabulary_size, class_count)
    if not isinstance(module, nn.Module):
        raise CnnvizError(
            f"build(vocabulary_size, classes) gave a {type(module).__name__}. "
            "It must return an nn.Module."
        )
    return module
