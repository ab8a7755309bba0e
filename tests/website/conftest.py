"""A built site, and a Chromium page on it. A module may override `site` with another build."""

import os
import shutil

import pytest

import cnnviz as viz
from cnnviz.files import NOTEBOOKS
from tests.fixtures.lab import DEFAULT_VIEWPORT, TIMEOUT, BrowserNotFoundError, open_browser
from tests.fixtures.served import serve_site
from website import build, runtime


@pytest.fixture(scope="session")
def pyodide():
    try:
        runtime.fetch_runtime()
    except viz.CnnvizError as error:  # no npm, or no network at the first run
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def site(pyodide, tmp_path_factory):
    """The site with the tour as its only lesson, which builds in seconds."""
    notebook_directory = tmp_path_factory.mktemp("notebooks")
    shutil.copy(NOTEBOOKS / "00_tour.ipynb", notebook_directory)
    output_directory = tmp_path_factory.mktemp("host") / "a-sub-path"
    build.build_site(output_directory, notebook_directory)
    return output_directory


@pytest.fixture(scope="module")
def browser(site):
    try:
        with open_browser() as chromium, serve_site(site) as url:
            yield chromium, url
    except BrowserNotFoundError as error:
        pytest.skip(str(error))


@pytest.fixture
def page(browser):
    """A page that must raise no error, show no dialog and send no request to another host."""
    from playwright.sync_api import expect

    expect.set_options(timeout=TIMEOUT * 1000)
    chromium, site_url = browser
    permissions = ["clipboard-read", "clipboard-write"]
    with chromium.new_context(
        base_url=site_url, viewport=DEFAULT_VIEWPORT, permissions=permissions
    ) as context:
        context.set_default_timeout(TIMEOUT * 1000)
        page, errors = context.new_page(), []
        page.request_urls = []
        context.on("request", lambda request: page.request_urls.append(request.url))
        context.on("response", lambda response: response.status < 400 or errors.append(response))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        yield page
    assert not errors
    assert all(url.startswith((site_url, "blob:", "data:")) for url in page.request_urls)
