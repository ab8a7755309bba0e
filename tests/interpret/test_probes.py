"""Every explanation is checked against the readable model, run the slow way."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import torch

import cnnviz as viz
from cnnviz.backends.numpy import backend as array_backend
from cnnviz.interpret.key_phrases import predict_with_phrases
from cnnviz.interpret.margins import compute_margins
from tests.fixtures.classifiers import POOLINGS, random_classifier, random_texts
from tests.fixtures.probes import assert_equal_probes, run_every_probe

SEEDS = range(40)
MAX_POOLING_SEEDS = [seed for seed in SEEDS if "average" not in POOLINGS[seed % 5]]


def run_module(clf, text):
    """The readable model's maps, features and logits."""
    ids = torch.from_numpy(clf.encode(text).padded(1))
    with torch.no_grad():
        maps = [values[0, :, :, 0].numpy() for values in clf.model.feature_maps(ids)]
        return maps, clf.model.features(ids)[0].numpy(), clf.model(ids)[0].numpy()


@pytest.fixture(scope="module")
def demo():
    return viz.load_classifier("demo")


@pytest.mark.parametrize("seed", SEEDS)
def test_an_explanation_is_the_readable_models_own_arithmetic(seed):
    clf = random_classifier(seed)
    for text in random_texts(seed, [0, 1, 3, 11, 45]):
        explanation, (maps, features, logits) = viz.explain(clf, text), run_module(clf, text)
        assert explanation.tokens == text.split()
        assert explanation.known.tolist() == [word != "unknown" for word in explanation.tokens]
        output = [weight.detach().numpy() for weight in clf.model.output.parameters()]
        assert np.allclose(explanation.contributions, features[:, None] * output[0].T)
        assert np.allclose(explanation.bias, output[1])
        assert np.allclose(explanation.logits, logits) and np.allclose(
            explanation.features, features
        )
        for actual, expected in zip(explanation.maps, maps, strict=True):
            assert np.allclose(actual, expected[:, : actual.shape[1]])
        for feature, (number, window) in enumerate(
            zip(explanation.filters, explanation.winners, strict=True)
        ):
            branch, channel = divmod(number, clf.arch.filters)
            value = explanation.maps[branch][channel, window] if window >= 0 else 0
            if clf.arch.pool.kind == "local-average":
                assert value >= features[feature] - 1e-9
            else:
                assert np.isclose(value, features[feature])


@pytest.mark.parametrize("seed", MAX_POOLING_SEEDS)
def test_with_no_activation_word_scores_add_up_to_all_that_the_words_do(seed):
    clf = random_classifier(seed, activation="identity", one_hot=False, dim=4, channels=1)
    clf.model.embedding.weight.data[:3] = 0
    explanation = viz.explain(clf, random_texts(seed, [9])[0], "dot products")
    blank = viz.explain(clf, "unknown " * 9)
    assert np.isclose(
        explanation.scores.sum(),
        compute_margins(explanation.logits - blank.logits)[explanation.predicted],
        atol=1e-4,
    )
    assert not explanation.scores[~explanation.known].any()


@pytest.mark.parametrize("seed", MAX_POOLING_SEEDS)
def test_phrases_add_up_the_votes_of_the_filters_that_chose_them(seed):
    clf = random_classifier(seed)
    explanation = viz.explain(clf, random_texts(seed, [14])[0], "dot products")
    blank = clf.features("unknown " * 14)[0]
    votes = Counter()
    for feature in np.flatnonzero((explanation.winners >= 0) & (explanation.features != 0)):
        number = explanation.filters[feature]
        positions = explanation.get_positions(
            number // clf.arch.filters, explanation.winners[feature]
        )
        gain = explanation.features[feature] - blank[feature]
        if words := tuple(position for position in positions if 0 <= position < 14):
            votes[words] += gain * explanation.margin_weights[feature, explanation.predicted]
    for phrases, sign in ((explanation.phrases, 1), (explanation.against, -1)):
        strongest = max(0, *(sign * vote for vote in votes.values()), 0)
        assert np.isclose(phrases[0].vote if phrases else 0, strongest)
        assert all(np.isclose(p.vote, sign * votes[tuple(p.places)]) for p in phrases)
        assert all(set(a.places).isdisjoint(b.places) for a, b in combinations(phrases, 2))


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_phrases_of_a_batch_are_those_of_each_text_alone(seed, monkeypatch):
    monkeypatch.setattr(array_backend, "MAX_BATCH_SIZE", 200)
    clf, texts = random_classifier(seed), random_texts(seed, [5, 0, 70, 1, 9, 20, 0])
    alone = [[phrase.text for phrase in viz.explain(clf, text).phrases[:2]] for text in texts]
    assert viz.key_phrases(clf, iter(texts), count=2) == alone
    assert viz.key_phrases(clf, []) == []
    np.testing.assert_allclose(predict_with_phrases(clf, texts, 2)[1], clf.logits(texts), atol=1e-4)


@pytest.mark.parametrize("seed", SEEDS)
def test_counterfactuals_equal_predicting_each_edited_text(seed):
    clf = random_classifier(seed)
    for text in random_texts(seed, [0, 1, 4, 12, 53 if seed < 20 else 15]):
        edits, words = viz.counterfactuals(clf, text), text.split()
        shorter = [
            " ".join(words[:position] + words[position + 1 :]) for position in range(len(words))
        ]
        assert edits.without.shape == (len(words), len(clf.classes))
        assert np.allclose(edits.without, clf.predict_proba(shorter))
        if edits.flip:
            assert 1 <= len(edits.flip.edits) <= 3 and edits.flip.text
            assert clf.predict(edits.flip.text) == [edits.flip.label] != [edits.label]


def test_occlusion_finds_the_deciding_word_of_a_long_text():
    tokens = ["it", "is", "the", "plot"] * 500
    tokens[1234] = "great"
    explanation = viz.explain(viz.tiny_classifier(), " ".join(tokens))
    assert explanation.scores.argmax() == 1234 and 1234 in explanation.phrases[0].places


@pytest.mark.parametrize("seed", SEEDS[:14])
def test_a_subclass_or_a_hook_changes_no_probe(seed):
    clf, texts = random_classifier(seed), random_texts(seed, [14, 9, 11, 20, 9, 12])
    expected = run_every_probe(clf, texts)
    if seed % 2:
        clf.model.__class__ = type("Subclass", (viz.SentenceCNN,), {})
    else:
        clf.model.convs[0].register_forward_hook(lambda *_: None)
    assert_equal_probes(run_every_probe(clf, texts), expected)


def test_a_first_layers_word_inputs_sum_to_its_value():
    clf = random_classifier(0, activation="identity", channels=1)
    clf.model.embedding.weight.data[:3] = 0
    for item in viz.top_ngrams(clf, random_texts(0, [5, 8, 13])).filters:
        bias = torch.cat(clf.model.biases)[item.number].item()
        assert all(np.isclose(sum(ngram.inputs) + bias, ngram.value) for ngram in item.ngrams)


def test_a_flip_removes_a_word_if_that_is_enough_and_swaps_one_if_not():
    tiny = viz.tiny_classifier()
    assert viz.counterfactuals(tiny, "it is not good").flip.edits == {2: ""}
    flip = viz.counterfactuals(tiny, "bad").flip
    assert flip.label == "positive" and flip.text in ["like", "love", "good", "great", "fun"]


@pytest.mark.parametrize("seed", SEEDS[:21])
def test_the_gallery_holds_each_filters_strongest_distinct_phrases(seed, monkeypatch):
    monkeypatch.setattr(array_backend, "MAX_ARRAY_SIZE", 300)  # many pieces
    clf, texts = random_classifier(seed), random_texts(seed, [0, 1, 2, 5, 8, 13] * 3) * 2
    gallery, explanations = (
        viz.top_ngrams(clf, texts, count=3),
        [viz.explain(clf, t) for t in texts],
    )
    for item in gallery.filters:
        branch, channel = divmod(item.number, clf.arch.filters)
        maxima = np.array([explanation.maps[branch][channel].max() for explanation in explanations])
        assert item.dead == (np.ptp(maxima) < 1e-9)
        if item.dead:
            continue
        values = [ngram.value for ngram in item.ngrams]
        assert np.isclose(values[0], maxima.max()) and values == sorted(values, reverse=True)
        assert all(np.isclose(values, value).any() for value in maxima[maxima > values[-1]])
        assert len({ngram.row % 18 for ngram in item.ngrams}) == len(values)
        for ngram in item.ngrams:
            assert np.isclose(ngram.value, maxima[ngram.row]) and len(ngram.words) == item.region
            assert set(ngram.text.split()) - {"…"} <= set(texts[ngram.row].split())


def test_dead_and_duplicate_filters_and_key_words_are_found():
    tiny = viz.tiny_classifier()
    tiny.model.filters[0].data[1] = 2 * tiny.model.filters[0].data[0]
    texts = ["it is so good", "it is not good", "the plot", "i do not like it", "it is not good"]
    gallery = viz.top_ngrams(tiny, texts)
    assert gallery.dead == [3, 4, 5] and gallery.duplicates == [1]
    praise, negated = gallery.only([0, 2]).filters
    assert (praise.label, praise.ngrams[0].text, praise.key_word) == ("positive", "so good", 1)
    assert negated.label == "negative"
    assert [ngram.text for ngram in negated.ngrams] == ["is not good", "do not like"]


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_ablation_equals_switching_the_filters_off(seed):
    clf, texts = random_classifier(seed), random_texts(seed, range(25))
    corpus, before = viz.Corpus(texts, clf.predict(texts)), clf.logits(texts)

    def compute_accuracy(filters):
        return np.equal(viz.switch_off(clf, filters).predict(texts), corpus.labels).mean()

    ablation = viz.ablate(clf, corpus)
    assert ablation.accuracy == 1
    for count, actual in enumerate(ablation.curves["strongest first"]):
        assert actual == compute_accuracy(ablation.ranking[:count])
    assert ablation.without.tolist() == [
        compute_accuracy([item]) for item in range(len(ablation.ranking))
    ]
    sizes = np.repeat(clf.arch.regions, clf.arch.filters)
    assert ablation.without_region == {
        k: compute_accuracy(np.flatnonzero(sizes == k)) for k in sizes
    }
    explanation = viz.explain(viz.switch_off(clf, 0), texts[9])
    assert np.allclose(explanation.maps[0][0], clf.model.activate(torch.zeros(1)).item())
    assert np.array_equal(clf.logits(texts), before)


def test_a_model_in_training_mode_is_explained_without_dropout_and_left_alone():
    clf, (text,) = random_classifier(1), random_texts(1, [60])
    logits = clf.logits(text)[0]
    clf.model.train()
    assert np.allclose(viz.explain(clf, text).logits, logits)
    assert np.allclose(
        viz.counterfactuals(clf, text).without[0], clf.predict_proba(text.split(maxsplit=1)[1])[0]
    )
    assert clf.model.training and all(weight.grad is None for weight in clf.model.parameters())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda clf: viz.explain(clf.model, "good"), "classifier"),
        (lambda clf: viz.explain(clf, "good", method="lime"), "occlusion"),
        (lambda clf: viz.explain(clf, ["good"]), "string"),
        (lambda clf: viz.explain(clf, "a " * 20_001), "limit"),
        (lambda clf: viz.counterfactuals(clf, "a " * 2_001), "limit"),
        (lambda clf: viz.key_phrases(clf, ["good"], count=0), "count"),
        (lambda clf: viz.top_ngrams(clf, "mr"), "load_corpus"),
        (lambda clf: viz.top_ngrams(clf, []), "two or more"),
        (lambda clf: viz.top_ngrams(clf, ["a", "good"]).only([6]), "no filter 6"),
        (lambda clf: viz.switch_off(clf, [6]), "0 to 5"),
        (lambda clf: viz.switch_off(clf, [-1]), "Use an integer"),
        (lambda clf: viz.ablate(clf, ["good"]), "labeled"),
        (lambda clf: viz.ablate(clf, viz.Corpus(["good"], ["yes"])), "'yes'"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises(viz.CnnvizError, match=message):
        call(viz.tiny_classifier())


def test_the_demos_explanation_agrees_with_its_prediction(demo):
    text = "The plot is dull, but the acting is wonderful"
    explanation = viz.explain(demo, text)
    assert np.allclose(explanation.logits, demo.logits(text)[0], atol=1e-5)
    scores = viz.explain(demo, text, "dot products").scores
    assert {explanation.tokens[scores.argmax()], explanation.tokens[scores.argmin()]} == {
        "dull",
        "wonderful",
    }


def test_the_tiny_model_is_seven_by_five_and_can_be_checked_by_hand():
    explanation = viz.explain(viz.tiny_classifier(), "I like this movie very much!")
    assert explanation.matrix.shape == (7, 5) and [m.shape for m in explanation.maps] == [
        (2, 6),
        (2, 5),
        (2, 4),
    ]
    assert np.allclose(explanation.features, [1, 0, 0, 0, 2 + 0.2 + 0.5 + 1 - 2, 0])
    assert explanation.window(4) == "like this movie very"
