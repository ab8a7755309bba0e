"""Cross-validation, sweeps, their store, and the guide."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import cnnviz as viz
from cnnviz.datasets import standard_splits as standard
from cnnviz.files import DATA
from cnnviz.study import results, store, tuning
from cnnviz.study.summary import margin_of_error
from cnnviz.text import catalogue
from cnnviz.training import fit as fit_module
from tests.fixtures import FORMATS

ARCH = viz.Architecture(dim=12, filters=12)
RECIPE = viz.Recipe(epochs=5, rate=0.02, device="cpu")
QUIET = {"jobs": 1, "progress": False}


@pytest.fixture(scope="module")
def corpus():
    return viz.load_corpus("planted").take(range(900))


@pytest.fixture
def fits(monkeypatch):
    """The plan of every fit that runs."""
    plans, initialize = [], fit_module.initialize_classifier

    def record(arch, plan, device):
        plans.append(plan)
        return initialize(arch, plan, device)

    monkeypatch.setattr(fit_module, "initialize_classifier", record)
    return plans


def sweep(corpus, recipe=RECIPE, **options):
    options = {"vary": {"filters": [6, 12]}, "folds": 2} | QUIET | options
    return viz.sweep(corpus, ARCH, recipe, **options)


def vector_file(path, corpus, seed):
    random = np.random.default_rng(seed)
    words = viz.Vocabulary.of(corpus.texts).words
    path.write_text("".join(f"{w} {' '.join(map(str, random.normal(size=4)))}\n" for w in words))
    return path


def test_a_sweep_finds_that_single_words_are_not_enough(corpus):
    table = sweep(corpus, vary={"regions": [1]}, folds=5)
    assert list(table["setting"]) == ["baseline"] * 5 + ["(1)"] * 5
    assert list(viz.summarize(table)["verdict"]) == ["baseline", "worse"]
    assert "(1): " in str(results.compare_fits(table))
    assert "baseline" not in set(results.compare_fits(table).ours["setting"])


def test_a_setting_that_changes_no_score_is_called_the_same(corpus):
    table = sweep(corpus, RECIPE.but(epochs=1, norm=100), vary={"norm": [None]})
    assert list(viz.summarize(table)["verdict"]) == ["baseline", "same"]


def test_shuffled_labels_score_chance_even_with_repeated_texts(corpus):
    labels = np.random.default_rng(0).permutation(corpus.labels).tolist()
    doubled = viz.load_corpus(corpus.texts * 2, labels * 2)
    table = viz.cross_validate(doubled, ARCH, RECIPE, 3, **QUIET)
    assert abs(table["accuracy"].mean() - 0.5) < 0.05


def test_settings_share_folds_and_each_row_is_tested_once(corpus, fits):
    sweep(corpus, RECIPE.but(epochs=1), vary={"seed": [0, 1]}, folds=3, repeats=2)
    tests = [frozenset(range(len(corpus))) - {*plan.rows, *plan.validation_rows} for plan in fits]
    assert tests[:6] == tests[6:] and len(set(tests)) == 6
    assert sorted(row for test in tests[:3] for row in test) == list(range(len(corpus)))


def test_a_killed_sweep_resumes_to_the_same_table(corpus, tmp_path, fits, monkeypatch):
    expected, fit = sweep(corpus), fit_module.initialize_classifier

    def interrupt(*arguments):
        if len(fits) == 7:
            raise KeyboardInterrupt
        return fit(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(fit_module, "initialize_classifier", interrupt)
        sweep(corpus, store=tmp_path)
    stored = sorted(tmp_path.iterdir())
    assert len(stored) == 3
    stored[0].write_text('{"format": 1, "res')
    assert_frame_equal(sweep(corpus, store=tmp_path), expected)
    assert len(fits) == 4 + 3 + 2


def test_changed_data_or_settings_never_reuse_a_result(corpus, tmp_path, fits):
    recipe = RECIPE.but(epochs=1, vectors=vector_file(tmp_path / "v.txt", corpus, 0))

    def new_fits(corpus=corpus, recipe=recipe, folds=2):
        fits.clear()
        viz.cross_validate(corpus, ARCH, recipe, folds, store=tmp_path / "runs", **QUIET)
        return len(fits)

    assert (new_fits(), new_fits()) == (2, 0)
    assert new_fits(replace(corpus, texts=["fine", *corpus.texts[1:]])) == 2
    assert new_fits(replace(corpus, labels=corpus.labels[::-1])) == 2
    assert (new_fits(recipe=recipe.but(norm=2)), new_fits(folds=3)) == (2, 3)
    vector_file(tmp_path / "v.txt", corpus, 1)
    assert new_fits() == 2


def test_a_fit_is_not_reused_once_its_near_duplicates_share_a_fold(corpus):
    copies = viz.Corpus([*corpus.texts, f"{corpus.texts[0]} ."], [*corpus.labels, corpus.labels[0]])
    ungrouped = replace(copies)
    vars(ungrouped)["groups"] = np.unique(copies.texts, return_inverse=True)[1]
    assert copies.groups[0] == copies.groups[-1]
    assert store.fingerprint_corpus(copies) != store.fingerprint_corpus(ungrouped)


def test_a_format_1_store_is_reused_whole(tmp_path, fits):
    source = FORMATS / "store-1"
    corpus = viz.load_corpus(
        [f"{w} {n}" for w in ("up", "down") for n in range(6)], [*"aaaaaabbbbbb"]
    )
    table = viz.cross_validate(
        corpus, ARCH, RECIPE, 2, store=shutil.copytree(source, tmp_path / "s"), **QUIET
    )
    stored = [json.loads(path.read_text())["result"]["score"] for path in source.iterdir()]
    assert not fits and sorted(table["score"]) == sorted(stored)


def test_processes_and_a_cluster_give_the_same_table(corpus, tmp_path, monkeypatch, fits):
    distributed = pytest.importorskip("distributed")
    (tmp_path / "caller").mkdir()
    monkeypatch.chdir(tmp_path)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster),
    ):
        # The workers stay in the other folder, where these relative paths lead nowhere.
        monkeypatch.chdir("caller")
        recipe = RECIPE.but(vectors=vector_file(Path("v.txt"), corpus, 0))
        with joblib.parallel_config(backend="dask"):
            remote = sweep(corpus, recipe, jobs=None, store="runs")
    assert not fits  # none ran in this process
    assert len(list(Path("runs").iterdir())) == 4 and not (tmp_path / "runs").exists()
    assert_frame_equal(remote, sweep(corpus, recipe))
    assert_frame_equal(remote, sweep(corpus, recipe, jobs=2))


def test_kims_recipe_uses_the_standard_split(corpus, fits):
    split_corpus = replace(corpus, parts=["train"] * 600 + ["dev"] * 100 + ["test"] * 200)
    recipe = viz.Recipe.named("kim", epochs=1)
    table = viz.cross_validate(split_corpus, ARCH, recipe, **QUIET)
    assert list(table["test_rows"]) == [200]
    assert (list(fits[0].rows), list(fits[0].validation_rows)) == (
        [*range(600)],
        [*range(600, 700)],
    )
    assert np.isnan(viz.summarize(table)["low"][0])


def test_sst_phrases_are_those_that_kim_trains_on():
    if not (catalogue.at_hand("sst1") and standard.TREEBANK.find()):
        pytest.skip("SST and its treebank are not at hand, and tests never download them")
    _, train, dev, test = standard.get_standard_split(
        viz.load_corpus("sst1"), viz.Recipe.named("kim")
    )
    assert (len(dev), len(test)) == (1101, 2210)
    assert abs(len(train) - 156_817) < 1000  # a few sentences are spelt differently in the trees


def test_an_auc_corpus_is_under_sampled_and_scored_by_auc(corpus, fits):
    rows = [row for row, target in enumerate(corpus.targets) if target or row % 3 == 0]
    imbalanced = replace(corpus.take(rows), metric="auc", benchmark=True)
    table = viz.cross_validate(imbalanced, ARCH, RECIPE, 2, **QUIET)
    assert set(table["metric"]) == {"auc"} and (table["score"] != table["accuracy"]).all()
    trained = [np.bincount(imbalanced.targets[plan.rows]) for plan in fits]
    assert imbalanced.counts[1] > 2 * imbalanced.counts[0] and len(trained) == 2
    assert all(0.4 * imbalanced.counts[0] < rare == common for rare, common in trained)


def test_a_new_field_leaves_stored_fits_where_they_are():
    @dataclass(frozen=True)
    class Later(viz.Recipe):
        warm_up: int = 0

    assert store.describe_settings(ARCH, Later()) == store.describe_settings(ARCH, viz.Recipe())
    assert store.describe_settings(ARCH, Later(warm_up=5)) != store.describe_settings(
        ARCH, viz.Recipe()
    )


@pytest.mark.parametrize("result", [{}, [], None, {"score": "high"}])
def test_a_stored_fit_with_no_result_is_run_again(corpus, tmp_path, result):
    expected = sweep(corpus, RECIPE.but(epochs=1), store=tmp_path)
    min(tmp_path.iterdir()).write_text(json.dumps({"format": 1, "result": result}))
    assert_frame_equal(sweep(corpus, RECIPE.but(epochs=1), store=tmp_path), expected)


def test_a_chart_orders_its_settings_by_value():
    rows = pd.DataFrame({"setting": ["0.1", "None", "1e-05", "(3, 4)", "2"]})
    assert list(results.sort_settings(rows, "rate")["setting"]) == [
        "1e-05",
        "0.1",
        "2",
        "None",
        "(3, 4)",
    ]


def test_the_interval_is_nadeau_and_bengios():
    differences = pd.Series([0.01, 0.03] * 5)
    expected = 2.2622 * differences.std() * (1 / 10 + 1 / 9) ** 0.5
    assert margin_of_error(differences, 10) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"filter": [1]}}, "no such field"),
        ({"vary": {"classes": [3]}}, "the data decides"),
        ({"vary": {"filters": 50}}, "Give a list"),
        ({"vary": {"filters": [50, 0]}}, "Use an integer"),
        ({"folds": 1}, "2 or more"),
        ({"folds": 5000}, "cannot fill"),
        ({"repeats": 10**9}, "fewer repeats"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_fit(corpus, fits, options, message):
    with pytest.raises(viz.CnnvizError, match=message):
        sweep(corpus, **options)
    assert not fits


def test_the_guide_follows_its_stages_and_never_trains_on_test_rows(corpus, fits):
    result = viz.tune(corpus, ARCH, RECIPE.but(epochs=2), progress=False)
    assert list(dict.fromkeys(a.stage for a in result.attempts)) == ["start", *tuning.STAGES]
    assert result.chosen.epoch.dev_score == max(a.epoch.dev_score for a in result.attempts)
    assert all(set(plan.encoded.corpus.texts).isdisjoint(result.test.texts) for plan in fits)
    is_correct = np.array(result.classifier.predict(result.test.texts)) == result.test.labels
    assert result.test_score == is_correct.mean() and "held-out test examples" in str(result)


def test_the_guide_stops_at_its_budget(corpus):
    result = viz.tune(corpus, ARCH, RECIPE, seconds=1e-6, progress=False)
    assert len(result.attempts) == 1 and result.skipped > 10


def test_the_stored_study_is_from_todays_algorithm_and_has_whole_repeats():
    stored = results.stored_fits()
    assert {origin.split("-")[0] for origin in stored["origin"]} == {str(store.ALGORITHM)}
    assert set(stored.groupby(["corpus", "factor", "setting", "repeat"]).size()) <= {1, 10}


def test_the_averaged_recipe_is_the_winner_on_dev_rows():
    table = pd.read_csv(DATA / "search.csv")
    on_all_corpora = table[table.groupby("candidate")["corpus"].transform("nunique") == 8]
    means = on_all_corpora.groupby(["candidate", "epochs"])["dev_score"].mean()
    arch, recipe = viz.Architecture.named("averaged"), viz.Recipe.named("averaged")
    assert means.idxmax() == (f"average={recipe.average}, regions={arch.regions}", recipe.epochs)


def test_our_scores_and_the_papers_stay_in_their_own_rows():
    kim, best = results.beside_kim(), results.beside_best_row()
    ours = results.stored_fits().groupby(["corpus", "factor", "setting"])["score"].mean() * 100
    assert kim.loc[("static", "Kim"), "CR"] == pytest.approx(84.7)
    assert kim.loc[("static", "ours"), "CR"] == pytest.approx(ours["cr", "variant", "static"])
    assert best.loc["ours, averaged", "MR"] == pytest.approx(ours["mr", "recipe", "averaged"])
    assert best.loc["Zhang & Wallace, activation tanh", "mean"] == pytest.approx(79.69, abs=0.005)


def test_the_papers_figures_keep_their_values_under_our_names():
    table = results.published().set_index(["corpus", "factor", "setting"])["mean"]
    assert table["mr", "vectors", "glove"] == pytest.approx(0.8103)
    assert table["sst2", "variant", "multichannel"] == pytest.approx(0.881)
    assert {("trec", "regions", "(2, 3, 4)"), ("cr", "norm", "None")} <= set(table.index)


def test_the_browser_draws_every_choice():
    panel = viz.browse_study()
    factor, corpus = panel.children[0].children
    for name, corpora in results.list_studied_factors().items():
        factor.value = name
        assert list(corpus.options) == corpora
        assert panel.picture.text.startswith(f"{name} on {results.NAMES[corpus.value]}:")
        for corpus.value in corpora:
            assert panel.picture.text.startswith(f"{name} on {results.NAMES[corpus.value]}:")


def test_the_browser_keeps_the_corpus_when_the_next_factor_has_it():
    factor, corpus = viz.browse_study().children[0].children
    corpus.value = "trec"
    factor.value = "dropout"
    assert corpus.value == "trec"
