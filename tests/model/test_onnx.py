"""An exported graph gives the classifier's logits, or is not written."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import cnnviz as viz
from tests.fixtures import ROOT
from tests.fixtures import own_modules as own

onnxruntime = pytest.importorskip("onnxruntime")
PAGE = (ROOT / "docs" / "onnx.md").read_text("utf-8")
*_, SERVER = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)
TEXTS = ["", "bad", "It isn’t<br />good, naïve 😀", "the soup was not bad", "not good " * 400]
WORDS = ["the", "soup", "was", "not", "good", "bad"]
BLOCK_IMPORTS = """import sys
sys.modules.update(dict.fromkeys(["torch", "numba", "pandas", "scipy", "sklearn", "click", "tqdm"]))
"""


@pytest.fixture(autouse=True)
def output_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def wrap_module(build, vocabulary=None):
    vocabulary = vocabulary or viz.Vocabulary(WORDS)
    return viz.Classifier(build(len(vocabulary), 2), vocabulary, ["no", "yes"])


def run_server(texts):
    """Run the docs' server in a process that cannot import torch."""
    request = f"print(json.dumps([compute_logits(batch).tolist() for batch in {[texts, ['']]!a}]))"
    program = BLOCK_IMPORTS + SERVER + request
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    return np.vstack(json.loads(output.splitlines()[-1]))


@pytest.mark.parametrize(
    "arch",
    [
        viz.Architecture(dim=8, filters=4),
        viz.Architecture(dim=8, filters=4, pooling="3-max", regions=1),
        viz.Architecture(one_hot=True, filters=4, pooling="local-max-3", regions=2, stride=2),
        own.Flattening,
    ],
)
def test_server_without_torch_gives_the_same_logits(arch, capfd):
    corpus = viz.load_corpus("planted").take(range(200))
    clf = viz.train(corpus, arch, viz.Recipe(epochs=1, dev=0, rate=0.02), progress=False)
    capfd.readouterr()
    clf.export_onnx("model.onnx")
    assert capfd.readouterr() == ("", "")
    np.testing.assert_allclose(run_server(TEXTS), clf.logits([*TEXTS, ""]), atol=1e-5)


def test_word_with_the_padding_id_is_not_taken_for_padding(tmp_path):
    clf = wrap_module(own.Mean, viz.Vocabulary.from_tokens(WORDS, pad_token=None, unk_token=None))
    clf.export_onnx("model.onnx")
    texts = ["soup was zzz not good the the", "not good " * 9]
    np.testing.assert_allclose(run_server(texts), clf.logits([*texts, ""]), atol=1e-5)

    metadata = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert metadata["cnnviz"] == (tmp_path / "model.onnx.json").read_text()
    assert json.loads(metadata["cnnviz"])["pad_id"] == -1
    assert own.__file__.encode() not in (tmp_path / "model.onnx").read_bytes()


class BranchOnLength(own.Plain):
    def forward(self, ids):
        logits = super().forward(ids)
        return -logits if ids.shape[1] > 100 else logits


class BranchOnValues(own.Plain):
    def forward(self, ids):
        logits = super().forward(ids)
        return -logits if logits.max() > 1000 else logits


@pytest.mark.parametrize(
    ("build", "reason"),
    [(BranchOnLength, r"a text of \d+ tokens"), (BranchOnValues, "if logits.max.*data-dependent")],
)
def test_unfaithful_export_is_refused_and_keeps_the_previous_file(build, reason, tmp_path, capfd):
    (path := tmp_path / "model.onnx").write_text("previous")
    with pytest.raises(viz.CnnvizError, match=rf"(?s){build.__name__} cannot be export.*{reason}"):
        wrap_module(build).export_onnx(path)
    assert [*tmp_path.iterdir()] == [path] and path.read_text() == "previous"
    assert capfd.readouterr() == ("", "")


def test_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(viz.CnnvizError, match=r"needs onnxruntime.*cnnviz\[onnx\]"):
        wrap_module(own.Plain).export_onnx("model.onnx")


def test_missing_directory_is_named():
    with pytest.raises(viz.CnnvizError, match="Cannot write missing"):
        wrap_module(own.Plain).export_onnx("missing/model.onnx")
