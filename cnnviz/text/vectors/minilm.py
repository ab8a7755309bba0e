"""Word vectors from the embedding matrix of a small sentence encoder, which is never run."""

import json
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import CnnvizError, DownloadError
from ...fileio.downloads import LOGIN_HINT, describe_failure, ensure_writable
from .formats import Rows

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
STANDARD_DEVIATION = 0.3  # the embeddings are scaled to GloVe's, which the default recipe suits
_WEIGHTS_FILE, _TOKENIZER_FILE = "model.safetensors", "tokenizer.json"


def is_cached() -> bool:
    return bool(_find_cached_file(_WEIGHTS_FILE) and _find_cached_file(_TOKENIZER_FILE))


def load_token_embeddings() -> Rows:
    """Return every token, including word pieces such as "##ing", and its vector."""
    from safetensors import SafetensorError, safe_open

    path = _fetch_file(_WEIGHTS_FILE)
    try:
        with safe_open(path, "numpy") as weights:
            embeddings = weights.get_tensor("embeddings.word_embeddings.weight")  # (30522, 384)
    except SafetensorError as error:
        raise CnnvizError(f"{path} is truncated or corrupt. Delete it, and try again.") from error
    tokens = [load_tokenizer().id_to_token(index) for index in range(len(embeddings))]
    return tokens, embeddings * np.float32(STANDARD_DEVIATION / embeddings.std(dtype=np.float64))


def list_frequent_tokens() -> list[str]:
    """Return the tokens by frequency, without the rare characters that precede "the"."""
    ids = load_tokenizer().get_vocab()
    return [word for word in sorted(ids, key=ids.get) if word.isascii() or ids[word] > ids["the"]]


def embed_words(words: Sequence[str]) -> Rows:
    """Embed each word as the sum of its pieces / √count, so that long words keep a similar norm."""
    _, embeddings = load_token_embeddings()
    unknown_id = load_tokenizer().token_to_id("[UNK]")
    encodings = load_tokenizer().encode_batch(list(words), add_special_tokens=False)
    piece_ids = {
        word: encoding.ids
        for word, encoding in zip(words, encodings, strict=True)
        if encoding.ids and unknown_id not in encoding.ids
    }
    matrix = np.empty((len(piece_ids), embeddings.shape[1]), np.float32)
    for row, ids in zip(matrix, piece_ids.values(), strict=True):
        row[:] = embeddings[ids].sum(axis=0) / len(ids) ** 0.5
    return list(piece_ids), matrix


@cache
def load_tokenizer() -> Any:
    from tokenizers import Tokenizer

    # Without added tokens, a special token's text, such as "[SEP]", is an ordinary word.
    config = json.loads(Path(_fetch_file(_TOKENIZER_FILE)).read_bytes())
    config |= {"padding": None, "added_tokens": []}
    tokenizer = Tokenizer.from_str(json.dumps(config))
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # 1.0 and later


def _find_cached_file(file_name: str) -> str | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(REPOSITORY, file_name, revision=REVISION)
    return path if isinstance(path, str) else None


def _fetch_file(file_name: str) -> str:
    import huggingface_hub as hub

    if path := _find_cached_file(file_name):
        return path
    if file_name == _WEIGHTS_FILE:
        print(f"Downloading minilm (91 MB) from {REPOSITORY} on Hugging Face", file=sys.stderr)
    directory = ensure_writable(Path(hub.constants.HF_HUB_CACHE))
    try:
        return hub.hf_hub_download(REPOSITORY, file_name, revision=REVISION, cache_dir=directory)
    except Exception as error:  # the hub's client also raises its HTTP library's exceptions
        is_other_server = isinstance(error.__cause__, hub.errors.FileMetadataError)
        cause = f"not a hub response: {LOGIN_HINT}" if is_other_server else describe_failure(error)
        raise DownloadError(
            f"Could not download minilm, the 91 MB of word vectors that the recipe 'best' needs, "
            f"from {hub.constants.ENDPOINT} ({cause}): try again once that address is reachable, "
            "or use a vector file or the default recipe."
        ) from error
