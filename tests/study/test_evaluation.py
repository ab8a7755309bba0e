"""Scores, baselines and their report; and users' corpora taken from loading to a score."""

from dataclasses import replace
from random import Random
from xml.etree.ElementTree import fromstring

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from cnnviz import (
    Architecture,
    Classifier,
    CnnvizError,
    Corpus,
    Recipe,
    SentenceCNN,
    draw,
    evaluate,
    load_classifier,
    load_corpus,
    train,
)

SMALL = Architecture(dim=32, regions=(3,), filters=32)


def train_on_cpu(corpus, arch=SMALL, **recipe):
    return train(corpus, arch, Recipe(device="cpu", **recipe), progress=False)


def build_keyword_corpus(sizes, keywords, filler, space=" ", reliability=1.0):
    """Random words around one keyword, which is usually that of the row's class."""
    random, texts, labels = Random(0), [], []
    for label, size in enumerate(sizes):
        for _ in range(size):
            words = random.choices(filler, k=6)
            keyword = keywords[label] if random.random() < reliability else random.choice(keywords)
            words.insert(random.randrange(7), keyword)
            texts.append(space.join(words))
            labels.append(label)
    return load_corpus(texts, labels)


@pytest.fixture(scope="module")
def planted():
    train_rows, test = load_corpus("planted").split(0.2)
    return train_on_cpu(train_rows, epochs=6, rate=0.005), test, train_rows


def test_the_figures_are_those_of_the_predictions(planted):
    clf, test, _ = planted
    result, predictions = evaluate(*planted), clf.predict(test.texts)
    assert result.accuracy == accuracy_score(test.labels, predictions)
    assert result.macro_f1 == pytest.approx(f1_score(test.labels, predictions, average="macro"))
    assert result.interval[0] < result.accuracy < result.interval[1]
    assert result.confusion.sum(1).tolist() == test.counts.tolist()
    assert len(result.mistakes) == len(test) - np.trace(result.confusion)
    probabilities = [mistake.probability for mistake in result.mistakes]
    assert probabilities == sorted(probabilities, reverse=True)
    assert result.mistakes[0].text in str(result)


def test_region_size_3_learns_the_planted_corpus_and_size_1_cannot(planted):
    _, test, train_rows = planted
    result = evaluate(*planted)
    assert result.accuracy > 0.9 and not result.beaten_by and "beats every" in str(result)
    assert (
        evaluate(
            train_on_cpu(train_rows, SMALL.but(regions=1), epochs=6, rate=0.005), test
        ).accuracy
        < 0.75
    )


def test_a_winning_baseline_is_named():
    train_rows, test = build_keyword_corpus([100, 100], ["good", "bad"], "abcdefgh").split(0.3)
    result = evaluate(train_on_cpu(train_rows, epochs=1, rate=1e-9, dev=0), test, train_rows)
    outcome, baseline = result.verdict
    assert outcome == "lower accuracy" and baseline.accuracy > result.accuracy
    assert f"A baseline wins: “{baseline.name}” has a higher accuracy" in str(result)
    assert 'Try recipe="best"' in str(result)


@pytest.mark.parametrize("tokenizer", ["words", "characters"])
def test_the_baselines_see_the_order_of_neighbors(tokenizer):
    corpus = build_keyword_corpus(
        [100, 100], ["dog bit man", "man bit dog"], ["we", "it", "so", "oh"]
    )
    train_rows, test = replace(corpus, tokenizer=tokenizer).split(0.3)
    result = evaluate(train_on_cpu(train_rows, epochs=1, rate=1e-9, dev=0), test, train_rows)
    assert result.verdict.baseline.accuracy > 0.95
    assert all(b.accuracy < 0.7 for b in result.baselines if b.name.startswith("Bag of words"))


def test_cut_texts_are_counted():
    train_rows, test = build_keyword_corpus([20, 20], ["good", "bad"], "abcdefgh").split(0.5)
    clf = train_on_cpu(train_rows, SMALL.but(pooling="local-max-3"), epochs=1)
    longer = Corpus([text + " a" * (row < 3) for row, text in enumerate(test.texts)], test.labels)
    assert "cut to the model's 7 words: 3." in str(evaluate(clf, longer, train_rows))
    assert "cut" not in str(evaluate(clf, test, train_rows))


def test_long_class_names_with_a_shared_start_stay_apart():
    corpus = build_keyword_corpus([20, 20], ["good", "bad"], "abcdefgh", reliability=0.1)
    start = "customer support request about " * 3
    train_rows, test = Corpus(
        corpus.texts, [start + ("cards", "loans")[n] for n in corpus.labels]
    ).split(0.5)
    picture = draw(evaluate(train_on_cpu(train_rows, epochs=1, dev=0), test, train_rows))
    for text in ("".join(fromstring(picture.svg).itertext()), picture.text):
        assert text.count("cards") == text.count("loans") >= 2


def test_rows_seen_in_training_are_not_scored(planted):
    clf, test, train_rows = planted
    duplicates = [text.upper() for text in train_rows.texts[:50]]
    leaky = Corpus(test.texts + duplicates, test.labels + train_rows.labels[:50])
    result = evaluate(clf, leaky, train_rows)
    assert result.accuracy == evaluate(*planted).accuracy
    assert "50 of 850" in result.notes[0]
    assert evaluate(clf, replace(leaky, benchmark=True), train_rows).confusion.sum() == 850
    assert evaluate(clf, replace(leaky, benchmark=True)).confusion.sum() == 800
    assert evaluate(clf, leaky).accuracy == result.accuracy
    wrapped = Classifier(clf.model, clf.vocabulary, clf.classes)
    assert "no record of its training texts" in evaluate(wrapped, leaky).notes[1]
    assert evaluate(wrapped, leaky, train_rows).confusion.sum() == 800
    with pytest.raises(CnnvizError, match="also training or validation"):
        evaluate(clf, train_rows, train_rows)


def build_random_corpus(row_count):
    """Distinct texts with random labels, on which an honest accuracy is about 50%."""
    random = Random(0)
    texts = [" ".join(f"w{random.randrange(3_000)}" for _ in range(6)) for _ in range(row_count)]
    return Corpus(texts, [random.randrange(2) for _ in texts])


def memorize(corpus):
    return train_on_cpu(corpus, SMALL.but(regions=1), epochs=10, rate=0.02, dev=0)


@pytest.mark.parametrize("is_benchmark", [False, True])
def test_a_saved_model_is_never_scored_on_its_training_rows(tmp_path, is_benchmark):
    corpus = replace(build_random_corpus(1_000), benchmark=is_benchmark)
    train_rows, test = corpus.split(0.4)
    memorize(train_rows).save(tmp_path / "m.safetensors")
    clf = load_classifier(tmp_path / "m.safetensors")
    assert accuracy_score(train_rows.labels, clf.predict(train_rows.texts)) > 0.95
    with pytest.raises(CnnvizError, match=r"evaluate\(clf, test, train\)"):
        evaluate(clf, train_rows, test)
    other_train, other_test = corpus.split(0.4, seed=1)
    seen_count = len(set(other_test.texts) & set(train_rows.texts))
    for result in (evaluate(clf, other_test, other_train), evaluate(clf, other_test)):
        assert result.accuracy < 0.62 and result.confusion.sum() == len(other_test) - seen_count
        assert f"{seen_count} of {len(other_test)}. They are left out" in result.notes[0]


def test_duplicates_with_a_final_period_do_not_inflate_the_score():
    original = build_random_corpus(400)
    texts = [*original.texts, *(f"{text}." for text in original.texts)]
    corpus = load_corpus(texts, original.labels * 2)
    assert corpus.groups.tolist() == [*range(400)] * 2 and corpus.audit.repeats == 400
    train_rows, test = corpus.split(0.4)
    result = evaluate(memorize(train_rows), test, train_rows)
    assert result.accuracy < 0.62 and result.confusion.sum() == len(test)


def test_labels_are_matched_by_meaning_and_not_by_position(planted):
    clf, test, train_rows = planted
    labels = [label.title() for label in test.labels]
    result = evaluate(clf, Corpus(test.texts, labels, classes=["Positive", "Negative"]), train_rows)
    assert (result.confusion == evaluate(*planted).confusion).all()
    assert result.baselines == evaluate(*planted).baselines


def test_labels_that_the_classifier_lacks(planted):
    clf, test, train_rows = planted
    result = evaluate(clf, Corpus(test.texts, ["neutral"] * 10 + test.labels[10:]), train_rows)
    assert result.classes[2] == "neutral" and result.confusion[2, :2].sum() == 10
    assert "('neutral'): 10" in str(result)
    with pytest.raises(CnnvizError, match="labeled 0, but the classifier knows 'negative'"):
        evaluate(clf, Corpus(test.texts, [0] * len(test)))
    with pytest.raises(CnnvizError, match="split"):
        evaluate(clf, test.texts)


@pytest.mark.parametrize("classes", [2, 6, 7, 16, 51, 70])
def test_the_report_is_drawn_for_any_number_of_classes(classes):
    corpus = build_keyword_corpus([4] * classes, [f"w{n}" for n in range(classes)], "abcdefgh")
    train_rows, test = Corpus(corpus.texts, [f"<{n}>&\x02" for n in corpus.labels]).split(0.25)
    picture = draw(evaluate(train_on_cpu(train_rows, epochs=1, dev=0), test, train_rows))
    text = "".join(fromstring(picture.svg).itertext())
    assert all(f"<{n}>&" in text for n in range(min(classes, 6)))
    assert ("60 largest" in text) == (classes > 60)
    assert ("Commonest confusions" in picture.text) == (classes > 10)


def test_imbalanced_classes_do_not_give_a_model_that_only_predicts_the_majority():
    corpus = build_keyword_corpus(
        [950, 50], ["fine", "broken"], "abcdefghijklmnop", reliability=0.8
    )
    train_rows, test = corpus.split(0.3)
    confusion = evaluate(train_on_cpu(train_rows), test, train_rows).confusion
    assert (confusion.diagonal() / confusion.sum(1) > 0.6).all()


@pytest.mark.parametrize(
    ("keywords", "filler", "space"),
    [
        (["great", "awful"], ["the", "food", "was", "and", "our", "room", "we", "it"], " "),
        (["хорошо", "плохо"], ["это", "было", "очень", "и", "совсем", "там", "нам", "всё"], " "),
        (["很棒", "太差"], "这个电影我们觉得真的", ""),
    ],
    ids=["English", "Russian", "Chinese"],
)
def test_forty_rows_in_any_script_are_learned(keywords, filler, space):
    train_rows, test = build_keyword_corpus([40, 40], keywords, filler, space).split(0.5)
    assert evaluate(train_on_cpu(train_rows, Architecture()), test, train_rows).accuracy >= 0.9


def test_best_is_not_suggested_to_those_who_used_it(tmp_path):
    train_rows, test = build_keyword_corpus([100, 100], ["good", "bad"], "abcdefgh").split(0.3)
    clf = train(train_rows, Architecture.named("best", dim=8), Recipe(epochs=1, rate=1e-9, dev=0))
    clf.save(tmp_path / "best.safetensors")
    for model in (clf, load_classifier(tmp_path / "best.safetensors")):
        report = str(evaluate(model, test, train_rows))
        assert "A baseline wins" in report and "recipe" not in report


@pytest.mark.parametrize(("rows", "min_steps", "steps"), [(200, 1, 4), (200, 20, 20), (12, 20, 3)])
def test_a_small_corpus_gets_smaller_batches(rows, min_steps, steps):
    sizes = []

    def build(vocabulary, classes):
        model = SentenceCNN(SMALL.but(vocabulary=vocabulary, classes=classes))
        model.output.register_full_backward_hook(lambda _, into, out: sizes.append(len(out[0])))
        return model

    train_on_cpu(
        load_corpus("planted").take(range(rows)), build, epochs=1, dev=0, min_steps=min_steps
    )
    assert sizes[-steps:] == [rows // steps] * steps
