"""One verified HTTP download. urllib3 retries the request, and pooch retries a corrupt body."""

from pathlib import Path

import pooch
import requests
from requests.adapters import HTTPAdapter
from tqdm.auto import tqdm
from urllib3 import BaseHTTPResponse, Retry

CONNECT_TIMEOUT, READ_TIMEOUT = 2, 30  # seconds
MAX_RETRY_AFTER = 60  # seconds
CHUNK_SIZE = 1 << 16


class _BoundedRetry(Retry):
    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        return min(super().get_retry_after(response) or 0, MAX_RETRY_AFTER)


# connect=0 makes an offline machine fail at once.
RETRY = _BoundedRetry(
    total=3,
    connect=0,
    backoff_factor=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    raise_on_status=False,
)


class RequestError(OSError):
    """A request that failed after urllib3's retries. pooch does not retry this type."""


def download_file(url: str, checksum: str, path: Path, show_progress: bool) -> None:
    """Download `url` to `path`, unless the file there already matches `checksum`."""

    def write_body(url: str, temporary_path: str, _: object) -> None:
        with requests.Session() as session, Path(temporary_path).open("wb") as file:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=RETRY))
            with _send_request(session, url) as response:
                size = int(response.headers.get("Content-Length", 0))
                disable = None if show_progress else True  # None hides the bar from logs
                with tqdm.wrapattr(file, "write", size, disable=disable, leave=False) as output:
                    for chunk in response.iter_content(CHUNK_SIZE):
                        output.write(chunk)
        # pooch creates the file with mode 0o600, but other users may share the cache.
        Path(temporary_path).chmod(path.parent.stat().st_mode & 0o644)

    pooch.get_logger().setLevel("WARNING")
    registry = pooch.Pooch(
        path.parent, "", registry={path.name: checksum}, urls={path.name: url}, retry_if_failed=2
    )
    registry.fetch(path.name, downloader=write_body)


def _send_request(session: requests.Session, url: str) -> requests.Response:
    try:
        response = session.get(url, stream=True, timeout=(CONNECT_TIMEOUT, READ_TIMEOUT))
        if not response.ok:
            response.close()
            response.raise_for_status()
    except requests.RequestException as error:
        raise RequestError from error
    return response
