"""A table gives the same corpus however it was saved, or an error that names the cause."""

import csv
import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from cnnviz import CnnvizError, load_corpus
from cnnviz.datasets.loading import read_texts
from cnnviz.datasets.tables import formats, table
from tests.fixtures.tables import ROWS, TABLE, encode_csv, encode_workbook, encode_zip, get_pairs

FRAME = pd.DataFrame(ROWS, columns=TABLE[0])
SAVED_FILES = {
    "comma": encode_csv(),
    "semicolon": encode_csv(delimiter=";"),
    "tab": encode_csv(delimiter="\t"),
    "all quoted": encode_csv(quoting=csv.QUOTE_ALL, encoding="utf-8-sig"),
    "CR": encode_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "cp1252": encode_csv(encoding="cp1252"),
    "UTF-16": encode_csv(encoding="utf-16", delimiter="\t"),
    "title": encode_csv([["Reviews"], [], *TABLE], delimiter=";"),
    "title with a comma": b"Reviews, March\n" + encode_csv(),
    "padded title": encode_csv([["My reviews", ""], ["", ""], *TABLE]),
    "title over unusual names": encode_csv([["Survey"], ["what they said", "verdict"], *ROWS]),
    "metadata above the table": encode_csv(
        [["Date:", "today", ""], ["no.", "said", "verdict"], *((n, *r) for n, r in enumerate(ROWS))]
    ),
    "metadata as wide as the table": encode_csv(
        [["By", "Ann"], ["Rows", "6"], [], ["said", "verdict"], *ROWS]
    ),
    "empty row under unusual names": encode_csv([["said", "verdict"], [], *ROWS]),
    "separator hint": b"sep=;\n" + encode_csv(delimiter=";"),
    "empty rows": encode_csv([*TABLE[:3], [], ["", ""], *TABLE[3:], []]),
    "two files joined": encode_csv(TABLE[:3]) + encode_csv([TABLE[0], *TABLE[3:]], "utf-8-sig"),
    "no header": encode_csv(ROWS),
    "no header, label first": encode_csv([row[::-1] for row in ROWS], delimiter="\t"),
    "trailing delimiter": encode_csv([(*row, "") for row in TABLE]),
    "pandas index": pd.DataFrame(ROWS, columns=["Review Text", "Class"]).to_csv().encode(),
    "pandas numbers": pd.DataFrame(ROWS).to_csv(index=False).encode(),
    "xlsx": encode_workbook(Notes=[["Made in March"]], Data=[["Reviews"], [], *TABLE]),
    "JSON Lines": "\n".join(json.dumps({"label": b, "text": a}) for a, b in ROWS).encode(),
    **{
        f"JSON {layout}": FRAME.to_json(orient=layout).encode()
        for layout in ("columns", "records", "index", "split", "table")
    },
    "JSON, indented": FRAME.to_json(indent=2, force_ascii=False).encode("utf-16"),
    "JSON of lists": json.dumps(FRAME.to_dict("list")).encode(),
    "Parquet": FRAME.to_parquet(),
    "gzip": gzip.compress(encode_csv()),
    "zip": encode_zip({"data/a.csv": encode_csv(), "README.md": "Hello", "__MACOSX/._a.csv": "x"}),
    "numbered names": encode_csv(
        [("v1", "v2", "", "", ""), *((b, a, "", "", "") for a, b in ROWS)]
    ),
}


@pytest.mark.parametrize("file_format", SAVED_FILES)
def test_every_way_of_saving_gives_the_same_corpus(file_format, tmp_path):
    path = tmp_path / "reviews.dat"
    path.write_bytes(SAVED_FILES[file_format])
    assert (
        get_pairs(load_corpus(path))
        == get_pairs(load_corpus(memoryview(SAVED_FILES[file_format])))
        == ROWS
    )


@pytest.mark.parametrize("file_format", SAVED_FILES)
def test_texts_stream_from_every_form(file_format):
    texts = [
        text
        for _, text in read_texts(
            io.BytesIO(SAVED_FILES[file_format]), **_get_text_option(file_format)
        )
    ]
    assert [text for text in texts if text not in ("", "text")] == [text for text, _ in ROWS]


def _get_text_option(file_format):
    """Without a suffix or a standard header, only a named column shows that a stream is a table."""
    names = {"no header": "1", "no header, label first": "2", "pandas numbers": "0"}
    names |= {"numbered names": "v2"}
    names |= {"title over unusual names": "what they said", "pandas index": "review text"}
    with_metadata = (
        "metadata above the table",
        "metadata as wide as the table",
        "empty row under unusual names",
    )
    names |= dict.fromkeys(with_metadata, "said")
    return {"text": names.get(file_format, "text")}


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.text('ab ,;\t|"\né中😀\x85\u2028', max_size=12), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-16"]),
)
def test_what_the_csv_module_writes_is_read_back(texts, delimiter, encoding):
    rows = [(f"x{text}x", "yes") for text in texts]
    assert (
        get_pairs(load_corpus(encode_csv([TABLE[0], *rows], encoding, delimiter=delimiter))) == rows
    )


TEXTS_BY_ENCODING = {
    "cp1251": ("очень хороший фильм", "совсем плохо и скучно"),
    "gbk": ("这部电影非常好看", "剧情很无聊"),
    "big5": ("這部電影非常好看", "劇情很無聊"),
    "cp949": ("정말 재미있는 영화", "너무 지루했다"),
    "cp1250": ("velmi dobrý film, skvělé herecké výkony", "příliš nudné a špatné"),
    "cp1254": ("çok güzel bir film, oyunculuk harikaydı", "sıkıcı ve kötü, beğenmedim"),
    "cp1252": ("the café was lovely", "a plain one"),
    "windows-1252": ("Ok £1.50 to see it", "so naïve"),
    "utf-8": ("é", "a plain one"),
    "iso2022_jp": ("とても良い映画でした", "話が退屈だった"),
    "shift_jis": ("とても良い映画でした", "話が退屈だった"),
    "utf-16-le": ("so very good", "so very bad"),
}


@pytest.mark.parametrize("encoding", TEXTS_BY_ENCODING)
@pytest.mark.parametrize("plain_rows", [0, 1_100])
def test_an_encoding_is_detected_after_many_ascii_lines(encoding, plain_rows):
    rows = [("plain words " * 90 + "only", "x")] * plain_rows
    rows += zip(TEXTS_BY_ENCODING[encoding], "xy", strict=True)
    data = encode_csv([TABLE[0], *rows], encoding)
    assert get_pairs(load_corpus(data)) == rows
    assert [text for _, text in read_texts(io.BytesIO(data))] == [text for text, _ in rows]


def test_an_encoding_can_be_named():
    rows = [("é", "x"), ("ü", "y")]
    assert get_pairs(load_corpus(encode_csv([TABLE[0], *rows], "cp850"), encoding="cp850")) == rows


def test_labels_are_kept_as_written():
    texts = ["one fine day", "two bad days", "three odd days"]
    assert load_corpus(b"text,label\na b,10\nc d,2\ne f,04").classes == ["2", "04", "10"]
    assert load_corpus(encode_workbook(A=[TABLE[0], ("a b", 2), ("c d", 4.0)])).labels == ["2", "4"]
    frame = pd.DataFrame({"text": texts, "label": [2, 4, 5]})
    for corpus in (
        load_corpus(frame),
        load_corpus(frame.text, frame.label),
        load_corpus(np.array(texts), list(np.array([2, 4, 5]))),
        load_corpus(frame.to_json(orient="records", lines=True).encode()),
    ):
        assert corpus.classes == [2, 4, 5]
        assert {type(label) for label in corpus.labels} == {int}


def test_spellings_of_a_label_are_one_class():
    corpus = load_corpus(list("abcde"), ["Positive", "positive ", "Positive.", "0", 0])
    assert corpus.labels == ["Positive"] * 3 + ["0"] * 2
    assert "'positive '" in corpus.notes[0]


def test_skipped_rows_are_counted_and_reported(caplog):
    corpus = load_corpus(b'text,label\n"a\nb",x\n,y\nc d,\nno label\n\ne f,y\n')
    assert get_pairs(corpus) == [("a\nb", "x"), ("e f", "y")]
    assert corpus.notes == (
        "Left out 1 row with no text (line 4).",
        "Left out 2 rows with no label (lines 5, 6).",
        "Left out 1 row with no text or label (line 7).",
    )
    assert all(note in caplog.text for note in corpus.notes)


def test_blanks_in_memory_are_skipped_but_zero_is_a_label():
    corpus = load_corpus(["a", None, "c", "d", "e"], [0, 1, np.nan, pd.NA, 1])
    assert get_pairs(corpus) == [("a", 0), ("e", 1)]


@pytest.mark.parametrize("column_step", [1, -1])
@pytest.mark.parametrize("last", ["a 12 inch pizza", 'a pizza of 12"', '"huge" pizza'])
def test_stray_quotes_in_a_tab_separated_file_are_text(column_step, last):
    rows = [('"so good', "x"), ("so bad", "y"), (last, "x"), ("not again", "y")]
    data = "\n".join("\t".join(row[::column_step]) for row in [TABLE[0], *rows])
    assert get_pairs(load_corpus(data.encode())) == rows


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"text,label\na b,x\ngood, really,x\n", "Line 3 .* 3 cells"),
        (b"text,label,\na b,x,\ngood, really,x\n", "Line 3 .* 3 cells"),
        (b"text,label,note\na b,x,\ngood, really,x,\n", "Line 3 .* 4 cells"),
        (b"id,text,label,note\n1,a b,x,\nc d,y,seen\n", "Line 3 .* 3 cells"),
        (b'text,label\na b,x\n"open,x\nc d,y\n', "quote on line 3"),
        (b'text,label\na b,x\n"open,x\nc d,y\nshut",y\n', "lines 3 and 5"),
        (b'label,text\nx,a b\nx,"open\ny,shut"\ny,c d\n', "lines 3 and 4"),
        (b'{"text": "a", "label": 1}\n{"text": "b", "la', "Line 2 .* JSON"),
        (b'{"text": "a", "label": [1, 2]}', "Line 1 .* list"),
        (b'[{"text": "a", "label": 1}, {"te', "not a complete JSON table"),
        (b"title,review,label\na b,c d,x\n", "holds the texts.*'title'.*'review'.*text="),
        (b"text,topic,sentiment\na b,c,x\n", "holds the labels.*label="),
        (b"text,text,label\na b,c d,x\n", "holds the texts"),
        (b"text\na b\nc d\n", "no column left"),
        (b"text,label\n", "No row"),
        (b"review,label\n", "a header but no rows"),
        (b"\n \n", "empty"),
        (b"", "empty"),
        (b"\xd0\xcf\x11\xe0\xa1", "Cannot read .* as a workbook"),
        (SAVED_FILES["xlsx"][:900], "truncated"),
        (encode_workbook(A=TABLE, B=TABLE), "'A', 'B'"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "an image"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "an image"),
        (gzip.compress(encode_csv())[:-20], "truncated"),
        (encode_zip({"a.csv": encode_csv(), "b.csv": encode_csv()}), "holds a.csv, b.csv"),
        (FRAME.to_parquet()[:-30], "corrupt Parquet"),
        (b"x" * 3_000_000, "Line 1 .* more than"),
        ("nowhere.csv", "no file or corpus.*planted"),
        (["just texts"], "two lists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_table_is_refused_with_its_cause(data, message):
    with pytest.raises(CnnvizError, match=message):
        load_corpus(data)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "words"}, "no unused column called 'words'"),
        ({"encoding": "klingon"}, "encoding='klingon'"),
        ({"encoding": "ascii"}, "Line 2 .* not valid ascii"),
        ({"labels": "label"}, "text= and label="),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(CnnvizError, match=message):
        load_corpus(encode_csv(), **options)


def test_options_resolve_ambiguity():
    data = b"title,review,stars,topic\na b,c d,5,x\n"
    assert get_pairs(load_corpus(data, text="Review", label="stars")) == [("c d", "5")]
    assert get_pairs(load_corpus(encode_workbook(A=TABLE[:3], B=TABLE), sheet="B")) == ROWS
    assert len(load_corpus(b"so very good,x\nso very bad,y\n", header=False)) == 2


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        (b"text,spam\nwin a prize,spam\nsee you,ham\n", 2),
        (b"why is it,question\nit is,answer\nwho is,question\n", 3),
        (b"said,ok\nso good,Yes\nso bad,No\n", 2),
        (b"their_words,mood\nso good,x\nso bad,y\n", 2),
        (b"said,y\nso good,1\nso bad,0\n", 2),
        (b"Gesagt;Urteil\nso gut;ja\nzu kalt;nein\nso fein;ja\nzu alt;nein\n", 4),
        (b"hi,greeting\n" + b"it is late,order\n" * 1_500 + b"hello you,greeting\n", 1_502),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_header_is_distinguished_from_a_row(data, rows):
    assert len(load_corpus(data)) == rows


@pytest.mark.parametrize(
    "first", ["hi,greeting", "thanks,feedback", "Review,bill", "it broke,rating", "said,mood"]
)
def test_a_first_row_that_is_ambiguous_is_an_error(first):
    data = f"{first}\n".encode() + b"x,order\ny,bill\n".replace(b",", b" is late,") * 5
    with pytest.raises(CnnvizError, match="header=True or header=False"):
        load_corpus(data)
    assert [len(load_corpus(data, header=header)) for header in (True, False)] == [10, 11]


def encode_columns(**columns):
    return pd.DataFrame(columns).to_csv(index=False).encode()


TEXTS = [f"wake me at {hour} please" for hour in range(40)]
INTENTS = ["set an alarm", "remove an alarm"] * 20


@pytest.mark.parametrize(
    "others",
    [
        {"label_text": INTENTS},
        {"tweet": range(10**17, 10**17 + 40)},
        {"text": [f"tw{number}" for number in range(1_000, 1_040)]},
        {"title": "Alarms of the week"},
        {"description": INTENTS},
        {"link": [f"https://example.org/some/page/{number}" for number in range(40)]},
    ],
    ids=lambda others: next(iter(others)),
)
def test_a_name_does_not_make_labels_ids_or_a_constant_the_text(others):
    corpus = load_corpus(encode_columns(**others, said=TEXTS, label=[0, 1] * 20))
    assert corpus.texts == TEXTS and corpus.text_column == "said"


@pytest.mark.parametrize(
    ("data", "role"),
    [
        (encode_columns(title=TEXTS, story=[text * 2 for text in TEXTS], label=INTENTS), "text"),
        (encode_columns(body=TEXTS, score=range(40), subreddit=INTENTS), "label"),
        (
            encode_columns(text=TEXTS * 30, is_spam=[0] * 1_100 + [1] * 100, source=INTENTS * 30),
            "label",
        ),
        (encode_columns(text=TEXTS, is_spam=["x", ""] * 20, source=INTENTS), "label"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_column_is_an_error(data, role):
    with pytest.raises(CnnvizError, match=f"holds the {role}s.*{role}="):
        load_corpus(data)


def test_dates_and_measurements_are_not_label_candidates():
    data = encode_columns(
        text=TEXTS,
        mood=INTENTS,
        day=["2024-01-05", "2024-01-06"] * 20,
        sure=[0.75, 0.9, 0.25, 0.66] * 10,
    )
    assert load_corpus(data).labels == INTENTS


def test_ids_are_not_texts_even_when_nothing_else_is_left():
    with pytest.raises(CnnvizError, match=r"has no text column.*'tweet'.*text="):
        load_corpus(encode_columns(tweet=range(40), mood=INTENTS), label="mood")


def test_single_words_can_be_the_texts():
    names = ["Novak", "Silva", "Dvorak", "Costa", "Horak", "Souza"]
    assert (
        load_corpus(encode_columns(name=names, language=["Czech", "Portuguese"] * 3)).texts == names
    )


def test_a_text_that_ran_into_unnamed_columns_is_whole_and_reported():
    corpus = load_corpus(b"v1,v2,,,\nham,see you,,,\nspam,win now, or never,,\nham,ok then,,,\n")
    assert corpus.texts == ["see you", "win now, or never", "ok then"]
    assert corpus.notes == ("Joined the text of 1 row that ran on into unnamed columns (line 3).",)


@pytest.mark.parametrize("column_step", [1, -1])
def test_a_quoted_cell_may_hold_tabs_and_line_breaks(column_step):
    rows = [*((f"row {n}\tpart\nand\tmore", "x") for n in range(3)), ("so bad", "y")]
    assert (
        get_pairs(
            load_corpus(encode_csv([r[::column_step] for r in [TABLE[0], *rows]], delimiter="\t"))
        )
        == rows
    )


@pytest.mark.parametrize("labels", [["M", "m", "M"], ["US", "us", "US"]])
def test_ambiguous_abbreviations_require_merge_labels(labels):
    with pytest.raises(CnnvizError, match="merge_labels=True or False"):
        load_corpus(list("abc"), labels)
    assert load_corpus(list("abc"), labels, merge_labels=False).labels == labels
    assert load_corpus(list("abc"), labels, merge_labels=True).classes == labels[:1]


def test_a_workbooks_errors_merged_labels_and_hidden_sheets():
    workbook, buffer = Workbook(), io.BytesIO()
    rows = [("so good", "x"), ("so fine", None), ("#NAME?", "y"), ("lost", "#N/A"), ("so bad", "y")]
    for sheet in (workbook.active, workbook.create_sheet("Old")):
        for row in [TABLE[0], *rows]:
            sheet.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook["Old"].sheet_state = "hidden"
    workbook.save(buffer)
    corpus = load_corpus(buffer.getvalue())
    assert get_pairs(corpus) == [("so good", "x"), ("so fine", "x"), ("so bad", "y")]
    assert "error #NAME? (row 4)" in corpus.notes[0] and "error #N/A (row 5)" in corpus.notes[1]
    assert len(load_corpus(buffer.getvalue(), sheet="Old")) == 2


def test_fasttexts_lines():
    data = b"__label__x so good, really\n\n__label__y , so bad\n__label__x __label__y both\n"
    corpus = load_corpus(data)
    assert get_pairs(corpus) == [("so good, really", "x"), ("so bad", "y"), ("both", "x+y")]
    assert "multi-label" in str(corpus)


def test_a_directory_for_each_class(tmp_path):
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(text, "utf-8", newline="\r\n")
    (tmp_path / "README").write_text("Our reviews")
    (tmp_path / "good" / ".DS_Store").write_bytes(b"\0\1")
    assert sorted(get_pairs(load_corpus(tmp_path))) == sorted(ROWS)
    (tmp_path / "good" / "more").mkdir()
    with pytest.raises(CnnvizError, match="a directory for each class"):
        load_corpus(tmp_path)


def test_a_json_document_may_be_one_long_line():
    assert len(load_corpus(pd.concat([FRAME] * 6_000).to_json(orient="records").encode())) == 36_000


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "A1,Terrible\nA2,a warm film\n", ["Terrible", "a warm film"]),
        ("a.txt", "Comment,this was awful\nso good\n", ["Comment,this was awful", "so good"]),
        ("a.csv", "title,post\nmy day,so good\nmy week,so bad\n", ["so good", "so bad"]),
        ("a.txt", "post\nso good\n", ["so good"]),
        ("a.csv", "id,review\n1,so good\n", ["so good"]),
    ],
)
def test_every_line_to_predict_counts_and_the_models_column_is_read(
    tmp_path, name, content, expected
):
    (tmp_path / name).write_text(content)
    assert [text for _, text in read_texts(tmp_path / name, default_column="post")] == expected


def test_limits(monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 5)
    with pytest.raises(CnnvizError, match="over 5 rows"):
        load_corpus(encode_csv())
    monkeypatch.setattr(formats, "MAX_BYTES", 50)
    with pytest.raises(CnnvizError, match="over 50 bytes"):
        load_corpus(encode_csv())


def test_plain_lines_are_texts_even_with_commas_and_quotes():
    data = b'review, please\n\n"good, really\r\nbad\tbad'
    expected = [(1, "review, please"), (2, ""), (3, '"good, really'), (4, "bad\tbad")]
    assert list(read_texts(io.BytesIO(data))) == expected
    assert list(read_texts(io.BytesIO())) == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,text\n1,so good\n2,\n3,bad\n", ["so good", "", "bad"]),
        ("review\nso good\nbad\n", ["so good", "bad"]),
        ("review\nso good, really\nbad, sadly\n", ["so good, really", "bad, sadly"]),
        ('review\n"so good, really"\nbad; very\n', ["so good, really", "bad; very"]),
        ("so good\nso bad\n", ["so good", "so bad"]),
        ("great review\nso bad\n", ["great review", "so bad"]),
        ("so good, really\nso bad, sadly\n", ["so good, really", "so bad, sadly"]),
        ("id,text\n", []),
    ],
)
def test_a_table_of_texts_needs_no_labels(tmp_path, content, expected):
    (tmp_path / "new.csv").write_text(content)
    assert [text for _, text in read_texts(tmp_path / "new.csv")] == expected


@pytest.mark.parametrize(
    "data",
    [
        b'text,label\nfine,a\n"open,a\nmiddle,b\nfive inch 5",a\nlast,b\n',
        b'id,text\n1,fine\n2,"open\n3,middle\n4,closed"\n',
    ],
)
def test_stray_quotes_do_not_merge_texts_to_predict(data):
    with pytest.raises(CnnvizError, match="lines 3 and 5"):
        list(read_texts(io.BytesIO(data)))


def test_a_text_to_predict_may_have_commas_on_several_lines():
    data = b'id,text\n1,"Dear Ann\nthanks,Bob"\n2,"top 3\n1, 2 and 3"\n'
    assert [line for line, _ in read_texts(io.BytesIO(data))] == [2, 4]


@pytest.mark.parametrize("text", ["Dear Ann,\nthanks a lot", "it cost 1,000\ndollars"])
def test_a_text_of_two_lines_is_not_taken_for_two_rows(text):
    data = encode_csv([*TABLE, (text, "good")])
    assert load_corpus(data).texts[-1] == list(read_texts(io.BytesIO(data)))[-1][1] == text


def test_invisible_characters_make_no_new_class():
    assert load_corpus(["a", "b", "c"], ["good", "good", "\u200bgood\u200e\0"]).classes == ["good"]


@pytest.mark.parametrize(
    ("data", "remedy"),
    [(b"text\ngood film\n", "a text and a label"), (b"text,label,label\na,b,c\n", "its own")],
)
def test_naming_a_column_is_not_advised_where_it_cannot_help(data, remedy):
    with pytest.raises(CnnvizError, match=remedy):
        load_corpus(data)


def test_streaming_reads_no_further_than_it_must():
    stream = io.BytesIO(b"id,text\n" + b"1,so good\n" * 500_000)
    rows = read_texts(stream)
    assert next(rows) == (2, "so good")
    assert stream.tell() < 2_000_000


def test_a_named_corpus_needs_no_heavy_library():
    code = "import sys, cnnviz; cnnviz.load_corpus('planted'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pandas", "pooch", "sklearn", "chardet", "python_calamine", "torch"} & set(loaded)
