"""Downloads from a mock server that is busy, drops connections, or is unreachable."""

import hashlib
import os

import pytest

from cnnviz.errors import DownloadError
from cnnviz.fileio.downloads import Download

pytestmark = pytest.mark.usefixtures("sleep_durations")


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("CNNVIZ_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def download(mock_server):
    checksum = hashlib.sha256(mock_server.content).hexdigest()
    return Download("a.txt", f"{mock_server.url}/a.txt", checksum)


@pytest.mark.parametrize(
    "failures", [[503], [429, 500], ["reset"], ["truncate"], [503, "truncate", "reset"]], ids=str
)
def test_transient_failures_are_retried(mock_server, download, failures):
    mock_server.failures += failures
    assert download.fetch().read_bytes() == mock_server.content
    assert len(mock_server.requests) == len(failures) + 1


@pytest.mark.parametrize(("retry_after", "expected_seconds"), [("7", 7), ("86400", 60)])
def test_retry_after_is_honored_up_to_a_minute(
    mock_server, download, sleep_durations, retry_after, expected_seconds
):
    mock_server.failures.append((429, {"Retry-After": retry_after}))
    assert download.fetch().read_bytes() == mock_server.content
    assert sleep_durations == [expected_seconds]


@pytest.mark.parametrize(
    ("failure", "expected_message", "request_count"),
    [
        (403, "HTTP status 403 Forbidden", 1),
        (404, "HTTP status 404 Not Found", 1),
        (503, "HTTP status 503 Service Unavailable", 4),
        ("reset", "connection failed: .*reset", 4),
        ("truncate", "connection failed: IncompleteRead", 3),
        ("login", "wrong checksum: a login page", 3),
    ],
)
def test_persistent_failure_names_its_cause_and_leaves_no_file(
    mock_server, download, cache_directory, failure, expected_message, request_count
):
    mock_server.failures += [failure] * 20
    with pytest.raises(DownloadError, match=expected_message):
        download.fetch()
    assert len(mock_server.requests) == request_count
    assert list(cache_directory.iterdir()) == []


def test_offline_machine_fails_without_retries(offline_url, sleep_durations):
    with pytest.raises(DownloadError, match=r"connection failed: .*refused"):
        Download("a.txt", f"{offline_url}/a.txt", "0" * 64).fetch()
    assert sleep_durations == []


def test_cached_file_is_downloaded_again_only_if_corrupt(mock_server, download):
    path = download.fetch()
    assert download.fetch() == path and len(mock_server.requests) == 1
    path.write_bytes(b"corrupt")
    assert download.fetch().read_bytes() == mock_server.content


@pytest.mark.skipif(os.name == "nt", reason="Windows has no POSIX modes")
@pytest.mark.parametrize(("directory_mode", "file_mode"), [(0o755, 0o644), (0o700, 0o600)])
def test_file_is_as_readable_as_the_cache(download, cache_directory, directory_mode, file_mode):
    cache_directory.mkdir()
    cache_directory.chmod(directory_mode)
    assert download.fetch().stat().st_mode & 0o777 == file_mode


def test_unwritable_cache_does_not_prevent_a_download(mock_server, download, cache_directory):
    cache_directory.write_text("a file, not a directory")
    assert download.fetch().read_bytes() == mock_server.content
