"""Export to ONNX: the graph of one sentence, inside a loop over the rows of a padded batch.

The loop removes each row's padding, so even a module that does not mask it gives each sentence the
logits that it has alone.
"""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import nn

from ..errors import CnnvizError
from ..files import FilePath, atomic_write
from ..text.sentences import Sentences
from .devices import evaluation_mode, run_on_cpu
from .exportable import ExportableAdapter
from .inspection import DEFAULT_LENGTH, LONG_LENGTH, find_forward_frame, generate_ids
from .predictor import Predictor

if TYPE_CHECKING:
    from onnx import ModelProto

TOLERANCE = 1e-3  # relative to the largest score, or absolute if that is below 1
# ONNX's text syntax. The sentence's graph, from sentence_ids and sentence_length to
# sentence_logits, joins the loop's body, so no name here may be that of a torch operator.
_BATCH_GRAPH = """
classify_batch (int64[N, L] ids) => (float[N, {class_count}] logits)
<
    int64[1] first_axis = {{0}}, int64[1] second_axis = {{1}}, int64 last_axis = {{-1}},
    int64[1] row_start = {{0}},
    int64 batch_pad_id = {{{batch_pad_id}}}, int64 fill_id = {{{fill_id}}},
    int64[1] min_width = {{{min_width}}}, int64[1] min_length = {{{min_length}}},
    int64[1] max_length = {{{max_length}}}
>
{{
    batch_size = Shape <end = 1> (ids)
    row_logits = Loop (batch_size, "") <body = classify_row (int64 batch_index, bool proceed)
        => (bool proceed_next, float[1, {class_count}] sentence_logits)
    {{
        proceed_next = Identity (proceed)
        padded_row = Gather (ids, batch_index)

        # The row's tokens end at its last id that is not padding.
        is_padding = Equal (padded_row, batch_pad_id)
        is_token = Not (is_padding)
        token_flags = Cast <to = 7> (is_token)
        remaining_counts = CumSum <reverse = 1> (token_flags, last_axis)
        inside_flags = Sign (remaining_counts)
        token_count = ReduceSum (inside_flags, first_axis)

        # Truncate or extend them to a length that the module takes.
        kept_count = Min (token_count, max_length)
        tokens = Slice (padded_row, row_start, kept_count)
        width = Max (kept_count, min_width)
        missing_count = Sub (width, kept_count)
        pad_counts = Concat <axis = 0> (row_start, missing_count)
        filled = Pad (tokens, pad_counts, fill_id)
        sentence_ids = Unsqueeze (filled, first_axis)
        sentence_length = Max (kept_count, min_length)
    }}>
    logits = Squeeze (row_logits, second_axis)
}}
"""


def export_onnx(clf: Predictor, module: nn.Module, path: FilePath) -> None:
    """Write the graph to `path` and its metadata to `path`.json, once it has been verified."""
    if missing := [name for name in ("onnx", "onnxscript", "onnxruntime") if not find_spec(name)]:
        raise CnnvizError(f"export_onnx needs {missing[0]}. Run: pip install 'cnnviz[onnx]'")
    metadata = json.dumps(_build_metadata(clf), default=_to_json_value)
    with atomic_write(f"{path}.json") as metadata_path, atomic_write(path) as graph_path:
        try:
            model = _export_sentence_graph(clf, module)
            _wrap_in_batch_loop(model, clf)
            model.metadata_props.add(key="cnnviz", value=metadata)
            serialized = model.SerializeToString()
            _verify_graph(serialized, clf)
        except Exception as error:  # torch, protobuf and onnxruntime each raise their own
            raise CnnvizError(
                f"{path} was not written: {type(module).__name__} cannot be exported faithfully.\n"
                f"{_format_root_cause(error)}\n"
                "An ONNX graph records one path through forward. Remove any Python if, assert or "
                "loop that depends on L or on a tensor's values, or use tensor operations for it."
            ) from error
        graph_path.write_bytes(serialized)
        metadata_path.write_text(metadata, "utf-8")


def _build_metadata(clf: Predictor) -> dict[str, Any]:
    """Return what turns texts into the graph's input, and its output into labels."""
    vocabulary, (prefix_ids, suffix_ids) = clf.vocabulary, clf.boundary_ids
    return {
        "tokenizer": None if callable(vocabulary.tokenizer) else vocabulary.tokenizer,
        "unknown_id": vocabulary.unknown_id,
        "max_words": clf.max_words if clf.spec.max_length else None,
        "prefix_ids": prefix_ids,
        "suffix_ids": suffix_ids,
        "pad_id": _get_batch_pad_id(clf),
        "classes": clf.classes,
        "activation": "sigmoid" if clf.spec.has_independent_classes else "softmax",
        "ids": vocabulary.ids,
    }


def _to_json_value(label: object) -> Any:
    return label.item() if isinstance(label, np.generic) else str(label)


def _get_batch_pad_id(clf: Predictor) -> int:
    """Return the vocabulary's `pad_id`, or −1 if an ordinary text can end in that id."""
    vocabulary = clf.vocabulary
    final_ids = [*vocabulary.word_ids, vocabulary.unknown_id, *clf.boundary_ids[1]]
    return -1 if vocabulary.pad_id in final_ids else vocabulary.pad_id


def _export_sentence_graph(clf: Predictor, module: nn.Module) -> "ModelProto":
    spec = clf.spec
    # An example at either end of the valid lengths could specialize the graph to that L.
    length = (spec.min_length + spec.clip_length(spec.min_length + 2 * DEFAULT_LENGTH) + 1) // 2
    is_fixed = spec.min_length == spec.max_length
    with _silence_exporter(), run_on_cpu(module), evaluation_mode(module):
        program = torch.onnx.export(
            ExportableAdapter(module, spec),
            (generate_ids(clf.vocabulary, 1, length), torch.tensor([length])),
            input_names=["sentence_ids", "sentence_length"],
            output_names=["sentence_logits"],
            dynamic_shapes=None if is_fixed else ({1: torch.export.Dim.DYNAMIC}, None),
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def _wrap_in_batch_loop(model: "ModelProto", clf: Predictor) -> None:
    from onnx import parser

    spec = clf.spec
    batch_graph = parser.parse_graph(
        _BATCH_GRAPH.format(
            class_count=len(clf.classes),
            batch_pad_id=_get_batch_pad_id(clf),
            fill_id=clf.vocabulary.pad_id if spec.fill_id is None else spec.fill_id,
            min_width=max(spec.min_length, 1),
            min_length=1 if spec.fill_id is None else spec.min_length,  # padding is not counted
            max_length=spec.max_length or 2**31,
        )
    )
    sentence_graph = model.graph
    for node in sentence_graph.node:
        node.ClearField("metadata_props")  # stack traces, with the paths of the user's files
    loop = next(node for node in batch_graph.node if node.op_type == "Loop")
    loop.attribute[0].g.node.extend(sentence_graph.node)
    batch_graph.initializer.extend(sentence_graph.initializer)
    model.graph.CopyFrom(batch_graph)


def _verify_graph(serialized: bytes, clf: Predictor) -> None:
    """Raise a ValueError unless onnxruntime gives the classifier's scores, alone and in batches."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # an error is raised as well as logged
    session = onnxruntime.InferenceSession(serialized, options, ["CPUExecutionProvider"])
    word_counts = [*range(10), 17, DEFAULT_LENGTH + 1, 129, clf.spec.max_length or LONG_LENGTH]
    words = generate_ids(clf.vocabulary, len(word_counts), max(word_counts)).tolist()
    words[3][1] = clf.vocabulary.occlusion_id
    texts = (row[:count] for row, count in zip(words, word_counts, strict=True))
    sentences = clf.frame(Sentences.from_rows(texts))
    # A saturated probability has lost the digits of its logit, so compare what the module returns.
    to_scores = clf.to_probabilities if clf.spec.output_activation else np.asarray
    expected = to_scores(clf.logits(sentences))
    tolerance = TOLERANCE * max(np.abs(expected).max(), 1)
    for rows in map(np.array, ([0], [1], [10], [9, 0, 3], range(len(word_counts)))):
        batch = sentences.take(rows)
        ids = batch.padded()
        ids[np.arange(ids.shape[1]) >= batch.lengths[:, None]] = _get_batch_pad_id(clf)
        [logits] = session.run(None, {"ids": ids})
        errors = np.abs(to_scores(logits) - expected[rows]).max(1)
        if not (errors <= tolerance).all():  # also true for nan
            raise ValueError(
                f"For a text of {word_counts[rows[errors.argmax()]]} tokens in a batch of "
                f"{len(rows)}, the graph's scores differ from the module's by {errors.max():.2g}."
            )


def _format_root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    reason = " ".join(str(error).strip().splitlines()[:2])[:400]
    frame = find_forward_frame(error)
    return f"Line {frame.lineno}: {frame.line}\n{reason}" if frame else reason


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """Its warnings are about its own internals. Verification decides whether the graph is right."""
    disabled_level = logging.root.manager.disable
    try:
        logging.disable(logging.CRITICAL)
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(disabled_level)
