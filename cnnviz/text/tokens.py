"""Split texts into tokens and join them. Standard library only, so it also runs in Pyodide."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

from ..errors import CnnvizError

DEFAULT_TOKENIZER = "words"

Tokenizer = str | Callable[[str], Iterable[object]]  # a key of TOKENIZERS, or a user's function

# A clitic, a word, or else one visible grapheme cluster (UAX #29). Scripts written without
# spaces therefore give one token per character, and a filter reads character n-grams.
_UNICODE_TOKEN = r"""
    (?:n't|'(?:s|ve|re|d|ll|m))(?!{word})
  | (?:(?!n't(?!{word})){spaced_word})+
  | (?!{invisible}){prepend}*
    (?: {L}*(?:{V}+|{LV}{V}*|{LVT}){T}* | {L}+ | {T}+ | {flag}{flag}
      | {emoji}(?:{extend}*\u200d{emoji})* | (?!{control}). )
    (?: (?<={linker}){joining}*{consonant} | {mark} )*
"""
# The same rule for plain ASCII, which is several times faster.
_ASCII_TOKEN = re.compile(r"\w+\b(?!'t\b)|n't\b|'(?:s|ve|re|d|ll|m)\b|(?:(?!n't\b)\w)+|[!-~]")
_HTML_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)

_PAPER_CLITIC_START = re.compile(r"(?='s|'ve|n't|'re|'d|'ll)")
_PAPER_TOKEN = re.compile(r"[A-Za-z0-9'`]+|[(),!?]")

_UNASSIGNED = "({unassigned})"
_FINAL_SIGMA = "({cased}{case_ignorable}*+)Σ(?!{case_ignorable}*+{cased})"


@cache
def _compile_pattern(template: str) -> re.Pattern[str]:
    """Compile `template` with its {names} replaced by the frozen classes in characters.json."""
    classes = json.loads(Path(__file__).with_name("characters.json").read_bytes())
    return re.compile(template.format_map(classes), re.VERBOSE)


def _normalize_text(text: str) -> str:
    """Apply NFKC and lowercasing as Unicode 14 defines them, whatever this Python's version.

    Unicode keeps the mappings of assigned characters stable, so characters assigned later are
    left unchanged. The properties that select a final sigma do change, so they are frozen.
    """
    if text.isascii():
        return text.lower()
    parts = _compile_pattern(_UNASSIGNED).split(text)  # the odd indices are unassigned characters
    for index in range(0, len(parts), 2):
        part = unicodedata.normalize("NFKC", parts[index])
        if "Σ" in part:
            part = _compile_pattern(_FINAL_SIGMA).sub(r"\1ς", part).replace("Σ", "σ")
        parts[index] = part.lower()
    return "".join(parts).replace("’", "'")


def _tokenize_unicode(text: str) -> list[str]:
    """Return lowercase words, clitics, punctuation marks and emoji."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return _compile_pattern(_UNICODE_TOKEN).findall(_normalize_text(text))


def _tokenize_like_paper(text: str) -> list[str]:
    """Kim's preprocessing: ASCII letters, digits and some punctuation, with clitics split off."""
    return _PAPER_TOKEN.findall(_PAPER_CLITIC_START.sub(" ", text) if "'" in text else text)


def _replace_line_breaks(text: str) -> str:
    """Replace each <br />, which is common in scraped text, with a space."""
    return _HTML_LINE_BREAK.sub(" ", text) if "<" in text else text


# A model file stores its tokenizer's name, so the behavior of a name must never change.
TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "words": lambda text: _tokenize_unicode(_replace_line_breaks(text)),
    "characters": lambda text: list(" ".join(_normalize_text(_replace_line_breaks(text)).split())),
    "spaces": lambda text: _replace_line_breaks(text).split(),
    "whitespace": str.split,
    "unicode": _tokenize_unicode,
    "paper": lambda text: " ".join(_tokenize_like_paper(text)).lower().split(),
    "paper-cased": _tokenize_like_paper,
}


def tokenize(text: str, tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> list[str]:
    """Split a text into tokens: "It isn't bad!" gives it, is, n't, bad and !.

    The tokenizer "characters" gives each letter and space, and "spaces" splits only at spaces.
    """
    if not isinstance(text, str):
        raise CnnvizError(f"A text must be a string, but {text!r:.60} is a {type(text).__name__}.")
    if callable(tokenizer):
        tokens = tokenizer(text)
        if isinstance(tokens, str | Mapping) or not isinstance(tokens, Iterable):
            raise CnnvizError(
                f"tokenizer returned a {type(tokens).__name__}. It must return a list of tokens, "
                "as str.split and a Hugging Face tokenizer's .tokenize do."
            )
        return [str(token) for token in tokens]
    if tokenizer not in TOKENIZERS:
        raise CnnvizError(f"tokenizer is {tokenizer!r}. Use one of: {', '.join(TOKENIZERS)}.")
    return TOKENIZERS[tokenizer](text)


def join_tokens(tokens: Iterable[str], tokenizer: Tokenizer = DEFAULT_TOKENIZER) -> str:
    """Join `tokens` into readable text. Empty tokens represent padding, and are omitted."""
    return ("" if tokenizer == "characters" else " ").join(filter(None, tokens))
