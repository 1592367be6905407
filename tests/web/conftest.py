import os
import shutil
from contextlib import ExitStack, closing

import pytest
from typer.testing import CliRunner

import cli
from tests.web import driver, samples

# Without a GPU, a spinner costs more than the work that it waits for.
_STILL = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("* { animation: none !important; transition: none !important; caret-color: transparent }");
    document.adoptedStyleSheets = [sheet];
}"""


@pytest.fixture(scope="module")
def browser():
    if driver.CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with driver.chromium() as started:  # far from UTC, which the charts must not notice
        context = started.new_context(
            viewport={"width": 1280, "height": 720}, timezone_id="Asia/Tokyo", reduced_motion="reduce"
        )
        context.add_init_script(_STILL)
        yield context


@pytest.fixture
def open_tab(browser):
    """A page must throw no error, and ask nothing of any place but its own."""
    tabs = []
    with ExitStack() as pages:

        def open_one(url, home=None):
            tabs.append(driver.Tab(pages.enter_context(closing(browser.new_page())), home or url))
            tabs[-1].page.goto(url)
            return tabs[-1]

        yield open_one
        for tab in tabs:
            assert (tab.strays, tab.faults) == ([], [])


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    samples.write(folder)
    return folder


@pytest.fixture
def folder(sample_folder, tmp_path, monkeypatch):
    """A working folder of the test's own, with the samples."""
    home = shutil.copytree(sample_folder, tmp_path / "home")
    monkeypatch.chdir(home)
    for name in ("GA_POPULATION_SIZE", "USE_SPECTRE_CUDA"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def command(folder):
    def invoke(line, status=0):
        result = CliRunner().invoke(cli.app, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke
