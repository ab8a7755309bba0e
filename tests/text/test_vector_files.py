"""Real-world vector file variants: each loads to the same table, or raises a specific error."""

import bz2
import gzip
import io
import lzma
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cnnviz import CnnvizError, load_vectors

WORDS = ["the", "café", "1984", "#", "<html>", "nan", '"', "Good"]
MATRIX = np.random.default_rng(0).normal(size=(len(WORDS), 5)).round(4).astype(np.float32)
HEADER = b"8 5\n"


def make_text(words=WORDS):
    rows = (" ".join([word, *map(str, row)]) for word, row in zip(words, MATRIX, strict=True))
    return "".join(f"{row}\n" for row in rows).encode()


def make_binary(end=b"", matrix=MATRIX):
    rows = zip(WORDS, matrix, strict=True)
    return HEADER + b"".join(word.encode() + b" " + row.tobytes() + end for word, row in rows)


def make_zip(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def make_tar():
    data, member = io.BytesIO(), tarfile.TarInfo("table.vec")
    member.size = len(make_text())
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        archive.addfile(member, io.BytesIO(make_text()))
    return data.getvalue()


def load_bytes(directory, data):
    (directory / "table.bin").write_bytes(data)  # the name is misleading on purpose
    return load_vectors(directory / "table.bin")


VALID_FILES = {
    "word2vec text": HEADER + make_text(),
    "GloVe": make_text(),
    "fastText": HEADER + make_text().replace(b"\n", b" \n"),
    "binary from gensim": make_binary(),
    "binary from the C tool": make_binary(b"\n"),
    "BOM": b"\xef\xbb\xbf" + HEADER + make_text(),
    "BOM, no header": b"\xef\xbb\xbf" + make_text(),
    "CRLF": (HEADER + make_text()).replace(b"\n", b"\r\n"),
    "blank lines": b"\n" + (HEADER + make_text()).replace(b"\n", b"\n\n"),
    "no last newline": make_text().rstrip(),
    "tabs": (HEADER + make_text()).replace(b" ", b"\t"),
    "a tab after the word": b"\n".join(
        row.replace(b" ", b"\t", 1) for row in make_text().split(b"\n")
    ),
    "aligned": b"  " + make_text().replace(b" ", b"   "),
    "windows-1252": (HEADER + make_text()).decode().encode("cp1252"),
    "gzip": gzip.compress(make_text()),
    "gzip of binary": gzip.compress(make_binary()),
    "bzip2": bz2.compress(make_text(), 1),
    "xz": lzma.compress(make_text()),
    "zip": make_zip(
        {"v/": "", "v/a.vec": make_text(), "__MACOSX/v/._a.vec": "x", "README.txt": "x"}
    ),
}


@pytest.mark.parametrize("variant", VALID_FILES)
def test_valid_variants_load_without_options(tmp_path, variant):
    table = load_bytes(tmp_path, VALID_FILES[variant])
    assert table.index_to_key == WORDS
    assert table.vectors.dtype == np.float32 and np.array_equal(table.vectors, MATRIX)


@pytest.mark.parametrize("header", [HEADER, b""])
def test_the_last_d_fields_are_the_vector(tmp_path, header):
    words = ["route 66", ". . .", "at a@b.com", "web 2.0", "no\xa0break", " ", "a\u2028b", "z"]
    table = load_bytes(tmp_path, header + make_text(words))
    assert table.index_to_key == words and np.array_equal(table.vectors, MATRIX)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "the очень хороший фильм совсем плохо скучно и"),
        ("gbk", "the 电影 非常 好看 剧情 无聊 我们 喜欢"),
        ("big5", "the 電影 非常 好看 劇情 無聊 我們 喜歡"),
        ("cp949", "the 정말 재미있는 영화 너무 지루했다 좋다 배우"),
        ("cp1250", "the dobrý skvělé herecké výkony příliš nudné špatné"),
        ("cp1254", "the çok güzel harikaydı sıkıcı kötü beğenmedim değil"),
    ],
)
def test_words_in_another_encoding_are_decoded(tmp_path, encoding, words):
    data = make_text(words.split()).decode().encode(encoding)
    assert load_bytes(tmp_path, data).index_to_key == words.split()


def test_word_truncated_mid_character_does_not_affect_others(tmp_path):
    data = "я".encode()[:1] + " 1 2\nда 3 4\nнет 5 6\n".encode()
    assert load_bytes(tmp_path, data).index_to_key[1:] == ["да", "нет"]


def replace_last_value(value):
    return make_text().rsplit(b" ", 1)[0] + b" " + value + b"\n"


INVALID_FILES = {
    "web page": (b"\n<!DOCTYPE html>\n<html><body>Error 404\n</body></html>", "web page"),
    "web page on one line": (b"<html><p>Quota exceeded: 100", "web page"),
    "LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "Git LFS"),
    "pickle": (pickle.dumps({"the": [0.1]}), "pickle"),
    "fastText model": (b"\xba\x16\x4f\x2f\x0c\0\0\0", r"\.vec"),
    "empty": (b"", "empty"),
    "prose": (b"text,label\ngood film,1\n", "not a word and then numbers"),
    "no words": (b"0.1 0.2 0.3\n-0.4 0.5 0.6\n", "no words"),
    "no words, with a header": (b"2 2\n1.5e-01\t2\n.3\t4\n", "no words"),
    "UTF-16": (make_text().decode().encode("utf-16"), "UTF-16"),
    "bare CR": ((HEADER + make_text()).replace(b"\n", b"\r"), "carriage return"),
    "tar": (make_tar(), "tar archive"),
    "header alone": (HEADER, "truncated"),
    "truncated in a row": (make_text()[:-20], "truncated within line 8"),
    "truncated between rows": (
        HEADER + make_text().rsplit(b"Good", 1)[0],
        "truncated.*8 rows.*has 7",
    ),
    "truncated binary": (make_binary()[:-3], "truncated"),
    "truncated gzip": (gzip.compress(make_text())[:-12], "Download or save it again"),
    "truncated zip": (make_zip({"a.vec": make_text()})[:-30], "Download or save it again"),
    "NaN": (replace_last_value(b"nan"), "'Good' contains NaN"),
    "NaN in binary": (make_binary(matrix=MATRIX * np.float32("nan")), "'the' contains NaN"),
    "NaN from C": (replace_last_value(b"-nan"), "'Good' contains NaN"),
    "an empty field": (replace_last_value(b"1") + b"gap 1 2  4 5\n", "'gap' contains NaN"),
    "overflow": (replace_last_value(b"1e99"), "infinite"),
    "not a number": (replace_last_value(b"0.1x"), "'Good' has '0.1x' where a number"),
    "decimal commas": (HEADER + make_text().replace(b".", b","), "'the' has '0,1257'"),
    "a short row": (
        make_text() + b"odd 0.1 0.2\n" + make_text(),
        "line 9 is truncated.*has 2 values",
    ),
    "a long row": (replace_last_value(b"0.1 0.2"), "line 8 .*has 6 values"),
    "wrong D": (b"8 4\n" + make_text(), "declares dimension 4.*have 5"),
    "rows beyond the header": (b"7 5\n" + make_text(), "declares 7 rows"),
    "bytes after the rows": (make_binary() + b"\x01\x02", "corrupt"),
    "huge count": (b"999999999999 5\n" + make_text(), "truncated"),
    "huge D": (b"1 999999999999\nthe \0\0\0\0", "limit"),
    "overlong line": (make_text() * 9 + b"x" * (3 << 20), "over 1 MB"),
    "overlong word": (make_binary() + b"\0" * (3 << 20), "corrupt"),
}


@pytest.mark.parametrize("variant", INVALID_FILES)
def test_invalid_file_error_names_the_cause(tmp_path, variant):
    data, expected_message = INVALID_FILES[variant]
    with pytest.raises(CnnvizError, match=expected_message):
        load_bytes(tmp_path, data)


def test_zip_with_several_tables_requires_a_member_name(tmp_path):
    with pytest.raises(CnnvizError, match=r"a\.txt, b\.txt\. Name one"):
        load_bytes(tmp_path, make_zip({"a.txt": b"other 0.5\n", "b.txt": make_text()}))
    assert load_vectors(tmp_path / "table.bin" / "b.txt").index_to_key == WORDS


def test_the_first_of_two_rows_for_a_word_wins(tmp_path):
    table = load_bytes(tmp_path, b"a 0.5 1\nb 1 2\na 3 4\n")
    assert table.index_to_key == ["a", "b"] and table["a"].tolist() == [0.5, 1]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    words=st.lists(st.text(st.characters(categories="LNPS"), min_size=1), min_size=1, unique=True),
    dim=st.integers(1, 40),
    as_binary=st.booleans(),
)
def test_files_saved_by_gensim_round_trip(tmp_path_factory, words, dim, as_binary):
    expected = pytest.importorskip("gensim.models").KeyedVectors(dim)
    expected.add_vectors(words, np.random.default_rng(dim).normal(size=(len(words), dim)))
    path = tmp_path_factory.getbasetemp() / "saved-by-gensim"
    expected.save_word2vec_format(str(path), binary=as_binary)
    table = load_vectors(path)
    assert table.index_to_key == words and np.array_equal(table.vectors, expected.vectors)


@pytest.mark.parametrize("as_binary", [True, False])
def test_rows_may_span_chunk_boundaries(tmp_path, as_binary):
    expected = pytest.importorskip("gensim.models").KeyedVectors(300)
    row_count = 2_000 if as_binary else 700
    expected.add_vectors(
        [f"w{n}" for n in range(row_count)], np.random.default_rng(0).random((row_count, 300))
    )
    expected.save_word2vec_format(str(tmp_path / "wide"), binary=as_binary)
    table = load_vectors(tmp_path / "wide")
    assert np.array_equal(table.vectors, expected.vectors)
    assert table.most_similar("w5") == expected.most_similar("w5")


def test_file_truncated_at_any_offset_is_rejected(tmp_path):
    for data in (make_binary(), gzip.compress(make_text())):
        for size in range(len(data)):
            with pytest.raises(CnnvizError):
                load_bytes(tmp_path, data[:size])
