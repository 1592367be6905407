"""A judged run's results as rows of the store, and the way back."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from backtest.backtester import Backtester
from backtest.discovery.judging import Discovered
from backtest.market.market import Market
from backtest.simulation.combined import buy_and_hold, markets_in
from backtest.simulation.portfolio_result import PortfolioResult
from backtest.simulation.result import Result
from backtest.store.packets import Arrays, Meta, Packet, join_frame, pack, split_frame
from backtest.strategy.base import Params
from backtest.validation.outcome import Outcome


@dataclass(frozen=True, eq=False, kw_only=True)
class PlottedResult:
    """A `Result` with the series that its strategy plots over the same span, and its levels among its trades."""

    params: Params
    metrics: dict[str, float]
    dropped_signals: dict[str, int]
    """Without the causes that were not yet counted when it was stored."""
    trades: pd.DataFrame = field(repr=False)
    fills: pd.DataFrame = field(repr=False)
    """Empty in a result that was stored before fills were, whose `bar_levels` have no columns."""
    equity: pd.Series = field(repr=False)
    bar_levels: pd.DataFrame = field(repr=False)
    notes: dict[str, str] = field(repr=False)
    plots: pd.DataFrame = field(repr=False)
    """Several markets together plot none."""
    contributions: pd.DataFrame = field(repr=False)
    """A portfolio's, by market. Like `holdings`, it has no columns in any other result."""
    holdings: pd.DataFrame = field(repr=False)
    """A portfolio's `exposure`, `positions` and `buy_and_hold` at each close."""
    turnover: float | None

    @property
    def is_portfolio(self) -> bool:
        return self.turnover is not None

    @property
    def refused_entries(self) -> int:
        return self.dropped_signals["levels"]


def plotted(tester: Backtester, result: Result, market: Market | None = None) -> PlottedResult:
    """A fresh result as the store would give it: the whole, or that of one of several markets with their own cash."""
    if market is None and (tester.combined or tester.is_portfolio):
        return with_plots(result)
    own = result if market is None else markets_in(result)[market.name]
    return with_plots(own, tester.plots(market or tester.markets.members[0], own.params, own.equity.index[-1]))


def benchmark(tester: Backtester | None, result: Result) -> pd.Series:
    """Buy-and-hold, to draw beside a fresh result's equity. Without a tester it is of the result's own markets."""
    if isinstance(result, PortfolioResult):
        return result.buy_and_hold
    closes = [market.bars["close"] for market in tester.markets] if tester else result.closes
    return buy_and_hold(closes, result.equity.index)


def with_plots(result: Result, plots: pd.DataFrame | None = None) -> PlottedResult:
    blank, whole = pd.DataFrame(index=result.equity.index), result if isinstance(result, PortfolioResult) else None
    return PlottedResult(
        params=result.params,
        metrics=result.metrics,
        dropped_signals=result.dropped_signals,
        trades=result.trades.join(result.levels),
        fills=result.fills,
        equity=result.equity,
        bar_levels=result.bar_levels,
        notes=result.notes,
        plots=blank if plots is None else plots.reindex(result.equity.index),
        contributions=whole.contributions if whole else pd.DataFrame(),
        holdings=pd.concat([whole.exposure, whole.positions, whole.buy_and_hold], axis=1) if whole else blank,
        turnover=whole.turnover if whole else None,
    )


def row_name(part: str, fold: int | None, market: int | None) -> str:
    """Without a fold it is that of all test spans joined, and without a market that of the run as a whole."""
    return part + ("" if fold is None else f"/{fold}") + ("" if market is None else f"@{market}")


def result_packets(tester: Backtester, outcome: Outcome) -> dict[str, Packet]:
    """By the names of their rows."""
    whole = None if tester.combined or tester.is_portfolio else tester.markets.members[0]
    owners = [(None, whole), *enumerate(tester.markets if tester.combined else (), 1)]
    rows = {
        row_name(part, fold, number): _packet(result)
        for number, market in owners
        for part, fold, result in _results(tester, outcome, market)
    }
    if isinstance(outcome, Discovered) and outcome.kept:
        shown = [each.outcome.holdout or each.outcome.folds[0].best for each in outcome.kept]
        curves = pd.DataFrame({str(number): each.equity for number, each in enumerate(shown, 1)})
        rows["kept"] = pack(*split_frame("curves", curves.reset_index(names="timestamp")))
    return rows


def stored_result(meta: Meta, arrays: Arrays) -> PlottedResult:
    times = pd.DatetimeIndex(arrays["times"], tz="UTC", name="timestamp")

    def frame(name: str) -> pd.DataFrame:
        return join_frame(name, meta, arrays) if name in meta else pd.DataFrame()

    return PlottedResult(
        params=meta["params"],
        metrics=meta["metrics"],
        dropped_signals=meta.get("dropped_signals", {"levels": meta["refused_entries"]}),
        trades=frame("trades"),
        fills=frame("fills"),
        equity=pd.Series(arrays["equity"], index=times, name="equity"),
        bar_levels=frame("bar_levels").reindex(range(len(times))).set_axis(times),
        notes=meta.get("notes", {}),
        plots=frame("plots").reindex(range(len(times))).set_axis(times),
        contributions=frame("contributions").set_index("market") if "contributions" in meta else pd.DataFrame(),
        holdings=frame("holdings").reindex(range(len(times))).set_axis(times),
        turnover=meta.get("turnover"),
    )


def _results(
    tester: Backtester, outcome: Outcome, market: Market | None
) -> Iterator[tuple[str, int | None, PlottedResult]]:
    """Those of one market, or else of the portfolio."""

    def own(result: Result | None) -> Result | None:
        return markets_in(result).get(market.name) if market and tester.combined else result

    tested = []
    for number, fold in enumerate(outcome.folds, 1):
        best, holdout = own(fold.best), own(fold.holdout)
        assert best  # training starts afresh on every market
        last = (holdout or best).equity.index[-1]
        plots = tester.plots(market, best.params, last) if market else None
        yield "training", number, with_plots(best, plots)
        if holdout:
            tested.append(with_plots(holdout, plots))
            yield "holdout", number, tested[-1]
    if len(outcome.folds) > 1 and (joined := own(outcome.holdout)):
        yield "holdout", None, with_plots(joined, pd.concat([each.plots for each in tested]))


def _packet(result: PlottedResult) -> Packet:
    meta = {
        name: getattr(result, name) for name in ("params", "metrics", "refused_entries", "dropped_signals", "notes")
    }
    arrays = {"times": result.equity.index.to_numpy("M8[ns]"), "equity": result.equity.to_numpy()}
    tables = {name: getattr(result, name) for name in ("trades", "fills", "bar_levels", "plots")}
    if result.is_portfolio:
        meta["turnover"] = result.turnover
        tables |= {"contributions": result.contributions.reset_index(), "holdings": result.holdings}
    for name, table in tables.items():
        columns, values = split_frame(name, table)
        meta, arrays = meta | columns, arrays | values
    return pack(meta, arrays)
