"""Any module, with its own ids and its own call, trains, predicts, is explained and exports."""

import re
from functools import cache

import numpy as np
import pytest
import torch
from torch import nn
from torch.onnx._internal.exporter._registration import ONNXRegistry

import cnnviz as viz
from tests.fixtures import conventions
from tests.fixtures import own_modules as own

TRAIN, TEST = viz.load_corpus("planted").take(range(250)).split(0.2)
RECIPE = viz.Recipe(epochs=3, rate=0.02, dev=0, device="cpu")
BRIEF = RECIPE.but(epochs=1)
TEXTS = ["not good at all", "bad", "", "zzz qqq", "the plot is good " * 20, *TEST.texts[:5]]
TOKENS = ["<unk>", "<pad>", "the", "plot", "is", "not", "good", "bad"]
VOCABULARY = viz.Vocabulary.from_tokens(TOKENS)
CLASSES = ["no", "yes"]
SENTENCE, SENTENCE_IDS = "the plot is not zzz good", torch.tensor([[2, 3, 4, 5, 0, 6]])


def expand_probability(positive):
    return torch.stack([1 - positive.flatten(), positive.flatten()], 1)


def count_ids(ids):
    return torch.tensor([ids.shape[1]])


# The arguments that each module's author passes for one sentence. The default is (ids,).
ARGUMENTS = {
    conventions.LengthFirst: lambda ids: (ids.T,),
    conventions.Packed: lambda ids: (ids.T, count_ids(ids)),
    conventions.Bag: lambda ids: (ids[0], torch.tensor([0])),
    conventions.Encoder: lambda ids: (ids, torch.zeros_like(ids, dtype=torch.bool)),
    conventions.HandwrittenAttention: lambda ids: (ids, torch.ones_like(ids)),
    conventions.PairInput: lambda ids: ((ids, count_ids(ids)),),
    conventions.InitialState: lambda ids: (ids, torch.zeros(4, 1, 8)),
    conventions.DefaultBatchSize: lambda ids: (ids, 1),
}
# How the author turns its output into probabilities. The default is softmax.
PROBABILITIES = {
    conventions.Softmax: lambda output: output,
    conventions.Sigmoids: lambda output: output,
    conventions.OneLogit: lambda output: expand_probability(output.sigmoid()),
    conventions.OneProbability: expand_probability,
    conventions.BareSqueeze: lambda output: expand_probability(output.sigmoid()),
    conventions.TupleOutput: lambda output: output[1].softmax(1),
    conventions.DictOutput: lambda output: output["scores"].softmax(1),
    conventions.MaskedMean: lambda output: output.logits.softmax(1),
    conventions.InitialState: lambda output: expand_probability(output[0]),
}
every_module = pytest.mark.parametrize(
    "build", [*conventions.ALL, *own.ALL], ids=lambda build: build.__name__
)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def cached_onnx_registry():
    """PyTorch rebuilds its table of ONNX operators for each export, which is half of the time."""
    with pytest.MonkeyPatch.context() as patch:
        build_registry = staticmethod(cache(ONNXRegistry.from_torchlib))
        patch.setattr(ONNXRegistry, "from_torchlib", build_registry)
        yield


@cache
def train_cached(build):
    return viz.train(TRAIN, build, RECIPE, progress=False)


def wrap_untrained(build, **options):
    return viz.Classifier(build(len(TOKENS), 2), VOCABULARY, CLASSES, **options)


def build_arguments(module, ids):
    return ARGUMENTS.get(type(module), lambda ids: (ids,))(ids)


@torch.no_grad()
def compute_own_probabilities(module, ids):
    to_probabilities = PROBABILITIES.get(type(module), lambda output: output.softmax(1))
    return to_probabilities(module(*build_arguments(module, ids))).numpy()


@every_module
def test_module_is_traced(build):
    clf = train_cached(build)
    ids = torch.from_numpy(clf.encode(SENTENCE).padded())
    flow = viz.trace(clf.model, *build_arguments(clf.model, ids))
    assert flow.steps
    assert not [problem for problem in flow.problems if problem.kind in ("leak", "untrained")]


@every_module
def test_module_trains_and_predicts_its_own_probabilities(build):
    clf = train_cached(build)
    assert type(clf.model) is build
    assert clf.history.epochs[-1].train_loss < clf.history.epochs[0].train_loss
    texts = [text for text in TEXTS if text]
    rows = (torch.from_numpy(clf.encode(text).padded()) for text in texts)
    expected = np.vstack([compute_own_probabilities(clf.model, ids) for ids in rows])
    np.testing.assert_allclose(clf.predict_proba(texts), expected, atol=1e-5)
    assert np.isfinite(clf.logits("")).all()


@every_module
def test_module_is_evaluated_and_explained(build):
    clf = train_cached(build)
    is_correct = np.array(clf.predict(TEST.texts)) == np.array(TEST.labels)
    assert viz.evaluate(clf, TEST).accuracy == pytest.approx(is_correct.mean())
    explanation = viz.explain(clf, SENTENCE)
    np.testing.assert_allclose(explanation.probabilities, clf.predict_proba(SENTENCE)[0], atol=1e-5)
    has_convolutions = any(isinstance(m, nn.Conv1d | nn.Conv2d) for m in clf.model.modules())
    assert clf.spec.has_convolutions == has_convolutions == bool(explanation.maps)
    assert explanation.scores.shape == (6,) and explanation.scores.any()


@every_module
def test_module_reloads_with_the_same_logits(build, tmp_path):
    clf = train_cached(build)
    clf.save(tmp_path / "model.safetensors")
    loaded = viz.load_classifier(tmp_path / "model.safetensors", build=build)
    assert loaded.spec == clf.spec
    np.testing.assert_array_equal(loaded.logits(TEXTS), clf.logits(TEXTS))


@every_module
def test_module_exports_and_ignores_the_padding_of_a_batch(build, tmp_path, cached_onnx_registry):
    clf = train_cached(build)
    onnxruntime = pytest.importorskip("onnxruntime")
    clf.export_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    [logits] = session.run(None, {"ids": clf.encode(TEXTS).padded()})
    np.testing.assert_allclose(clf.to_probabilities(logits), clf.predict_proba(TEXTS), atol=1e-4)


@pytest.mark.parametrize("tokens", [TOKENS, {token: n for n, token in enumerate(TOKENS)}])
def test_own_ids_give_the_modules_probabilities(tokens):
    module = own.Plain(len(TOKENS), 2)
    clf = viz.Classifier(module, viz.Vocabulary.from_tokens(tokens), CLASSES)
    expected = compute_own_probabilities(module, SENTENCE_IDS)
    np.testing.assert_allclose(clf.predict_proba(SENTENCE), expected, atol=1e-6)
    assert clf.encode("bad").padded().tolist() == [[7, 1, 1, 1]]


@pytest.mark.parametrize("row_count", [6, 8, 20])
def test_vocabulary_of_another_size_is_refused(row_count):
    with pytest.raises(viz.CnnvizError, match=rf"V = {row_count} .*Vocabulary\.from_tokens"):
        viz.Classifier(own.Plain(row_count, 2), viz.Vocabulary(TOKENS[2:]), CLASSES)


@pytest.mark.parametrize(
    ("build", "bias", "expected"),
    [
        (conventions.Softmax, [-3, 3], [0.002473, 0.997527]),
        (conventions.Sigmoids, [-6, 6], [0.002473, 0.997527]),
        (conventions.Sigmoids, [1, 2], [0.731059, 0.880797]),
        (conventions.OneLogit, [-5], [0.993307, 0.006693]),
        (conventions.OneProbability, [-5], [0.993307, 0.006693]),
    ],
)
def test_output_activation_is_applied_exactly_once(build, bias, expected):
    module = build(len(TOKENS), 2)
    module.fc.load_state_dict({"weight": 0 * module.fc.weight, "bias": torch.tensor(bias)})
    clf = viz.Classifier(module, VOCABULARY, CLASSES)
    np.testing.assert_allclose(clf.predict_proba(SENTENCE), [expected], atol=1e-5)


@pytest.mark.parametrize(
    ("build", "build_with_logits"),
    [(conventions.Softmax, own.Plain), (conventions.OneProbability, conventions.OneLogit)],
)
def test_probabilities_train_as_their_logits_do(build, build_with_logits):
    losses, expected = (
        [epoch.train_loss for epoch in train_cached(b).history.epochs]
        for b in (build, build_with_logits)
    )
    np.testing.assert_allclose(losses, expected, atol=1e-3)


def test_independent_sigmoids_train_with_binary_cross_entropy():
    clf = viz.train(TRAIN, conventions.Sigmoids, BRIEF.but(rate=1e-9), progress=False)
    softmax = viz.train(TRAIN, own.Plain, BRIEF.but(rate=1e-9), progress=False)
    # Near chance, that is log 2 for each of two classes, and a softmax has log 2 in all.
    ratio = clf.history.epochs[0].train_loss / softmax.history.epochs[0].train_loss
    assert ratio == pytest.approx(2, abs=0.4)


def test_optional_mask_is_passed_in_training():
    batches = []

    class Recording(conventions.MaskedMean):
        def forward(self, input_ids, attention_mask=None):
            if self.training and len(input_ids) > 4:  # inspection uses smaller batches
                batches.append((input_ids, attention_mask))
            return super().forward(input_ids, attention_mask)

    viz.train(TRAIN, Recording, BRIEF, progress=False)
    assert any((ids == 0).any() for ids, _ in batches)
    assert all(torch.equal(mask.bool(), ids != 0) for ids, mask in batches)


@pytest.mark.parametrize("freeze", [True, False])
def test_pretrained_rows_are_untouched(freeze):
    tables = []

    def build(vocabulary_size, class_count):
        module = own.Plain(vocabulary_size, class_count)
        tables.append(torch.randn(vocabulary_size, own.D))
        module.embedding = nn.Embedding.from_pretrained(tables[-1].clone(), freeze=freeze)
        return module

    weight = viz.train(TRAIN, build, BRIEF, progress=False).model.embedding.weight
    assert torch.equal(weight[:3], tables[-1][:3])
    assert torch.equal(weight, tables[-1]) == freeze


@pytest.mark.parametrize("build", [own.Plain, own.TwoLayers, conventions.OneProbability])
def test_switched_off_module_reloads_with_the_same_logits(build, tmp_path):
    pruned = viz.switch_off(train_cached(build), [0, 3, 11])
    assert not np.allclose(pruned.logits(TEXTS), train_cached(build).logits(TEXTS))
    pruned.save(tmp_path / "model.safetensors")
    loaded = viz.load_classifier(tmp_path / "model.safetensors", build=build)
    np.testing.assert_array_equal(loaded.logits(TEXTS), pruned.logits(TEXTS))


def test_half_precision_keeps_a_variance_beyond_its_range(tmp_path):
    clf = train_cached(own.TwoLayers).copy()
    clf.model.norm.running_var.fill_(108_310)
    clf.model.norm.weight.detach().mul_(300)
    clf.save(tmp_path / "model.safetensors", half=True)
    loaded = viz.load_classifier(tmp_path / "model.safetensors", build=own.TwoLayers)
    np.testing.assert_allclose(loaded.logits(TEXTS), clf.logits(TEXTS), atol=0.02)


def split_trigrams(text):
    return re.findall(r"\w{1,3}", text)


def test_callable_tokenizer_encodes_own_ids():
    vocabulary = viz.Vocabulary.from_tokens(TOKENS, tokenizer=split_trigrams)
    clf = viz.Classifier(own.Plain(len(TOKENS), 2), vocabulary, CLASSES)
    assert clf.encode("thenotbad zzz").padded().tolist() == [[2, 5, 7, 0]]


def test_callable_tokenizer_trains_and_reloads(tmp_path):
    corpus = viz.load_corpus(TRAIN.texts, TRAIN.labels, tokenizer=split_trigrams)
    clf = viz.train(corpus, own.Plain, BRIEF, progress=False)
    assert "goo" in clf.vocabulary.ids and "good" not in clf.vocabulary.ids
    clf.save(path := tmp_path / "model.safetensors")
    loaded = viz.load_classifier(path, build=own.Plain, tokenizer=split_trigrams)
    np.testing.assert_array_equal(loaded.logits(TEXTS), clf.logits(TEXTS))
    for tokenizer in (None, str.split):
        with pytest.raises(viz.CnnvizError, match="tokenizer=tokenizer"):
            viz.load_classifier(path, build=own.Plain, tokenizer=tokenizer)


def test_sweep_store_tells_callable_tokenizers_apart(tmp_path):
    def run_sweep(tokenizer, store):
        corpus = viz.load_corpus(TRAIN.texts, TRAIN.labels, tokenizer=tokenizer)
        options = {"folds": 2, "jobs": 1, "store": store, "progress": False}
        results = viz.sweep(corpus, own.Plain, BRIEF, vary={"filters": [4]}, **options)
        return results["accuracy"].tolist()

    trigram_scores = run_sweep(lambda text: split_trigrams(text), tmp_path / "store")
    word_scores = run_sweep(lambda text: text.split(), tmp_path / "store")
    assert word_scores == run_sweep("whitespace", None) != trigram_scores


class TwoHeads(own.Plain):
    def forward(self, ids):
        logits = super().forward(ids)
        return -logits, logits


class DeclaredHead(TwoHeads):
    cnnviz_spec = {"output_key": 1}  # noqa: RUF012


def test_overrides_replace_what_inspection_finds(tmp_path):
    assert wrap_untrained(TwoHeads).spec.output_key == 0
    assert wrap_untrained(DeclaredHead).spec.output_key == 1
    assert wrap_untrained(DeclaredHead, overrides={"output_key": 0}).spec.output_key == 0
    assert viz.train(TRAIN, DeclaredHead, BRIEF, progress=False).spec.output_key == 1

    clf = wrap_untrained(TwoHeads, overrides={"output_key": 1, "min_length": 9, "max_length": 9})
    expected = clf.model(nn.functional.pad(SENTENCE_IDS, (0, 3), value=1))[1].detach()
    clf.save(tmp_path / "model.safetensors")
    for classifier in (clf, viz.load_classifier(tmp_path / "model.safetensors", build=TwoHeads)):
        np.testing.assert_allclose(classifier.logits(SENTENCE), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"length": 3}, "no field 'length'"), ({"first_input": "words"}, "'words'. Use one of")],
)
def test_invalid_override_is_refused(overrides, message):
    with pytest.raises(viz.CnnvizError, match=message):
        wrap_untrained(own.Plain, overrides=overrides)


def test_module_with_gaps_in_its_valid_lengths_needs_a_declared_length():
    class Pairs(conventions.MaskedMean):
        def forward(self, ids):
            return self.fc(self.embedding(ids).unflatten(1, (-1, 2)).amax(2).mean(1))

    with pytest.raises(viz.CnnvizError, match="cnnviz_spec"):
        wrap_untrained(Pairs)
    Pairs.cnnviz_spec = {"min_length": 32, "max_length": 32}
    assert wrap_untrained(Pairs).logits(TEXTS).shape == (len(TEXTS), 2)


def test_length_that_only_broadcasts_is_not_chosen():
    spec = wrap_untrained(conventions.PositionTable).spec
    assert (spec.min_length, spec.max_length) == (21, 21)


def test_fixed_pool_after_a_bidirectional_layer_takes_one_length():
    class FixedPool(conventions.InitialState):
        def forward(self, ids):
            states, _ = self.rnn(self.embedding(ids))
            return self.fc(nn.functional.max_pool1d(states.mT, 32).flatten(1))

    spec = wrap_untrained(FixedPool).spec
    assert (spec.min_length, spec.max_length) == (32, 32)


class CausalAttention(conventions.MaskedMean):
    def split_heads(self, ids):
        return self.embedding(ids).unflatten(2, (3, -1)).transpose(1, 2)  # (N, 3, L, 4)

    def forward(self, ids):
        heads = self.split_heads(ids)
        mixed = nn.functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return self.fc(mixed[:, :, -1].flatten(1))


def compute_causal_weights(module, ids):
    heads = module.split_heads(ids)
    is_future = torch.ones(6, 6, dtype=torch.bool).triu(1)
    return (heads @ heads.mT / 2).masked_fill(is_future, -torch.inf).softmax(-1)[0]


def compute_encoder_weights(module, ids):
    words = module.embedding(ids)
    return module.layer.self_attn(words, words, words, average_attn_weights=False)[1][0]


def compute_handwritten_weights(module, ids):
    return module.get_weights(module.embedding(ids), torch.ones_like(ids))


@pytest.mark.parametrize(
    ("build", "compute_weights"),
    [
        (conventions.Encoder, compute_encoder_weights),
        (CausalAttention, compute_causal_weights),
        (conventions.HandwrittenAttention, compute_handwritten_weights),
    ],
)
def test_attention_equals_the_modules_own_weights(build, compute_weights):
    clf = wrap_untrained(build)
    [attention] = viz.explain(clf, SENTENCE).attention
    expected = compute_weights(clf.model, SENTENCE_IDS).detach()
    assert attention.shape == expected.shape
    np.testing.assert_allclose(attention, expected, atol=1e-6)


def test_a_module_that_runs_only_by_broadcasting_one_window_is_refused():
    class ShortMaps(nn.Module):
        def __init__(self, vocabulary, classes):
            super().__init__()
            self.embedding, self.conv = nn.Embedding(vocabulary, 8), nn.Conv1d(8, classes, 5)

        def forward(self, ids):
            maps = self.conv(self.embedding(ids).transpose(1, 2))
            return maps.masked_fill((ids == 0).unsqueeze(1), -1e9).amax(2)

    with pytest.raises(viz.CnnvizError, match="masked_fill"):
        wrap_untrained(ShortMaps)
