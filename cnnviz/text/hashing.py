"""Short hashes that identify a text by its words and symbols, ignoring case and punctuation.

Model files store these hashes, so they must never change. They use only Unicode 3.2, which every
Python carries unchanged, and case folding, which Unicode keeps stable. A newer character, such as
an emoji, counts as a symbol.
"""

import re
from collections.abc import Iterable
from hashlib import blake2b
from unicodedata import ucd_3_2_0 as unicode_data

import numpy as np

from .arguments import to_texts

_SYMBOLS = "#$%&*+/<=>@\\^|~"
# An HTML line break, or punctuation that carries meaning: an emoticon, a minus sign or a symbol.
# Every branch starts with a literal, which lets `re` skip to the next candidate quickly.
_MARKUP_OR_SYMBOL = re.compile(
    rb"<br\s*/?>|:-?[()]|;-?[()]|-(?<!\w-)(?=\d)|" + "|".join(map(re.escape, _SYMBOLS)).encode()
)
_PUNCTUATION_TO_SPACE = bytes(
    byte if byte >= 128 or chr(byte).isalnum() or chr(byte) == "#" else ord(" ")
    for byte in range(256)
)
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")


class _CharacterTable(dict[int, str]):
    """A table for `str.translate` that normalizes each character on first use."""

    def __missing__(self, code: int) -> str:
        original = chr(code)
        if unicode_data.category(original) == "Cn":
            self[code] = f" {original} "
        else:
            decomposed = unicode_data.normalize("NFKD", original).casefold()
            self[code] = "".join(map(_normalize_character, decomposed))
        return self[code]


def _normalize_character(character: str) -> str:
    category, name = unicode_data.category(character), unicode_data.name(character, "")
    if character.isascii():
        return character
    if category == "Cf" or name.startswith(("VARIATION SELECTOR", "ZERO WIDTH")):
        return ""
    if category[0] in "PZ" or category == "Cc":
        return "'" if character == "’" else " "
    is_word = category[0] in "SC" or name.startswith(_UNSPACED_SCRIPTS)
    return f" {character} " if is_word else character


_CHARACTER_TABLE = _CharacterTable()


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    """Return a uint64 for each text. "Good film." and "good film" get the same."""
    keys = map(_normalize_text, to_texts(texts))
    return np.frombuffer(b"".join([blake2b(key, digest_size=8).digest() for key in keys]), "<u8")


def _normalize_text(text: str) -> bytes:
    """Return the words and symbols of `text`, or its punctuation if it has nothing else."""
    folded = text
    if not text.isascii():  # NFD sorts the accents of a letter
        folded = unicode_data.normalize("NFD", text.translate(_CHARACTER_TABLE))
    encoded = folded.encode(errors="surrogatepass").lower().replace(b"n't", b" n't")
    words = _MARKUP_OR_SYMBOL.sub(_escape_symbol, encoded).translate(_PUNCTUATION_TO_SPACE).split()
    return b" ".join(words) or b"".join(text.encode().split())


def _escape_symbol(match: re.Match[bytes]) -> bytes:
    """Spell a symbol as a word that survives the removal of punctuation."""
    return b" " if match[0].startswith(b"<br") else b" #%s " % match[0].hex().encode()
