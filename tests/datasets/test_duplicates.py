"""Which texts count as the same, and which arguments count as texts."""

import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cnnviz import CnnvizError
from cnnviz.text.arguments import to_texts
from cnnviz.text.hashing import hash_texts


@pytest.mark.parametrize(
    "texts",
    [
        ["good film", "Good film.", " GOOD,  film!!! ", '"good" (film)…', "good<BR />film"],
        ["it isn't", "it is n't", "It isn’t."],
        ["well-made", "well made", "well — made"],
        ["café", "CAFÉ", "cafe\u0301", "«ｃａｆé»", "ca\u200bfé"],
        ["Việt", "Viê\u0323t"],
        ["очень хорошо", "Очень хорошо!"],
        ["很好看", "很好看。", "很 好，看"],
        ["love it ❤", "love it❤\ufe0f."],
        ["costs $5", "costs $ 5."],
        ["", " \n"],
    ],
)
def test_case_and_punctuation_do_not_change_the_hash(texts):
    assert len(set(hash_texts(texts))) == 1


def test_words_emoji_and_symbols_change_the_hash():
    endings = [
        "",
        " 👍",
        " 👎",
        " 🫠",
        " :)",
        " :(",
        "+",
        "++",
        "#",
        " *",
        " **",
        " ★",
        " 5",
        " -5",
    ]
    endings += [" 5%", " $5", " €5", " > 5", " < 5", " 23", " now here", " nowhere", " é", " e"]
    texts = [*(f"c{ending}" for ending in endings), "", "?", "!", "。", "\ud83d", "कि", "की"]
    assert len(set(hash_texts(texts))) == len(texts)


def test_hashes_never_change_because_model_files_store_them():
    # The last text has a capital letter and a composable pair from Unicode 16.
    texts = ["Good film.", "Straße №5 :) 很好 👍", "\U00010d50 \U000113c2\U000113c2"]
    assert hash_texts(texts).tolist() == [
        16877464135873016321,
        1589013649891133679,
        2332588872348830306,
    ]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=0x21F), max_size=20))
def test_a_copy_in_another_normal_form_with_a_final_period_has_the_same_hash(suffix):
    text = f"word {suffix}"
    assert len(set(hash_texts([text, f"{unicodedata.normalize('NFD', text)}."]))) == 1


@pytest.mark.parametrize(
    "convert", [list, tuple, iter, np.array, pd.Series, pd.DataFrame, lambda texts: np.c_[texts]]
)
def test_any_sequence_or_single_column_is_texts(convert):
    assert to_texts(convert(["good film", "dull"])) == ["good film", "dull"]


def test_a_string_is_one_text():
    assert to_texts("good film") == ["good film"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ({"review": "dull"}, r"dict with the keys \['review'\]"),
        (pd.DataFrame({"text": ["dull"], "label": [0]}), "2 columns"),
        (["dull", None], r"texts\[1\] is None"),
        (pd.Series(["dull", np.nan]), r"texts\[1\] is nan"),
        ([["dull", "film"]], "of type list"),
        (b"dull", "of type bytes"),
        (Path("reviews.csv"), "Path"),
        (None, "texts is None"),
    ],
)
def test_other_arguments_are_refused(argument, message):
    with pytest.raises(CnnvizError, match=message):
        to_texts(argument)
