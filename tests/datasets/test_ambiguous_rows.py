"""Every row is read as written, or an error or a note names its line."""

import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cnnviz import CnnvizError, load_corpus
from cnnviz.datasets.labels import match_labels
from cnnviz.datasets.loading import read_texts
from tests.fixtures.tables import TABLE, encode_csv, encode_workbook, encode_zip, get_pairs

PLAIN_ROWS = [(f"plain row number {index}", str(index % 5)) for index in range(50)]
STRAY_ROWS = [('"so cold', "1"), *PLAIN_ROWS, ('screen of 12"', "2")]


def join_rows(rows, delimiter=","):
    """Encode `rows` with no quoting at all."""
    return "".join(delimiter.join(row) + "\n" for row in rows).encode()


def read_all_texts(content, name, **options):
    stream = io.BytesIO(content)
    stream.name = name
    return [text for _, text in read_texts(stream, **options)]


@pytest.mark.parametrize("delimiter", [",", ";", "|", ", "])
@pytest.mark.parametrize("column_step", [1, -1])
@pytest.mark.parametrize("preceding_count", [0, 1_100])
def test_stray_quotes_around_rows_are_an_error_with_both_lines(
    delimiter, column_step, preceding_count
):
    rows = [("an ordinary row", "other")] * preceding_count + STRAY_ROWS
    content = join_rows([row[::column_step] for row in [TABLE[0], *rows]], delimiter)
    lines = f"lines {preceding_count + 2:,} and {preceding_count + 53:,}"
    with pytest.raises(CnnvizError, match=lines):
        load_corpus(content)
    with pytest.raises(CnnvizError, match=lines):
        read_all_texts(content, "new.csv")
    assert get_pairs(load_corpus(content, quotes=False)) == rows
    assert len(load_corpus(content, quotes=True)) == preceding_count + 1


@pytest.mark.parametrize("header", [[], [TABLE[0]]])
@pytest.mark.parametrize("column_step", [1, -1])
def test_stray_quotes_around_tab_separated_rows_are_text(header, column_step):
    content = join_rows([row[::column_step] for row in header + STRAY_ROWS], "\t")
    assert get_pairs(load_corpus(content)) == STRAY_ROWS


@pytest.mark.parametrize("other_rows", [b"", b'"quoted, with a comma"\n'])
def test_stray_quotes_in_one_column_are_an_error_with_both_lines(other_rows):
    content = join_rows([("text",), *((text,) for text, _ in STRAY_ROWS)]) + other_rows
    with pytest.raises(CnnvizError, match="lines 2 and 53"):
        read_all_texts(content, "new.csv")
    assert read_all_texts(content, "new.csv", quotes=False)[:52] == [row[0] for row in STRAY_ROWS]


@pytest.mark.parametrize(
    "texts", [["good", "two\nlines"], ["so, so", "\n\n".join(["a paragraph"] * 20), "dull"]]
)
def test_a_multiline_cell_in_one_column_is_one_text(texts):
    assert read_all_texts(encode_csv([["text"], *zip(texts)]), "new.csv") == texts


def test_a_letter_with_a_comma_on_every_line_is_one_cell():
    letter = "Dear Ann,\nwell, it came\nlate, and cold\nand broken, too\nyours,\nBob"
    rows = [(letter, "0"), *PLAIN_ROWS]
    assert get_pairs(load_corpus(encode_csv([TABLE[0], *rows]))) == rows


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.sets(st.integers(0, 49), min_size=2, max_size=2), st.sampled_from(",;\t"), st.booleans())
def test_two_stray_quotes_never_merge_rows(indices, delimiter, is_label_first):
    rows, (start, stop) = [list(row) for row in PLAIN_ROWS], sorted(indices)
    rows[start][0], rows[stop][0] = f'"{rows[start][0]}', f'{rows[stop][0]}"'
    content = join_rows([row[:: 1 - 2 * is_label_first] for row in [TABLE[0], *rows]], delimiter)
    try:
        assert get_pairs(load_corpus(content)) == list(map(tuple, rows))
    except CnnvizError as error:
        assert f"lines {start + 2} and {stop + 2}" in str(error)


@pytest.mark.parametrize(
    ("text", "invalid_line"),
    [
        ("the café was naïve", "très bon,x\n".encode("cp1252")),
        ("очень хороший фильм", "плохо".encode()[:-1] + b",x\n"),
        ("很好看", "无聊".encode()[:-1] + b",x\n"),
        ("plain ASCII", "очень хороший фильм".encode()[:-1] + b",x\n"),
    ],
)
def test_one_invalid_line_in_utf8_is_named(text, invalid_line):
    content = encode_csv([TABLE[0], *[(text, "x")] * 200]) + invalid_line
    with pytest.raises(CnnvizError, match=r"Line 202 .* not valid utf-8"):
        load_corpus(content)


def test_one_utf8_line_in_cp1252_is_not_garbled():
    content = encode_csv([TABLE[0], *[("the café", "x")] * 200], "cp1252")
    with pytest.raises(CnnvizError, match=r"Line 2 .* another encoding, or two"):
        load_corpus(content + "the café was fine,y\n".encode())


def test_truncated_utf16_names_its_last_line():
    with pytest.raises(CnnvizError, match=r"Line 51 .* not valid utf-16"):
        load_corpus(encode_csv([TABLE[0], *PLAIN_ROWS], "utf-16")[:-5])


@pytest.mark.parametrize("ending", [b"a\0b,1\n", b"\0" * 4_000])
def test_a_nul_byte_is_named_with_its_line(ending):
    with pytest.raises(CnnvizError, match=r"Line 52 .* NUL byte"):
        load_corpus(encode_csv([TABLE[0], *PLAIN_ROWS]) + ending)


WITH_BLANK_ROW = {
    "a.csv": b"text\ngood film\n\nbad film\n",
    "quoted.csv": b'text\r\ngood film\r\n""\r\nbad film\r\n',
    "ids.csv": b"id,text\n1,good film\n\n3,bad film\n",
    "no header.csv": b"good film\n\nbad film\n",
    "a.txt": b"text\ngood film\n\nbad film\n",
    "a.xlsx": encode_workbook(A=[["text"], ["good film"], [], ["bad film"]]),
    "a.jsonl": b'{"text": "good film"}\n\n{"text": "bad film"}\n',
    "empty object.jsonl": b'{"text": "good film"}\n{}\n{"text": "bad film"}\n',
    "a.json": json.dumps([{"text": "good film"}, {}, {"text": "bad film"}]).encode(),
    "a.parquet": pd.DataFrame({"text": ["good film", None, "bad film"]}).to_parquet(),
    "fasttext.txt": b"__label__x good film\n\n__label__y bad film\n",
}


@pytest.mark.parametrize("name", WITH_BLANK_ROW)
def test_a_blank_row_to_predict_is_an_empty_text(name):
    assert read_all_texts(WITH_BLANK_ROW[name], name) == ["good film", "", "bad film"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Comments, questions", "hello there, friend"],
        ["Comments,questions", "hello there, friend"],
        ["Feedback; ratings", "hello there; friend"],
        ["it cost 1,000", "it cost 2,000", "we paid 1,000", "we paid 2,000"],
        ["", "good film", "a\ttab", "dull"],
    ],
)
def test_prose_lines_are_read_whole(lines):
    content = "\n".join(lines).encode()
    assert read_all_texts(content, "new.txt") == lines
    assert read_all_texts(encode_zip({"new.txt": content}), "new.zip") == lines


def test_a_blank_first_row_is_an_empty_text():
    assert read_all_texts(b"\ngood film\n", "new.csv") == ["", "good film"]


MESSAGES = [("ham", "call me"), ("spam", "win a prize"), ("ham", "see you"), ("spam", "buy it now")]


@pytest.mark.parametrize("row_count", [1, 2, 4])
@pytest.mark.parametrize("column_step", [1, -1])
def test_a_tab_separated_label_is_not_part_of_the_text(row_count, column_step):
    content = join_rows([row[::column_step] for row in MESSAGES[:row_count]], "\t")
    assert read_all_texts(content, "new.txt") == [text for _, text in MESSAGES[:row_count]]
    assert read_all_texts(content, "new.txt", lines=True) == content.decode().splitlines()


@pytest.mark.parametrize("delimiter", ",;|")
def test_lines_that_may_start_with_a_label_are_an_error(delimiter):
    content = join_rows(MESSAGES, delimiter)
    with pytest.raises(CnnvizError, match=r"--lines.*--text 2"):
        read_all_texts(content, "new.txt")
    assert read_all_texts(content, "new.txt", text="2") == [text for _, text in MESSAGES]


@pytest.mark.parametrize(
    "spellings", [("250", "250.0", "250.00"), ("Polish", "polish"), ("x2", "x²"), ("Maße", "Masse")]
)
def test_labels_that_may_be_distinct_require_merge_labels(spellings):
    content = encode_csv([TABLE[0], *(("some text", label) for label in spellings * 5)])
    with pytest.raises(CnnvizError, match="merge_labels=True or False"):
        load_corpus(content)
    assert set(load_corpus(content, merge_labels=False).classes) == set(spellings)
    assert load_corpus(content, merge_labels=True).classes == [spellings[0]]


def test_a_rare_capitalization_is_merged_and_logged(caplog):
    assert load_corpus(["text"] * 20, ["Billing"] * 18 + ["billing"] * 2).classes == ["Billing"]
    assert "Read 'billing' as the class 'Billing'" in caplog.text


def test_a_rare_capitalization_of_other_texts_requires_merge_labels():
    texts = [f"she speaks it at home {n}" for n in range(60)] + ["wax for shoes", "shoes shine"] * 2
    with pytest.raises(CnnvizError, match="'Polish', 'polish' may be one class or several"):
        load_corpus(texts, ["Polish"] * 60 + ["polish"] * 4)


def test_a_spelling_matches_a_class_only_if_it_is_unambiguous():
    indices, unknown = match_labels(["1.0", "250", "250.00"], [1, 250, "250.0"])
    assert (indices.tolist(), unknown) == ([0, 1, 3], ["250.00"])


@pytest.mark.parametrize("column_step", [1, -1])
def test_an_unlabeled_row_with_a_comma_is_skipped_and_reported(column_step):
    content = join_rows([row[::column_step] for row in [TABLE[0], *PLAIN_ROWS]])
    spaced_row = join_rows([("typed with a space", "1")[::column_step]], ", ")
    corpus = load_corpus(content + b"warm, but late\n" + spaced_row)
    assert get_pairs(corpus) == [*PLAIN_ROWS, ("typed with a space", "1")]
    assert corpus.notes == ("Left out 1 row with no label (line 52).",)


@pytest.mark.parametrize("column_step", [1, -1])
@pytest.mark.parametrize("repeat_count", [1, 25])
def test_an_unlabeled_row_with_a_comma_is_predicted_whole(column_step, repeat_count):
    content = join_rows([row[::column_step] for row in [TABLE[0], *PLAIN_ROWS * repeat_count]])
    spaced_row = join_rows([("typed with a space", "1")[::column_step]], ", ")
    texts = read_all_texts(content + b"warm, but late\n" + spaced_row, "new.csv")
    assert texts[-2:] == ["warm, but late", "typed with a space"]


def test_a_label_that_occurs_once_is_reported_with_its_line():
    corpus = load_corpus(join_rows([TABLE[0], *PLAIN_ROWS, ("warm", "but late")]))
    assert corpus.notes == ("Only line 52 has the label 'but late'.",)


@pytest.mark.parametrize("argument", [pd.DataFrame({"a": ["x", "y"], "b": ["z", "w"]}), {"a": "x"}])
def test_column_names_and_keys_are_not_texts_or_labels(argument):
    with pytest.raises(CnnvizError, match=r"^texts is a (table|dict)"):
        load_corpus(argument, ["good", "bad"])
    with pytest.raises(CnnvizError, match=r"^labels is a (table|dict)"):
        load_corpus(["so good", "so bad"], argument)


def test_one_column_frames_are_texts_and_labels():
    frame = pd.DataFrame(PLAIN_ROWS, columns=TABLE[0])
    assert get_pairs(load_corpus(frame[["text"]], frame[["label"]])) == PLAIN_ROWS
