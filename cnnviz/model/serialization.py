"""The model file: safetensors, with all but the arrays as JSON in its header. No torch."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..backends.base import Backend
from ..backends.kernel_selection import select_kernels
from ..backends.numpy.backend import ArrayBackend
from ..backends.numpy.network import ArrayNetwork
from ..config import Architecture
from ..datasets.labels import Label
from ..dimensions.formulas import count_parameters
from ..errors import CnnvizError
from ..files import DATA, FilePath, atomic_write
from ..text.encoder import TextEncoder
from ..text.tokens import TOKENIZERS, Tokenizer, tokenize
from ..text.vocabulary import PAD, Vocabulary
from .predictor import Predictor
from .spec import ModelSpec

FORMAT = 3
HASHES_KEY = "cnnviz.training_hashes"
# A file holds no code, so it knows a user's tokenizer by its tokens for this text.
TOKENIZER_SAMPLE = "It isn't 100% BAD,  is it?! The well-made café's films <br /> running."
_HEADER_TYPES: dict[str, Any] = {
    "architecture": dict | None, "module": dict | None, "spec": dict, "tokenizer": str | list,
    "words": list, "special": dict | None, "classes": list, "edges": bool,
    "text_column": str | None,
}  # fmt: skip
_SPECIAL_KEYS = "pad_id", "unknown_id", "special_ids", "prefix_ids", "suffix_ids", "max_length"


@dataclass(eq=False)
class SavedModel(Predictor):
    """The contents of a model file. With no `reference`, it predicts by itself, on NumPy."""

    weights: dict[str, np.ndarray]  # the module's state dict
    vocabulary: TextEncoder
    classes: list[Label]
    arch: Architecture | None = None
    spec: ModelSpec = ModelSpec()  # noqa: RUF009 (it is frozen)
    edges: bool = True
    text_column: str | None = None
    training_hashes: np.ndarray | None = None
    reference: dict[str, Any] | None = None  # see Classifier.compute_reference

    def select_backend(self, token_count: int = 0, is_probe: bool = False) -> Backend:
        assert self.arch and self.reference is None
        kernels = select_kernels(token_count)
        return ArrayBackend(ArrayNetwork.from_state(self.arch, self.weights, kernels))


def write_model(path: FilePath, saved: SavedModel) -> None:
    from safetensors.numpy import save

    vocabulary, tokenizer = saved.vocabulary, saved.vocabulary.tokenizer
    is_builtin = isinstance(vocabulary, Vocabulary)
    header = {
        "format": FORMAT,
        "architecture": asdict(saved.arch) if saved.arch else None,
        "module": saved.reference,
        "spec": asdict(saved.spec),
        "tokenizer": tokenize(TOKENIZER_SAMPLE, tokenizer) if callable(tokenizer) else tokenizer,
        "words": list(vocabulary.words if is_builtin else vocabulary.tokens),
        "special": None if is_builtin else {key: getattr(vocabulary, key) for key in _SPECIAL_KEYS},
        "classes": [_to_json_label(label) for label in saved.classes],
        "edges": saved.edges,
        "text_column": saved.text_column,
    }
    arrays = {name: np.asarray(values, order="C") for name, values in saved.weights.items()}
    if _has_nan(arrays):
        raise CnnvizError(f"{path} was not written: some weights are nan. Train the model again.")
    if saved.training_hashes is not None:
        arrays[HASHES_KEY] = saved.training_hashes
    header["checksum"] = _compute_checksum(header, arrays)
    with atomic_write(path) as temporary_path:
        metadata = {"cnnviz": json.dumps(header, separators=(",", ":"))}
        temporary_path.write_bytes(save(arrays, metadata))


def read_model(path: FilePath, tokenizer: Any = None) -> SavedModel:
    """Read and check a file, or "demo". Nothing is built from the sizes that it claims."""
    from safetensors import SafetensorError, safe_open

    file = DATA / "demo.safetensors" if path == "demo" else Path(path).expanduser()
    if not file.is_file():
        raise CnnvizError(
            f"There is no model file at {path}. Give a saved model's path, or 'demo'."
        )
    try:
        with safe_open(file, "np") as opened:
            metadata = opened.metadata() or {}
            if "cnnviz" not in metadata:
                raise corrupt_file_error(path, "it has no header with the vocabulary and classes")
            stored = dict(json.loads(metadata["cnnviz"]))
            header = _migrate_header(path, stored)
            arrays = {name: opened.get_tensor(name) for name in opened.keys()}  # noqa: SIM118
        saved = _parse_model(path, header, dict(arrays), tokenizer)
    except SafetensorError as error:
        raise corrupt_file_error(path, "it is truncated, or is not a safetensors file") from error
    except OSError as error:
        raise CnnvizError(f"Cannot read {path}: {error}. Check its permissions.") from error
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise corrupt_file_error(path, "its header cannot be read") from error
    if stored["format"] > 1 and stored.pop("checksum", "") != _compute_checksum(stored, arrays):
        raise corrupt_file_error(path, "its contents do not match their checksum")
    return saved


def corrupt_file_error(path: FilePath, reason: str) -> CnnvizError:
    return CnnvizError(f"{path} is not a valid cnnviz model: {reason}. Copy or save it again.")


def _migrate_header(path: FilePath, header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] not in range(1, FORMAT + 1):
        raise CnnvizError(
            f"{path} has format {header['format']!r:.20}, and this cnnviz reads formats 1 to "
            f"{FORMAT}. Upgrade cnnviz."
        )
    if header["format"] < 2:
        header = header | {"module": None, "lengths": [0, None, PAD], "text_column": None}
    if header["format"] < 3:
        min_length, max_length, fill_id = header["lengths"]
        fill_id = None if fill_id == PAD else fill_id
        spec = {"min_length": min_length, "max_length": max_length, "fill_id": fill_id}
        header = header | {"spec": spec, "special": None}
    invalid = [
        key for key, kind in _HEADER_TYPES.items() if not isinstance(header.get(key, 0), kind)
    ]
    if invalid:
        raise corrupt_file_error(path, f"it is missing its {', '.join(invalid)}")
    return header


def _parse_model(
    path: FilePath, header: dict[str, Any], weights: dict[str, np.ndarray], tokenizer: Any
) -> SavedModel:
    hashes, vocabulary = weights.pop(HASHES_KEY, None), _parse_vocabulary(path, header, tokenizer)
    classes = [*map(_to_json_label, header["classes"])]
    arch = Architecture(**header["architecture"]) if header["architecture"] else None
    if _has_nan(weights):
        raise corrupt_file_error(path, "some weights are nan")
    if header["module"] is None:
        if arch is None or (arch.vocabulary, arch.classes) != (len(vocabulary), len(classes)):
            sizes = f"{len(vocabulary):,} ids and {len(classes):,} classes"
            raise corrupt_file_error(path, f"its architecture does not match its {sizes}")
        if count_parameters(arch) != sum(values.size for values in weights.values()):
            raise corrupt_file_error(path, "its weights do not match its architecture")
    return SavedModel(
        weights, vocabulary, classes, arch, ModelSpec(**header["spec"]), header["edges"],
        header["text_column"], hashes, header["module"],
    )  # fmt: skip


def _parse_vocabulary(path: FilePath, header: dict[str, Any], argument: Any) -> TextEncoder:
    words, stored = [*map(str.__str__, header["words"])], header["tokenizer"]
    tokenizer: Tokenizer = stored
    if isinstance(stored, list):
        tokenizer = argument.tokenize if hasattr(argument, "get_vocab") else argument
        if tokenizer is None or tokenize(TOKENIZER_SAMPLE, tokenizer) != stored:
            raise CnnvizError(
                f"{path} was saved with a tokenizer function, and holds no code. "
                f"{'The tokenizer that you gave splits texts differently. ' * bool(tokenizer)}"
                "Pass the original: load_classifier(path, tokenizer=tokenizer)."
            )
    elif stored not in TOKENIZERS:
        raise corrupt_file_error(path, f"its tokenizer, {stored!r:.40}, is unknown")
    if header["special"] is None:
        return Vocabulary(words, tokenizer)
    special = {k: tuple(v) if isinstance(v, list) else v for k, v in header["special"].items()}
    encoder = TextEncoder(words, tokenizer, **special)  # type: ignore[arg-type]
    return replace(encoder, detokenizer=getattr(argument, "convert_tokens_to_string", None))


def _has_nan(arrays: dict[str, np.ndarray]) -> bool:
    return any(np.isnan(values).any() for values in arrays.values())


def _compute_checksum(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _to_json_label(label: Label) -> Label:
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float):
        raise CnnvizError(f"The label {label!r} cannot be saved. Use strings or numbers as labels.")
    return label
