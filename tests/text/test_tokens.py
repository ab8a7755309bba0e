"""Tokens: the rule for any script against the `regex` package, and the other tokenizers."""

import hashlib
import json
import random
import subprocess
import sys
import unicodedata

import pytest
import regex

from cnnviz import load_corpus, tokenize
from cnnviz.text.tokens import join_tokens

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
ORACLE = regex.compile(
    rf"(?V1)n't\b|'(?:s|ve|re|d|ll|m)\b|(?:(?!n't\b)[\w--[{UNSPACED_SCRIPTS}]])+|(?=[^\s\p{{C}}])\X"
)
FRAGMENTS = [
    *("n't", "'s", "’ll", "'", "n", "A", "é", "_", "7", "½", "Ж", "İ", "ﬁ", "<br />", "!", "-"),
    *" \n\r\t\xa0\x00\x1c\x85\u200b\u200c\u200d\ufeff\u0301\ufe0f\u20e3\u0600\u0d4e\U000e0067",
    *"中あカ〜ー。한하\u1100\u1161\u11a8กำ\u0e31ကခ\u102c\u1039ក😀👩❤©🏽🇩🇪",
    *("क्ष", "कि", "က္ခ", "ក្ក", "ក\u17d2", "👩\u200d💻"),
]


def tokenize_with_oracle(text):
    return ORACLE.findall(unicodedata.normalize("NFKC", text).lower().replace("’", "'"))


def test_mixed_scripts_split_as_the_regex_package_splits_them():
    rng = random.Random(0)
    for _ in range(20_000):
        text = "".join(rng.choices(FRAGMENTS, k=rng.randint(1, 8)))
        assert tokenize(text, "unicode") == tokenize_with_oracle(text), ascii(text)


def test_every_character_splits_as_the_regex_package_splits_it():
    assigned = (c for c in map(chr, range(0x20000)) if unicodedata.ucd_3_2_0.category(c) != "Cn")
    text = " ".join(f"a{character}!{character}" for character in assigned)
    assert tokenize(text, "unicode") == tokenize_with_oracle(text)


@pytest.mark.parametrize(
    ("tokenizer", "expected_digest"),
    [
        ("words", "513ffb5a0913fbd8"),
        ("characters", "d0fcbb89e00e9d6a"),
        ("spaces", "0ffa66dbcff41d1f"),
    ],
)
def test_tokens_do_not_depend_on_the_python_version(tokenizer, expected_digest):
    """The digests are those of str.lower, NFKC and str.split on Python 3.11."""
    text = " ".join(f"A{c}Σ {c}Σ a{c}\u0323" for c in map(chr, range(0x20000)))
    digest = hashlib.sha256(json.dumps(tokenize(text, tokenizer)).encode()).hexdigest()
    assert digest[:16] == expected_digest


def test_final_sigma_matches_str_lower():
    rng = random.Random(0)
    for _ in range(2_000):
        text = "".join(rng.choices("ΣΣΑα.'1", k=rng.randint(1, 7)))
        assert tokenize(text, "characters") == list(text.lower())


def test_tokens_need_only_the_standard_library():
    code = (
        "import sys; sys.modules['regex'] = None; from cnnviz.text.tokens import tokenize; "
        "assert len(tokenize('\\u4e2d\\u6587 caf\\xe9')) == 3"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("tokenizer", ["words", "characters", "spaces"])
def test_html_line_break_is_a_space(tokenizer):
    assert tokenize("so<br /><BR>good<br/>", tokenizer) == tokenize("so good", tokenizer)


def test_unicode_and_paper_tokenizers_keep_html_line_breaks():
    assert tokenize("so<br />good", "unicode") == ["so", "<", "br", "/", ">", "good"]
    assert tokenize("so<br />good", "paper") == ["so", "br", "good"]


@pytest.mark.parametrize(
    ("tokenizer", "tokens", "joined"),
    [
        ("words", ["is", "n't", "bad", "!"], "is n't bad !"),
        ("spaces", ["Isn't", "bad!"], "Isn't bad!"),
        ("characters", list("isn't bad!"), "isn't bad!"),
    ],
)
def test_tokens_are_joined_as_they_were_split(tokenizer, tokens, joined):
    assert tokenize(" Isn't \n bad!", tokenizer) == tokens
    assert join_tokens(["", *tokens, ""], tokenizer) == joined
    assert tokenize(joined, tokenizer) == tokens
    assert load_corpus(["a", "b"], [0, 1], tokenizer=tokenizer).tokenizer == tokenizer
    assert load_corpus("planted", tokenizer=tokenizer).tokenizer == tokenizer
