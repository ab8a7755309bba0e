from tests.fixtures.lab import lab  # noqa: F401
from tests.fixtures.mock_server import mock_server, offline_url, sleep_durations  # noqa: F401
