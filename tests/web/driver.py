"""Drives the real server in Chromium, for the tests and the benchmark. It waits on conditions, never on the clock."""

import http.client
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

from tests.support.processes import PATIENCE, until

CLI = Path(__file__).parents[2] / "cli.py"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

_QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic --no-first-run"
_CHEAP = "--disable-gpu --disable-software-rasterizer"  # an emulated GPU costs more than drawing without one
_BRIEF = "--js-flags=--max-opt=2 --min-semi-space-size=64 --single-threaded-gc"  # no page lives long enough for more
_SETTLED = (
    "document.querySelector('[data-test-script-state=notRunning]') && !document.querySelector('[data-stale=true]')"
)


@dataclass(frozen=True)
class Server:
    folder: Path
    port: int
    process: subprocess.Popen[bytes]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self) -> str:
        return (self.folder / "server.log").read_text()


@contextmanager
def serving(folder: Path, *options: str, port: int = 0) -> Iterator[Server]:
    log = folder / "server.log"
    command = [sys.executable, str(CLI), "ui", "--port", str(port), *options]
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:

        def answering() -> int | None:
            if process.poll() is not None:
                raise RuntimeError(f"The server ended: {log.read_text()}")
            found = re.search(r"http://127\.0\.0\.1:(\d+) ", log.read_text())
            return int(found[1]) if found and _answers(int(found[1])) else None

        try:
            yield Server(folder, until(answering), process)
        finally:
            process.kill()


def _answers(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        try:
            connection.request("GET", "/_stcore/health")
            return connection.getresponse().status == 200
        except ConnectionError:
            return False


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*f"{_QUIET} {_CHEAP}".split(), _BRIEF])
        with closing(browser):
            yield browser


class Tab:
    """`strays` are the requests that went anywhere but `home`; `faults` are the page's uncaught errors."""

    def __init__(self, page: Page, home: str) -> None:
        self.page, self.strays, self.faults = page, list[str](), list[str]()
        allowed = (home, home.replace("http:", "ws:"), "data:", "blob:")

        def check(url: str) -> None:
            if not url.startswith(allowed):
                self.strays.append(url)

        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: check(request.url))
        page.on("websocket", lambda socket: check(socket.url))
        page.on("pageerror", lambda error: self.faults.append(str(error)))

    def sees(self, text: str | re.Pattern[str]) -> Locator:
        found = self.page.get_by_text(text).locator("visible=true").first
        found.wait_for()
        return found

    def settle(self) -> None:
        """For after something that the latest click changes has been seen."""
        self.waits_until(_SETTLED)

    def waits_until(self, script: str, argument: str | None = None) -> None:
        """Far cheaper than `expect`, which describes the whole page each time that it fails, and then sleeps long."""
        self.page.wait_for_function(script, arg=argument, polling=20)

    def go(self, name: str) -> None:
        self.page.get_by_test_id("stTopNavLink").filter(has_text=name).click()
        self.waits_until("name => document.querySelector('.st-key-address script')?.textContent.endsWith(name)", name)
        self.settle()

    def button(self, label: str) -> Locator:
        return self.page.locator("button:visible").filter(has=self.page.get_by_text(label, exact=True)).first

    def press(self, label: str) -> None:
        self.button(label).click()

    def why_not(self, label: str, reason: str) -> None:
        """A disabled button gives it to the pointer."""
        expect(self.button(label)).to_be_disabled()

        def is_told() -> bool:
            self.page.mouse.move(0, 0)
            self.button(label).hover(force=True)
            with suppress(AssertionError):
                expect(self.page.get_by_test_id("stTooltipContent").last).to_contain_text(reason, timeout=2_000)
                return True
            return False

        until(is_told)
        self.page.mouse.move(0, 0)

    def open_panel(self, title: str) -> None:
        self.page.locator("summary").filter(has_text=title).click()

    def upload(self, label: str, *files: Path) -> None:
        with self.changing_a_setting():
            uploader = self.page.get_by_test_id("stFileUploader").filter(has_text=label)
            uploader.locator("input").set_input_files(files)

    def cells(self, table: str, column: int) -> list[str]:
        """Those in view, from the copy that a table keeps for screen readers."""
        return self.page.locator(f'.st-key-table-{table} [data-testid^="glide-cell-{column}-"]').all_text_contents()

    def box(self, label: str) -> Locator:
        return self.page.locator(f'input[aria-label="{label}"]')

    def fill(self, label: str, text: str) -> None:
        with self.changing_a_setting():
            self.box(label).fill(text)
            self.box(label).press("Enter")

    def choose(self, label: str, option: str) -> None:
        with self.changing_a_setting():
            self.box(label).click()
            self.box(label).fill(option)
            self.page.locator("[role=option]:visible").filter(has_text=option).first.click()
            self.page.keyboard.press("Escape")

    @contextmanager
    def changing_a_setting(self) -> Iterator[None]:
        before = self.page.evaluate("location.search")
        yield
        self.waits_until("before => location.search && location.search != before", before)
        self.settle()

    def card(self, label: str) -> Locator:
        cards = self.page.locator(".evo-figures > div")
        return cards.filter(has=self.page.get_by_text(label, exact=True)).first.locator("strong")

    def click_row(self, table: str, row: int) -> None:
        """The button at the start of a row. Tables are drawn on a canvas, so this goes by position."""
        scroller = self.page.locator(f".st-key-table-{table} .dvn-scroller")
        scroller.evaluate("table => table.scrollIntoView({block: 'center'})")  # and not under the top links

        def is_under_the_mouse() -> bool:
            for x in (5, 35):
                scroller.hover(position={"x": x, "y": 33 * (row + 1.5)})
            return bool(scroller.evaluate("element => getComputedStyle(element).cursor == 'pointer'"))

        until(is_under_the_mouse)
        scroller.click(position={"x": 35, "y": 33 * (row + 1.5)})

    def plot(self, key: str) -> Locator:
        return self.page.locator(f".st-key-chart-{key} .js-plotly-plot")

    def traces(self, key: str) -> dict[str, dict[str, list[Any]]]:
        """What a chart has drawn, by the traces' names."""
        self.plot(key).locator(".trace").first.wait_for(state="attached")
        script = "chart => Object.fromEntries(chart._fullData.map(t => [t.name, {x: [...t.x], y: [...t.y ?? t.low]}]))"
        return dict(self.plot(key).evaluate(script))

    def download(self, label: str, folder: Path) -> Path:
        with self.page.expect_download() as started:
            self.press(label)
        file = folder / started.value.suggested_filename
        started.value.save_as(file)
        return file
