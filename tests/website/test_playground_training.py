"""The playground's training run and its safetensors stub, outside a browser."""

import pickle
from base64 import b64decode

import numpy as np
import pytest
from safetensors.numpy import load, save_file

import cnnviz as viz
from cnnviz.drawing.playground.curves import draw_curves, find_overfitting_point
from cnnviz.training.encoding import EncodedCorpus
from website.page.playground import safetensors_stub, training
from website.page.playground.settings import parse_settings
from website.page.playground.training import TrainingRun
from website.page.playground.views import create_snapshot, render_snapshot, render_view

SETTINGS = {"D": "16", "F": "6", "k": "1,2,3", "dropout": "0.1", "rate": "0.01"}


def create_run():
    corpus = viz.load_corpus("planted").take(range(500))
    encoded = EncodedCorpus.from_corpus(corpus)
    return TrainingRun(encoded, *parse_settings(SETTINGS, len(corpus)))


def test_the_weights_do_not_depend_on_how_the_steps_are_divided_into_frames():
    stepped_run, uninterrupted_run = create_run(), create_run()
    for _ in range(25):
        stepped_run.train_frame()
    stepped_run.update_curve()
    uninterrupted_run.train_steps(stepped_run.step_count)
    assert stepped_run.curve[-1].epoch > 2
    assert stepped_run.curve[-1] == uninterrupted_run.curve[-1]
    np.testing.assert_equal(stepped_run.model.weights, uninterrupted_run.model.weights)


def test_every_frame_extends_the_training_curve_and_a_pause_completes_it(monkeypatch):
    monkeypatch.setattr(training, "MAX_VALIDATION_FRACTION", 1e-9)
    run = create_run()
    for _ in range(5):
        run.train_frame()
    assert [bool(point.validation) for point in run.curve] == [True, *5 * [False]]
    assert "Training loss" in draw_curves(run.curve).text
    run.update_curve()
    assert len(run.curve) == 6 and run.curve[-1].validation


def test_a_snapshot_has_few_words_and_draws_the_same_views():
    run, texts, sentence = create_run(), ["a good film", "not good", "dull"], "a dull zzyzx plot"
    run.train_steps(10)
    ids, names = set(run.model.encode(texts).ids.tolist()), ["filters", "sentence"]
    snapshot = create_snapshot(run.model, texts, ids, sentence)
    expected = {name: render_view(name, run.model, texts, sentence, 900, True) for name in names}
    assert render_snapshot(snapshot, names, 900) == expected
    assert len(pickle.loads(b64decode(snapshot))[0].vocabulary) <= 3 + 6


def test_overfitting_is_marked_only_once_the_validation_loss_has_risen():
    run = create_run()
    for _ in range(10):
        run.train_steps(2)
    assert find_overfitting_point(run.curve) is None
    assert "overfitting" not in draw_curves(run.curve).svg
    for _ in range(10):
        run.train_steps(40)
    assert find_overfitting_point(run.curve) == min(run.curve, key=lambda p: p.validation.loss)
    assert "overfitting" in draw_curves(run.curve).svg


@pytest.mark.parametrize("shape", [(), (0,), (3, 5)])
def test_the_stub_exchanges_files_with_safetensors(tmp_path, shape):
    values = np.random.default_rng(0).uniform(0, 100, shape)
    arrays = {name: np.asarray(values, dtype) for name, dtype in safetensors_stub.DTYPES.items()}
    np.testing.assert_equal(load(safetensors_stub.save(arrays, {"note": "é"})), arrays)
    save_file(arrays, tmp_path / "file", {"note": "é"})
    with safetensors_stub.safe_open(tmp_path / "file", "np") as opened:
        assert opened.metadata() == {"note": "é"}
        np.testing.assert_equal({name: opened.get_tensor(name) for name in arrays}, arrays)
