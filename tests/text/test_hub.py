"""Downloading minilm from a mock of the Hugging Face Hub."""

from pathlib import Path

import pytest
from huggingface_hub import close_session, constants

import cnnviz as viz
from cnnviz.errors import DownloadError
from cnnviz.text.vectors import minilm


def set_endpoint(monkeypatch, url):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    template = url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)


@pytest.fixture(autouse=True)
def mock_hub(mock_server, sleep_durations, tmp_path, monkeypatch):
    mock_server.headers = {"X-Repo-Commit": minilm.REVISION, "ETag": '"abc123"'}
    set_endpoint(monkeypatch, mock_server.url)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    close_session()  # the shared client has read the proxy variables
    yield
    close_session()


def fetch_weights():
    return Path(minilm._fetch_file("model.safetensors")).read_bytes()


def test_download_makes_no_extra_request(mock_server):
    assert fetch_weights() == fetch_weights() == mock_server.content
    assert mock_server.requests == ["HEAD", "GET"]


@pytest.mark.parametrize(
    "failures", [["reset"], [503, 503], [None, "reset"], [None, "truncate"]], ids=str
)
def test_transient_failures_are_retried(mock_server, failures):
    mock_server.failures += failures
    assert fetch_weights() == mock_server.content


def test_retry_after_is_honored(mock_server, sleep_durations):
    mock_server.failures += [(429, {"Retry-After": "20"})] * 2
    assert fetch_weights() == mock_server.content
    assert max(sleep_durations) >= 20


@pytest.mark.parametrize(
    ("failure", "expected_message"),
    [
        (403, "HTTP status 403"),
        (404, "HTTP status 404"),
        (503, "HTTP status 503"),
        ("login", "login page"),
        ("reset", "connection failed: .*reset"),
    ],
)
def test_persistent_failure_names_its_cause(mock_server, failure, expected_message):
    mock_server.failures += [failure] * 20
    with pytest.raises(DownloadError, match=expected_message):
        viz.load_vectors("minilm")
    assert not minilm.is_cached()


def test_offline_training_raises_one_clear_error(offline_url, monkeypatch):
    set_endpoint(monkeypatch, offline_url)
    with pytest.raises(DownloadError, match=r"minilm.*91 MB.*'best' needs.*connection failed"):
        viz.train(viz.load_corpus("planted"), recipe="best")
