"""Looking inside a learner's module, checked against the module run by hand."""

import numpy as np
import pytest
import torch

import cnnviz as viz
from cnnviz.interpret import ablation
from cnnviz.interpret.margins import compute_margins
from tests.fixtures import own_modules as own
from tests.fixtures.trained_modules import TEST, TEXTS, every_module, get_trained

TEXT = "i think the plot is not very good at all"
OCCLUDED = (own.HiddenLayer, own.Recurrent)


def encode_text(clf, text):
    return torch.from_numpy(clf.encode(text).padded())


@every_module
def test_contributions_are_exact_where_pooled_maps_feed_a_linear_layer(build):
    clf = get_trained(build)
    for text in TEXTS[:8]:
        explanation = viz.explain(clf, text)
        np.testing.assert_allclose(explanation.logits, clf.logits(text)[0], atol=1e-4)
        assert explanation.exact == (build not in OCCLUDED) and len(explanation.scores) == len(
            text.split()
        )
        assert "occlusion" in str(explanation) and "occlusion" in viz.draw(explanation).svg
        if explanation.exact:
            np.testing.assert_allclose(explanation.features, clf.features(text)[0], atol=1e-5)
            np.testing.assert_allclose(
                explanation.contributions.sum(0) + explanation.bias, explanation.logits
            )
    assert viz.key_phrases(clf, TEXTS, 1) == [
        [phrase.text for phrase in viz.explain(clf, text).phrases[:1]] for text in TEXTS
    ]
    assert all(weight.grad is None for weight in clf.model.parameters())


@pytest.mark.parametrize("build", [own.Plain, own.TwoLayers, own.HiddenLayer])
def test_each_cell_is_the_modules_own_and_knows_its_words(build):
    clf = get_trained(build)
    explanation, ids = viz.explain(clf, TEXT), encode_text(clf, TEXT)
    maps = [values[0].detach().numpy() for values in clf.model.maps(ids)]
    for layer, values in enumerate(maps):
        np.testing.assert_allclose(explanation.maps[layer], values, atol=1e-5)
        for position in range(ids.shape[1]):
            others = ids.repeat(30, 1)
            others[:, position] = torch.arange(3, 33)
            has_changed = (clf.model.maps(others)[layer].std(0) > 1e-5).any(0)
            assert has_changed.tolist() == [
                position in explanation.get_positions(layer, w) for w in range(values.shape[1])
            ]


def test_a_winner_is_the_largest_cell_of_the_last_layer():
    explanation = viz.explain(get_trained(own.TwoLayers), TEXT)
    live = np.flatnonzero(explanation.features)
    assert (explanation.filters[live] == own.FILTERS + live).all()
    assert (explanation.winners[live] == explanation.maps[1].argmax(1)[live]).all()
    assert max(len(explanation.window(feature).split()) for feature in live) == 7


@pytest.mark.parametrize("build", [own.TwoLayers, own.Residual, own.Mean])
def test_the_picture_says_when_a_feature_is_more_than_its_cell(build):
    svg = viz.draw(viz.explain(get_trained(build), TEXT)).svg
    assert ("a skip connection" in svg) == (build is own.Residual)


def test_a_frozen_module_is_explained_and_stays_frozen():
    clf = viz.switch_off(get_trained(own.Plain), [])
    clf.model.requires_grad_(False)
    assert viz.explain(clf, TEXT).exact
    assert not any(weight.requires_grad for weight in clf.model.parameters())


def test_occlusion_is_faithful():
    clf, drops = get_trained(own.HiddenLayer), []
    random = np.random.default_rng(0)
    for text in TEST.texts[:40]:
        explanation, words = viz.explain(clf, text), text.split()
        top, random_position = explanation.scores.argmax(), random.integers(len(words))
        hidden = " ".join([*words[:top], "zzz", *words[top + 1 :]])
        shorter = [" ".join(np.delete(words, position)) for position in (top, random_position)]
        full, *margins = compute_margins(clf.logits([text, hidden, *shorter]))[
            :, explanation.predicted
        ]
        assert np.isclose(explanation.scores[top], full - margins[0], atol=1e-4)
        drops.append(full - np.array(margins[1:]))
    by_rank, by_chance = np.mean(drops, axis=0)
    assert by_rank > 3 * by_chance > 0


@pytest.mark.parametrize("build", [own.TwoLayers, own.FixedLength, own.Recurrent])
def test_counterfactuals_equal_predicting_each_edited_text(build):
    clf = get_trained(build)
    for words in map(str.split, TEXTS[:6]):
        shorter = [" ".join(np.delete(words, position)) for position in range(len(words))]
        result = viz.counterfactuals(clf, " ".join(words)).without
        np.testing.assert_allclose(result, clf.predict_proba(shorter), atol=1e-5)


def test_a_second_layers_filter_shows_its_longer_phrases():
    clf, texts = get_trained(own.TwoLayers), TEST.texts[:60]
    gallery = viz.top_ngrams(clf, texts, count=2)
    assert [(item.layer, item.region) for item in gallery.filters[9:11]] == [
        ("first", 3),
        ("second", 7),
    ]
    maxima = [torch.cat([m[0].amax(1) for m in clf.model.maps(encode_text(clf, t))]) for t in texts]
    for item, best in zip(gallery.filters, torch.stack(maxima).amax(0).tolist(), strict=True):
        assert item.dead or np.isclose(item.ngrams[0].value, best, atol=1e-4)
        assert all(ngram.text in texts[ngram.row] for ngram in item.ngrams)
    assert "second, reads 7" in viz.draw(gallery).svg
    with pytest.raises(viz.CnnvizError, match="no convolution"):
        viz.top_ngrams(get_trained(own.Recurrent), texts)


def test_ablation_equals_switching_the_filters_off(monkeypatch):
    monkeypatch.setattr(ablation, "MAX_RERUN_POINTS", 4)
    clf, test = get_trained(own.TwoLayers), TEST.take(range(60))
    before, result = clf.logits(test.texts), viz.ablate(clf, test)

    def compute_accuracy(filters):
        return np.equal(viz.switch_off(clf, filters).predict(test.texts), test.labels).mean()

    assert result.counts.tolist() == [0, 5, 10, 15, 20]
    assert [*result.curves["strongest first"]] == [
        compute_accuracy(result.ranking[:n]) for n in result.counts
    ]
    assert result.without[[3, 13]].tolist() == [compute_accuracy([3]), compute_accuracy([13])]
    assert not viz.explain(viz.switch_off(clf, [12]), TEXT).maps[1][2].any()
    assert np.array_equal(clf.logits(test.texts), before) and "With 10 ablated" in str(result)


@pytest.mark.parametrize("build", [own.Plain, own.HiddenLayer, own.Recurrent])
def test_a_phrases_number_is_what_hiding_it_loses(build):
    clf, phrase_count = get_trained(build), 0
    for text in TEST.texts[:10]:
        explanation, words = viz.explain(clf, text), np.array(text.split(), object)
        for phrases, sign in ((explanation.phrases, 1), (explanation.against, -1)):
            for phrase in phrases:
                hidden = " ".join(np.where(np.isin(range(len(words)), phrase.places), "zzz", words))
                full, occluded = compute_margins(clf.logits([text, hidden]))[
                    :, explanation.predicted
                ]
                assert sign * phrase.vote == pytest.approx(full - occluded, abs=1e-4)
                phrase_count += 1
    assert phrase_count >= 10


def test_a_convolution_with_no_activation_does_not_take_that_of_a_later_residual_sum():
    class Stem(own.Residual):
        def forward(self, ids):
            first = self.first(self.embedding(ids).transpose(1, 2))
            return self.fc((first + self.second(first)).relu().amax(2))

    vocabulary = viz.Vocabulary.of([TEXT])
    clf = viz.Classifier(Stem(len(vocabulary), 2), vocabulary, ["no", "yes"])
    assert viz.explain(clf, TEXT).index.sizes[[0, -1]].tolist() == [3, 7]
