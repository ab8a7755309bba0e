"""Rows inside JSON objects, Parquet datasets, class directories and generated workbooks."""

import json
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cnnviz import load_corpus
from cnnviz.datasets.loading import read_texts
from cnnviz.errors import CnnvizError

TEXTS = [f"the soup at table {index} was cold" for index in range(24)]
LABELS = ["good", "bad"] * 12
FRAME = pd.DataFrame({"text": TEXTS, "label": LABELS})
RECORDS = FRAME.to_dict("records")
CSV = FRAME.to_csv(index=False).encode()


def list_texts(path):
    return [text for _, text in read_texts(path)]


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_text(content)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"reviews": RECORDS}, TEXTS),
        ({"description": "All our reviews", "errors": [], "reviews": RECORDS}, TEXTS),
        ({"description": "All our reviews", "review": TEXTS, "label": LABELS}, TEXTS),
        ({"text": "cold soup", "entities": [{"text": "soup"}, {"text": "cold"}]}, ["cold soup"]),
        ({"review": "cold soup", "stars": 1}, ["cold soup"]),
        (TEXTS, TEXTS),
    ],
)
def test_json_metadata_is_not_read_as_rows(tmp_path, document, expected, indent):
    (path := tmp_path / "reviews.json").write_text(json.dumps(document, indent=indent))
    assert list_texts(path) == expected


def test_json_with_several_tables_is_refused():
    with pytest.raises(CnnvizError, match=r"several lists of records: \['train', 'test'\]"):
        load_corpus(json.dumps({"train": RECORDS, "test": RECORDS}).encode())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (FRAME.text.str.split(), "Join a text's tokens"),
        (FRAME.text.str.encode("utf-8"), "type bytes.*Convert its column"),
        (None, "has both a text in 'text'"),
    ],
)
def test_unusable_text_column_is_not_replaced_by_another(values, message):
    with pytest.raises(CnnvizError, match=message):
        load_corpus(FRAME.assign(text=values, author=["Ann Lee", "Bo Ray", "Cy Oh"] * 8))


@pytest.mark.parametrize("classes", [["01", "1"], ["blood-test", "x ray"]])
def test_parquet_partition_values_are_read_as_written(tmp_path, classes):
    FRAME.assign(label=classes * 12).to_parquet(tmp_path, partition_cols=["label"])
    corpus = load_corpus(tmp_path)
    assert sorted(corpus.labels) == sorted(classes * 12)


def test_parquet_parts_are_read_in_numeric_order(tmp_path):
    for index, suffix in enumerate(["parquet", "PARQUET", "pq"] * 4):
        FRAME[2 * index : 2 * index + 2].to_parquet(tmp_path / f"part.{index}.{suffix}")
    assert list_texts(tmp_path) == TEXTS


def test_parquet_may_repeat_the_name_of_an_unread_column(tmp_path):
    table = pa.table([TEXTS, LABELS, LABELS, LABELS], names=["text", "label", "x", "x"])
    pq.write_table(table, path := tmp_path / "reviews.parquet")
    assert load_corpus(path).texts == TEXTS


def test_class_named_like_documentation_is_kept(tmp_path):
    rows = {"license/license_1.txt": "my key expired", "readme/1.txt": "a broken link"}
    write_files(tmp_path, rows | dict.fromkeys(["license/LICENSE", "@eaDir/1.txt"], "no text"))
    corpus = load_corpus(tmp_path)
    assert (corpus.texts, corpus.labels) == (list(rows.values()), ["license", "readme"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (r"{\rtf1\ansi cold soup}", "an RTF document"),
        ("%PDF-1.4\n", "a PDF"),
        ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_markup_is_not_read_as_a_text(tmp_path, content, cause):
    write_files(tmp_path, {"good/1.txt": "warm soup", "bad/1.txt": content})
    for source in (tmp_path, tmp_path / "bad/1.txt"):
        with pytest.raises(CnnvizError, match=rf"1\.txt is {cause}"):
            list_texts(source)


def test_zip_in_memory_is_not_given_a_path_as_remedy(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "all.zip", "w") as archive:
        archive.writestr("train.csv", CSV)
        archive.writestr("test.csv", CSV)
    with pytest.raises(CnnvizError, match=r"holds train\.csv, test\.csv\. Extract it"):
        load_corpus(path.read_bytes())


def write_formula_labels(directory, saved_values):
    """Write a workbook that requests a recalculation, with `saved_values` for its formulas."""
    workbook = openpyxl.Workbook()
    for row in [("text", "label"), *((text, "=C1") for text in TEXTS)]:
        workbook.active.append(row)
    workbook.save(source := directory / "source.xlsx")
    path = directory / "reviews.xlsx"
    with zipfile.ZipFile(source) as original, zipfile.ZipFile(path, "w") as archive:
        for name in original.namelist():
            content = original.read(name).replace(b"<v></v>", b"<v/>").replace(b"<v />", b"<v/>")
            for value in saved_values:
                content = content.replace(b"<v/>", b"<v>%d</v>" % value, 1)
            archive.writestr(name, content)
    return path


def test_placeholder_zeros_of_formulas_are_not_labels(tmp_path):
    assert load_corpus(write_formula_labels(tmp_path, [0, 1] * 12)).labels == ["0", "1"] * 12
    with pytest.raises(CnnvizError, match="formulas with no saved value"):
        load_corpus(write_formula_labels(tmp_path, [0] * 24))


@pytest.mark.parametrize(
    ("row", "reason"),
    [(b"warm, but late,", "no label"), (b"warm,Err:502", "the spreadsheet error Err:502")],
)
def test_row_with_no_usable_label_is_not_a_class(row, reason):
    corpus = load_corpus(CSV + row)
    assert corpus.labels == LABELS
    assert corpus.notes == (f"Left out 1 row with {reason} (line 26).",)


@pytest.mark.parametrize("character", ["\N{HORIZONTAL ELLIPSIS}", "\N{GRINNING FACE}"])
def test_truncated_character_in_an_ascii_file_is_an_error(character):
    with pytest.raises(CnnvizError, match=r"Line 26 of .* is not valid utf-8"):
        load_corpus(CSV + b"it was fine " + character.encode()[:2] + b",good\n")


def test_merge_note_names_the_spelling_that_changed():
    corpus = load_corpus(TEXTS, ["good ", "good ", "good", "bad"] * 6)
    assert corpus.notes == ("Read 'good ' as the class 'good'.",)


@pytest.mark.parametrize("header", [[], ["review"]])
@pytest.mark.parametrize("index", [0, 5])
@pytest.mark.parametrize("text", ["fish &amp;chips", "paid 1,200", "this|that", "one\ttwo"])
def test_rare_delimiter_in_one_column_is_text(tmp_path, header, index, text):
    expected = [*TEXTS[:index], text, *TEXTS[index:]]
    (path := tmp_path / "reviews.csv").write_text("\n".join(header + expected))
    assert list_texts(path) == expected
