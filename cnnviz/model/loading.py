"""`load_classifier`: from a model file to a `Classifier`."""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import nn

from ..errors import CnnvizError
from ..files import FilePath
from .classifier import Build, Classifier, build_module
from .devices import fixed_seed, select_device
from .network import SentenceCNN
from .serialization import corrupt_file_error, read_model
from .spec import LENGTH_FIELDS, ModelSpec


def load_classifier(
    path: FilePath, device: str = "auto", *, build: Build | None = None, tokenizer: Any = None
) -> Classifier:
    """Open a saved classifier, or "demo": ours, trained on English opinions.

    A file holds weights and no code. For a module of your own, give the `build` that makes it, and
    for a tokenizer of your own, give `tokenizer`. The model stays on the CPU unless a `device` is
    named, since starting a GPU takes longer than most predictions.
    """
    saved, target = (
        read_model(path, tokenizer),
        select_device("cpu" if device == "auto" else device),
    )
    name = saved.reference.get("name") if saved.reference else SentenceCNN.__name__
    mismatch = CnnvizError(
        f"{path} holds the weights of a {name}, and no code. "
        f"{'The module that build makes is not the one that was saved. ' if build else ''}"
        "Give what made it: load_classifier(path, build=build)."
    )
    dtypes = {values.dtype for values in saved.weights.values()}
    module: nn.Module
    with fixed_seed(0):
        if build is not None:
            module = build_module(build, len(saved.vocabulary), len(saved.classes))
        elif saved.arch and name == SentenceCNN.__name__:  # any hook may only have observed it
            module = SentenceCNN(saved.arch)
            module.to(torch.float64 if np.dtype(float) in dtypes else torch.float32)
        else:
            raise mismatch
    try:
        module.load_state_dict({k: torch.from_numpy(v) for k, v in saved.weights.items()})
    except RuntimeError as error:
        corrupt = corrupt_file_error(path, "its weights do not match its architecture")
        raise mismatch if build or saved.reference else corrupt from error

    default, stored = asdict(ModelSpec()), asdict(saved.spec) if saved.reference else {}
    overrides = {k: v for k, v in stored.items() if k in LENGTH_FIELDS or v != default[k]}
    overrides.pop("embeddings", None), overrides.pop("output_layer", None)  # layers may be replaced
    clf = Classifier(
        module.to(target), saved.vocabulary, saved.classes, None, saved.edges, saved.text_column,
        training_hashes=saved.training_hashes, overrides=overrides, check_vocabulary=False,
    )  # fmt: skip
    if saved.reference and not clf.matches(saved.reference, np.dtype(np.float16) in dtypes):
        raise mismatch
    return clf
