"""A missing browser skips the browser tests on a user's machine, and fails them in CI."""

import pytest

from tests.fixtures.lab import BrowserNotFoundError, open_browser


@pytest.mark.parametrize(
    ("ci", "expected_type"), [("true", RuntimeError), ("", BrowserNotFoundError)]
)
def test_missing_browser_is_skippable_only_outside_ci(monkeypatch, ci, expected_type):
    monkeypatch.setenv("CI", ci)
    monkeypatch.setattr("shutil.which", lambda name: None)
    with pytest.raises(expected_type, match="No Chromium"), open_browser():
        pass
