"""Workbooks, Parquet, directories and archives, and the files that are not tables."""

import datetime
import decimal
import io
import zipfile
from xml.sax.saxutils import escape

import nbformat
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import Workbook

from cnnviz import CnnvizError, load_corpus
from cnnviz.datasets.loading import read_texts
from tests.fixtures.tables import ROWS, TABLE, encode_csv, encode_workbook, encode_zip, get_pairs

FRAME = pd.DataFrame(ROWS, columns=TABLE[0])


def encode_ods(rows):
    def encode_cell(text):
        paragraphs = "".join(f"<text:p>{escape(line)}</text:p>" for line in text.split("\n"))
        return f'<table:table-cell office:value-type="string">{paragraphs}</table:table-cell>'

    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = "".join(
        f"<table:table-row>{''.join(map(encode_cell, r))}</table:table-row>" for r in rows
    )
    content = (
        f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="Data">{body}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    mime_type = "application/vnd.oasis.opendocument.spreadsheet"
    return encode_zip(
        {"mimetype": mime_type, "META-INF/manifest.xml": "<manifest/>", "content.xml": content}
    )


def convert_to_strict(content):
    """Replace the namespaces of an xlsx file with those of Strict Open XML."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    for part in ("spreadsheetml", "officeDocument"):
        old, new = f"schemas.openxmlformats.org/{part}/2006", f"purl.oclc.org/ooxml/{part}"
        members = {name: xml.replace(old, new) for name, xml in members.items()}
    return encode_zip(members)


def write_files(directory, contents):
    for name, content in contents.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


@pytest.mark.parametrize(
    "content",
    [
        encode_ods(TABLE),
        convert_to_strict(encode_workbook(Data=TABLE)),
        encode_workbook(Data=[[], *((None, None, *row) for row in TABLE)]),
    ],
    ids=["ods", "strict", "offset"],
)
def test_every_workbook_gives_the_same_corpus(content):
    assert get_pairs(load_corpus(content)) == ROWS


def test_formulas_with_no_saved_value_are_named():
    def encode_formulas(rows):
        workbook, buffer = Workbook(), io.BytesIO()
        for row in [TABLE[0], *rows]:
            workbook.active.append(row)
        workbook.save(buffer)
        return buffer.getvalue()

    with pytest.raises(CnnvizError, match="formulas with no saved value"):
        load_corpus(encode_formulas([("so good", "=LEN(A2)>3"), ("so bad", "=LEN(A3)>3")]))
    content = encode_formulas([("so good", "x"), ("so bad", "y"), ("=LOWER(A2)", "=B2")])
    note = "Left out 1 row with a formula that has no saved value (row 4)."
    assert load_corpus(content).notes == (note,)
    with pytest.raises(CnnvizError, match=r"Row 4 .* no saved value, =LOWER\(A2\)"):
        list(read_texts(io.BytesIO(content)))


@pytest.mark.parametrize("index", ["label", "text", ["label", "source"]])
def test_a_named_index_is_a_column(index):
    frame = FRAME.assign(source=["web", "shop"] * 3).set_index(index)
    assert get_pairs(load_corpus(frame)) == get_pairs(load_corpus(frame.to_parquet())) == ROWS


def test_an_unnamed_index_is_not_a_column():
    frame = FRAME.set_axis(["said", "mood"], axis=1).set_axis([0, 1] * 3)
    assert get_pairs(load_corpus(frame.to_parquet())) == ROWS


def test_parquet_columns_of_any_type_are_read():
    columns = {
        "said": pa.array([text.encode() for text, _ in ROWS]),
        "mood": pa.array(FRAME["label"].tolist()).dictionary_encode(),
        "tokens": [text.split() for text, _ in ROWS],
        "image": [b"\xff\xd8"] * 6,
        "details": [{"votes": 1}, None] * 3,
        "sent": pa.array([1, 2] * 3, pa.timestamp("ns", "UTC")),
        "hour": pa.array([1, 2] * 3, pa.time64("ns")),
        "day": [datetime.date(2024, 1, 5), datetime.date(2024, 1, 6)] * 3,
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.50")] * 3,
    }
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    assert get_pairs(load_corpus(buffer.getvalue())) == ROWS
    with pytest.raises(CnnvizError, match=r"Row 1 .* type list"):
        load_corpus(buffer.getvalue(), label="tokens")


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_a_parquet_directory_is_one_table(tmp_path, is_partitioned):
    write_files(tmp_path, {"_SUCCESS": b"", ".part-0.parquet.crc": b"\0", "README.md": b"Hello"})
    if is_partitioned:
        FRAME.to_parquet(tmp_path, partition_cols=["label"])
    else:
        FRAME[:2].to_parquet(tmp_path / "part-0.parquet")
        FRAME[2:].to_parquet(tmp_path / "part-1.parquet")
    assert sorted(get_pairs(load_corpus(tmp_path))) == sorted(ROWS)


def test_parquet_splits_are_not_concatenated(tmp_path):
    write_files(tmp_path, dict.fromkeys(["train-0.parquet", "test-0.parquet"], FRAME.to_parquet()))
    with pytest.raises(CnnvizError, match=r"several splits: test-0\.parquet, train-0\.parquet"):
        load_corpus(tmp_path)


CLASS_FILES = {"neg/0.txt": b"so bad", "pos/0.txt": b"so good"}


def test_system_and_backup_files_are_not_texts(tmp_path):
    names = ["Desktop.ini", "0.txt~", "Thumbs.db", "#0.txt#", "0.txt.bak", "README.md", "~$0.docx"]
    write_files(tmp_path, CLASS_FILES | {f"pos/{name}": b"\xd0\xcf\0" for name in names})
    assert get_pairs(load_corpus(tmp_path)) == [("so bad", "neg"), ("so good", "pos")]


def test_a_directory_of_unlabeled_texts_is_not_a_class(tmp_path):
    write_files(tmp_path, CLASS_FILES | {"unsup/0.txt": b"so so"})
    with pytest.raises(CnnvizError, match=r"unsup.*subdirectories=\['neg', 'pos'\]"):
        load_corpus(tmp_path)
    assert load_corpus(tmp_path, subdirectories=["neg", "pos"]).classes == ["neg", "pos"]
    with pytest.raises(CnnvizError, match="Pass a list of the names"):
        load_corpus(tmp_path, subdirectories="pos")


def test_a_builtin_name_that_is_also_a_path_is_an_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path / "planted", CLASS_FILES)
    with pytest.raises(CnnvizError, match=r"'\./planted'.*'builtin:planted'"):
        load_corpus("planted")
    assert (len(load_corpus("./planted")), len(load_corpus("builtin:planted"))) == (2, 4_000)


def test_a_zip_of_json_and_csv_requires_a_member_name(tmp_path):
    members = {"train.json": FRAME.to_json(), "sample_submission.csv": encode_csv(TABLE[:3])}
    (path := tmp_path / "all.zip").write_bytes(encode_zip(members))
    with pytest.raises(CnnvizError, match=r"holds train\.json, sample_submission\.csv"):
        load_corpus(path)
    assert get_pairs(load_corpus(path / "train.json")) == ROWS
    with_metadata = encode_zip({"a.csv": encode_csv(), "dataset-metadata.json": "{}"})
    assert get_pairs(load_corpus(with_metadata)) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encode_zip({"[Content_Types].xml": "", "word/document.xml": ""}), "a Word document"),
        (encode_zip({"[Content_Types].xml": "", "ppt/presentation.xml": ""}), "a PowerPoint"),
        (
            encode_zip({"META-INF/manifest.xml": "", "mimetype": "opendocument.text"}),
            "OpenDocument",
        ),
        (nbformat.writes(nbformat.v4.new_notebook()).encode(), "a Jupyter notebook"),
        (b"age,height,label\n31,1.70,a\n45,1.82,b\n", "has no text column"),
        (b"SQLite format 3\0\x10\0\1\1", "sqlite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_a_table_of_texts_is_named(content, message):
    with pytest.raises(CnnvizError, match=message):
        load_corpus(content)
