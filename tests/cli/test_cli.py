"""The command line, as a user meets it."""

import csv
import io
import os
import subprocess
import sys
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cnnviz as viz
from cnnviz.cli import main, options, predicting
from cnnviz.datasets.planted import generate_planted_corpus

SMALL_MODEL = [
    "--dim",
    "16",
    "--filters",
    "16",
    "--regions",
    "3",
    "--epochs",
    "4",
    "--rate",
    "0.02",
]
COMMAND = [sys.executable, "-m", "cnnviz"]


def run_command(*arguments, stdin=None):
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)


def get_error_line(*arguments, stdin=None):
    """Run a command that must fail, and return its one line of stderr."""
    result = run_command(*arguments, stdin=stdin)
    assert result.exit_code in (1, 2) and result.stderr.count("\n") == 1, result.output
    return result.stderr


def run_predict(*arguments, stdin=None):
    result = run_command("predict", *arguments, stdin=stdin)
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CNNVIZ_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    corpus = generate_planted_corpus(1_500)
    rows = [("review", "label"), *zip(corpus.texts, corpus.labels, strict=True)]
    return write_table(tmp_path_factory.mktemp("cli") / "reviews.csv", rows)


@pytest.fixture(scope="module")
def trained(reviews):
    model = reviews.with_name("m.safetensors")
    return model, run_command("train", reviews, "--out", model, *SMALL_MODEL)


@pytest.fixture
def model(trained):
    return trained[0]


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(viz, "train", lambda *_, **__: pytest.fail("training started"))


def test_help_and_shapes_never_import_torch():
    code = (
        "import sys; from click.testing import CliRunner; from cnnviz.cli import main\n"
        "for line in ['--help', 'shapes -o a.svg', *(f'{name} -h' for name in main.commands)]:\n"
        "    assert CliRunner().invoke(main, line).exit_code == 0, line\n"
        "assert not {'torch', 'gensim', 'pandas', 'jupyterlab'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_shapes_prints_and_draws_what_the_library_does(tmp_path):
    result = run_command(
        "shapes", "--length=7", "--dim=5", "--regions=2,3,4", "--batch=9", "-oflow.svg"
    )
    picture = viz.draw(viz.shapes(viz.Architecture(length=7, dim=5, regions=(2, 3, 4)), batch=9))
    assert result.stdout == f"{picture.text}\n" and "(9, 100, 4, 1)" in result.stdout
    assert (tmp_path / "flow.svg").read_text(encoding="utf-8") == picture.svg


def test_every_setting_has_an_option():
    names = {field.name for record in (viz.Architecture, viz.Recipe) for field in fields(record)}
    assert set(options.PARSERS) == names - {"fast"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("shapes --filters 0", "filters is 0"),
        ("shapes --regions 3;4", "such as 3,4,5"),
        ("shapes --length 2", "L = 5, or padding = 2"),
        ("shapes --filtres 3", "--filters"),
        ("shapes -o flow.bmp", ".svg"),
        ("trian", "No such command"),
        ("train planted", "--out"),
        ("train gone.csv -o m", "gone.csv"),
        ("train planted -o m --rate fast", "--rate"),
        ("train planted -o m --recipe best-ever", "kim"),
        ("train planted -o m --vectors gone.vec", "no vector file"),
        ("train planted -o m --seconds 9", "--tune"),
        ("sweep planted --vary colour=red", "These can vary: dim"),
        ("sweep planted --vary filters=many", "'many'"),
        ("sweep planted --vary filters=9 -o missing/fits.csv", "Cannot write"),
        ("predict gone.safetensors", "no model file"),
        ("predict demo gone.csv", "no file 'gone.csv'"),
        ("explain demo", "TEXT"),
    ],
)
def test_a_usage_error_is_one_line_and_a_nonzero_exit_status(line, cause):
    assert cause in get_error_line(*line.split())


def test_train_reports_the_audit_the_device_and_a_held_out_score(trained, reviews):
    model, result = trained
    training, test = viz.load_corpus(reviews).split()
    score = viz.evaluate(viz.load_classifier(model), test, training)
    assert result.exit_code == 0 and score.accuracy > 0.8
    assert str(viz.load_corpus(reviews)) in result.stdout and str(score) in result.stdout
    assert f" on {viz.load_classifier(model).device}" in result.stdout


def test_train_needs_no_flag_but_out_even_for_a_tiny_table(tmp_path):
    rows = [(f"{word} film {n}", word) for word in ("good", "bad") for n in range(4)]
    write_table(tmp_path / "tiny.csv", [*rows, ("so so", "fair"), ("not sure", "fair")])
    result = run_command("train", "tiny.csv", "--out", "m.safetensors")
    assert result.exit_code == 0, result.output
    assert viz.load_classifier("m.safetensors").classes == ["bad", "fair", "good"]


def test_held_out_rows_never_reach_training(tmp_path):
    rows = [(f"row{n} is {label}", label) for label in "ab" for n in range(50) for _ in range(2)]
    write_table(tmp_path / "t.csv", [("text", "label"), *((f"{b}{a}", b) for a, b in rows)])
    run_command("train", "t.csv", "-o", "m", *SMALL_MODEL, "--dev", "0", "--test", "0.2")
    assert sum("row" in word for word in viz.load_classifier("m").vocabulary.words) == 80


def test_train_joins_vector_files_and_reports_coverage(reviews, tmp_path):
    (tmp_path / "a.vec").write_text("good 1 0.5\nbad -1 0.5\n")
    (tmp_path / "b.vec").write_text("not 1 2 3\nsuperb 3 2 1\n")
    result = run_command(
        "train", reviews, "-o", "m", *SMALL_MODEL, "--vectors", "a.vec+b.vec", "--test", "0"
    )
    clf = viz.load_classifier("m")
    assert "Vectors cover 3 of" in result.stdout and "No rows were held out" in result.stdout
    assert clf.arch.dim == 5 and "superb" in clf.vocabulary.words


def test_only_explicit_options_change_a_named_recipe(reviews, monkeypatch):
    def raise_configuration(corpus, arch, recipe):
        raise viz.CnnvizError(repr((arch, recipe)))

    monkeypatch.setattr(viz, "train", raise_configuration)
    output = get_error_line(
        "train", reviews, "-o", "m", "--recipe", "kim", "--norm", "none", "--static"
    )
    assert repr(viz.Recipe.named("kim", norm=None, static=True)) in output
    output = get_error_line("train", reviews, "-o", "m", "--recipe", "averaged", "--filters", "7")
    named = viz.Architecture.named("averaged", filters=7), viz.Recipe.named("averaged")
    assert repr(named) in output


@pytest.mark.parametrize("out", ["missing/m.safetensors", ".", "link", "notes.csv"])
def test_a_bad_out_is_refused_before_training(reviews, tmp_path, no_training, out):
    os.link(reviews, tmp_path / "link")
    before = reviews.read_bytes()
    assert out in get_error_line("train", reviews, "--out", out)
    assert reviews.read_bytes() == before


def test_a_failed_or_interrupted_run_leaves_the_old_model(reviews, tmp_path, monkeypatch):
    from cnnviz.training.batches import BatchSampler

    (old := tmp_path / "m.safetensors").write_bytes(b"an older model")
    assert "label" in get_error_line("train", reviews, "-o", old, "--label", "stars")
    epochs = [BatchSampler.shuffle]

    def interrupt_second_epoch(*arguments):
        if not epochs:
            raise KeyboardInterrupt
        return epochs.pop()(*arguments)

    monkeypatch.setattr(BatchSampler, "shuffle", interrupt_second_epoch)
    assert run_command("train", reviews, "-o", old, *SMALL_MODEL).exit_code == 130
    assert old.read_bytes() == b"an older model"
    assert viz.load_classifier("m.interrupted.safetensors").classes == ["negative", "positive"]


def test_a_standard_split_is_scored_on_its_own_test_rows(monkeypatch):
    corpus = replace(
        generate_planted_corpus(300), parts=["train"] * 200 + ["dev"] * 23 + ["test"] * 77
    )
    monkeypatch.setattr(viz, "load_corpus", lambda *_, **__: corpus)
    output = run_command("train", "sst2", "-o", "m", *SMALL_MODEL, "--standard-split").stdout
    score = viz.evaluate(
        viz.load_classifier("m"), corpus.take(range(223, 300)), corpus.take(range(223))
    )
    assert str(score) in output


def test_tune_saves_the_model_that_it_scored(reviews):
    result = run_command("train", reviews, "-o", "m", *SMALL_MODEL, "--tune", "--seconds", "0.01")
    training, test = viz.load_corpus(reviews).split()
    assert str(viz.evaluate(viz.load_classifier("m"), test, training)) in result.stdout


SWEEP = ["--folds=2", "--dim=4", "--filters=2", "--epochs=1"]


def test_sweep_writes_the_librarys_fits_and_resumes(reviews, monkeypatch):
    vary = ["--vary", "regions=1,2+3,(2,2)", "--vary", "norm=none", "--vary", "static=yes"]
    first = run_command("sweep", reviews, *SWEEP, *vary, "--jobs=1", "--out", "fits.csv")
    arch, recipe = viz.Architecture(dim=4, filters=2), viz.Recipe(epochs=1)
    factors = {"regions": [1, (2, 3), (2, 2)], "norm": [None], "static": [True]}
    fits = viz.sweep(viz.load_corpus(reviews), arch, recipe, vary=factors, folds=2, jobs=1)
    written = pd.read_csv("fits.csv", keep_default_na=False)
    assert list(written["setting"]) == list(fits["setting"])
    assert np.allclose(written["accuracy"], fits["accuracy"])
    assert f"{100 * fits['score'][:2].mean():.1f}" in first.stdout
    monkeypatch.setattr(
        "cnnviz.study.sweeps.run_fits", lambda *_, **__: pytest.fail("a fit ran again")
    )
    assert run_command("sweep", reviews, *SWEEP, *vary, "--jobs=1").stdout == first.stdout


def test_sweep_runs_on_a_dask_cluster(reviews):
    distributed = pytest.importorskip("dask.distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=2, processes=False, **local
    ) as cluster:
        result = run_command("sweep", reviews, *SWEEP, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 2
    assert result.exit_code == 0 and "baseline" in result.stdout


def test_predict_gives_every_line_the_librarys_prediction(model, monkeypatch):
    monkeypatch.setattr(predicting, "BATCH_ROWS", 4)
    texts = ["the film is great", "", "Привет", 'it was, "frankly", dull', "so good"]
    rows, clf = run_predict(model, stdin="\n".join(texts)), viz.load_classifier(model)
    assert list(rows[0]) == ["line", "text", "label", "p_negative", "p_positive", "flag", "phrases"]
    assert [(int(row["line"]), row["text"]) for row in rows] == list(enumerate(texts, 1))
    assert [row["label"] for row in rows] == clf.predict(texts)
    assert [row["flag"] for row in rows] == clf.flags(texts)
    assert [row["flag"] for row in rows[:3]] == ["", "empty", "no known words"]
    probabilities = [[float(row[f"p_{label}"]) for label in clf.classes] for row in rows]
    assert np.allclose(probabilities, clf.predict_proba(texts), atol=1e-5)
    assert "great" in rows[0]["phrases"]


def test_predict_reads_a_table_and_writes_a_file_for_excel(model, tmp_path):
    texts = ["=1+1", "@good", "+ great", "-2+3", "two\rlines", "-1", "café"]
    write_table(tmp_path / "new.csv", [("id", "review"), *enumerate(texts)])
    assert run_command("predict", model, "new.csv", "--out", "answers.csv").stdout == ""
    assert (tmp_path / "answers.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = ["'=1+1", "'@good", "'+ great", "'-2+3", "two\nlines", "-1", "café"]
    assert [row["text"] for row in rows] == expected
    assert not any(row["phrases"].startswith(tuple("=+-@")) for row in rows)


def test_predict_reads_a_workbook_from_a_pipe(model):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    pd.DataFrame({"review": ["so good", "dull"]}).to_excel(book := io.BytesIO(), index=False)
    assert [row["text"] for row in run_predict(model, stdin=Pipe(book.getvalue()))] == [
        "so good",
        "dull",
    ]


def test_predict_reads_the_column_that_the_model_was_trained_on(tmp_path):
    corpus = generate_planted_corpus(200)
    rows = zip(corpus.texts[::-1], corpus.texts, corpus.labels, strict=True)
    write_table(tmp_path / "posts.csv", [("title", "story", "label"), *rows])
    assert "--text" in get_error_line("train", "posts.csv", "-o", "m", *SMALL_MODEL)
    run_command(
        "train",
        "posts.csv",
        "-o",
        "m",
        *SMALL_MODEL,
        "--text",
        "story",
        "--tokenizer",
        "characters",
    )
    assert [row["text"] for row in run_predict("m", "posts.csv")] == corpus.texts
    assert viz.load_classifier("m").vocabulary.tokenizer == "characters"


def test_each_option_that_an_error_asks_for_resolves_it(model, tmp_path):
    quoted = 'text\n"so cold\ngood film\n\ndull film\nscreen of 12"\n'
    assert "--no-quotes" in get_error_line("predict", model, stdin=quoted)
    flags = [row["flag"] for row in run_predict(model, "--no-quotes", stdin=quoted)]
    assert len(flags) == 5 and flags[2] == "empty"
    labeled = "ham,call me\nspam,win now\nham,see you\nspam,buy it\n"
    assert "--lines" in get_error_line("predict", model, stdin=labeled)
    assert run_predict(model, "--lines", stdin=labeled)[0]["text"] == "ham,call me"
    assert run_predict(model, "--text", "2", stdin=labeled)[0]["text"] == "call me"
    for name in ("neg", "pos", "unsup"):
        (tmp_path / "imdb" / name).mkdir(parents=True)
        for index in range(5):
            (tmp_path / "imdb" / name / f"{index}.txt").write_text(f"{name} film {index}")
    assert "--subdirectory" in get_error_line("train", "imdb", "-o", "m")
    run_command("train", "imdb", "-om", *SMALL_MODEL, "--subdirectory=neg", "--subdirectory=pos")
    assert viz.load_classifier("m").classes == ["neg", "pos"]


def test_labels_can_be_kept_apart_or_merged(tmp_path):
    rows = [(f"row {n}", label) for n, label in enumerate(["M", "m", "M", "x"] * 10)]
    table = write_table(tmp_path / "t.csv", [("text", "label"), *rows])
    assert "--no-merge-labels" in get_error_line("train", table, "-o", "m")
    for option, classes in {"--merge-labels": "Mx", "--no-merge-labels": "Mmx"}.items():
        run_command("train", table, "-o", "m", *SMALL_MODEL, option)
        assert viz.load_classifier("m").classes == list(classes)


def test_an_out_of_vocabulary_text_is_flagged_though_its_period_is_known():
    texts = "Это ужасный фильм.\nthe фильм был очень скучный\na warm film."
    flags = [row["flag"] for row in run_predict("demo", stdin=texts)]
    assert flags == ["no known words", "mostly unknown words", ""]


def test_predict_with_no_input_gives_only_the_header(model):
    assert run_command("predict", model, stdin="").stdout.count("\n") == 1
    assert run_predict(model, "--phrases", "0", stdin="good")[0]["phrases"] == ""


def test_a_failed_predict_changes_no_file(model, tmp_path, monkeypatch):
    monkeypatch.setattr(predicting, "BATCH_ROWS", 1)
    table = write_table(tmp_path / "new.csv", [("id", "text"), *[(1, "good")] * 3, (2, "a", "b")])
    (old := tmp_path / "old.csv").write_text("yesterday's answers")
    assert "Line 5" in get_error_line("predict", model, table, "--out", old)
    assert old.read_text() == "yesterday's answers" and len(list(tmp_path.iterdir())) == 2
    for out in (table, model):
        assert "would overwrite" in get_error_line("predict", model, table, "--out", out)


def test_predict_flushes_each_line_and_ignores_a_broken_pipe(model):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "predict", model], bufsize=0, **pipes) as process:
        process.stdin.write(b"the film is great\n")
        assert process.stdout.readline().startswith(b"line,text,label")
        assert process.stdout.readline().startswith(b"1,the film is great,positive")
        process.stdout.close()
        process.stdin.write(b"the film is dull\n")
        process.stdin.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(("flags", "call"), [([], "explain"), (["--edits"], "counterfactuals")])
def test_explain_prints_and_draws_what_the_library_does(model, tmp_path, flags, call):
    result = run_command("explain", model, "not", "bad at all", "--out", "why.svg", *flags)
    picture = viz.draw(getattr(viz, call)(viz.load_classifier(model), "not bad at all"))
    assert result.stdout == f"{picture.text}\n"
    assert (tmp_path / "why.svg").read_text(encoding="utf-8") == picture.svg
