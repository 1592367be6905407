"""Times the workbench in Chromium, from a click until the browser has painted its result.

python -m benchmarks.web
"""

import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd

from backtest.data import demo_bars
from benchmarks.markets import without_edge
from tests.support.processes import PATIENCE
from tests.web.driver import CHROMIUM, Tab, chromium, serving

STEP_TARGET, CHART_TARGET = 1.0, 3.0  # seconds
LONG = 500_000
_WARM_UP, _REPEATS = 3, 7

# It runs in the page, so that the driver's own round trips are not counted.
_STOPWATCH = """async ([target, condition, patience]) => {
    const isShown = new Function(`return ${condition}`), frame = () => new Promise(requestAnimationFrame);
    const started = performance.now();
    target.click();
    while (!isShown()) {
        if (performance.now() - started > patience) throw new Error(`Never shown: ${condition}`);
        await frame();
    }
    await frame();
    await frame();
    return (performance.now() - started) / 1000;
}"""
_FINISHED = "document.querySelector('[data-test-script-state=notRunning]')"


def time_steps(tab: Tab) -> list[float]:
    """Until the script has ended, and every chart shows the new generation."""
    tab.choose("Bars", "year.parquet")
    tab.go("Optimize")
    tab.fill("Holdout", "0")
    tab.press("Initialize Population")
    tab.sees("population 100 ")
    seconds = []
    for generation in range(1, _WARM_UP + _REPEATS + 1):
        tab.settle()
        shown = f"{_drawn('Fitness')}?.[0].x.length == {generation} && {_drawn('leader')}"
        seconds.append(
            _time(tab, tab.button("Step").element_handle(), f"{shown} && {_drawn('Parameters-against-fitness')}")
        )
    return seconds[_WARM_UP:]


def time_charts(tab: Tab) -> list[float]:
    """From the Data page to the Backtest page with all its charts. Each time, another fee makes it a new backtest."""
    tab.go("Data")
    tab.choose("Bars", "long.parquet")
    seconds = []
    for fee in range(_REPEATS):
        tab.fill("Fee, bps", str(10 + fee))
        link = tab.page.get_by_test_id("stTopNavLink").filter(has_text="Backtest").element_handle()
        shown = " && ".join(map(_drawn, ("prices", "Equity", "Drawdown")))
        seconds.append(_time(tab, link, shown))
        tab.sees(f"{LONG:,} bars of 15m")
        tab.go("Data")
    return seconds


def _drawn(chart: str) -> str:
    return f"document.querySelector('.st-key-chart-{chart} .js-plotly-plot')?._fullData"


def _time(tab: Tab, target: object, shown: str) -> float:
    return float(tab.page.evaluate(_STOPWATCH, [target, f"{_FINISHED} && {shown}", PATIENCE * 1000]))


def _report(what: str, seconds: list[float], target: float) -> bool:
    median = statistics.median(seconds)
    verdict = "met" if median < target else "MISSED"
    print(
        f"{what}: median {median:.2f} s, from {min(seconds):.2f} to {max(seconds):.2f}; under {target:g} s: {verdict}"
    )
    return median < target


def main() -> None:
    if CHROMIUM is None:
        sys.exit("This needs chromium on the PATH.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        demo_bars().iloc[:35_040].to_parquet(folder / "year.parquet")
        times = pd.date_range("2010-01-01", periods=LONG, freq="15min", tz="UTC", name="timestamp")
        without_edge("wild", LONG, 1).set_axis(times).to_parquet(folder / "long.parquet")
        with serving(folder) as server, chromium() as browser:
            tab = Tab(browser.new_page(viewport={"width": 1440, "height": 900}), server.url)
            tab.page.goto(server.url)
            tab.sees("The demo market")
            met = [
                _report("A warm Step of 100 on a year of 15-minute bars", time_steps(tab), STEP_TARGET),
                _report(f"A backtest and its charts on {LONG:,} bars", time_charts(tab), CHART_TARGET),
            ]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
