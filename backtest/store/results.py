"""A judged run's results as rows of the store, and the way back."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import pandas as pd

from backtest.backtester import Backtester
from backtest.market.market import Market
from backtest.simulation.combined import markets_in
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
    """A portfolio plots none."""

    @property
    def refused_entries(self) -> int:
        return self.dropped_signals["levels"]


def plotted(tester: Backtester, result: Result) -> PlottedResult:
    """A fresh result on a single market, as the store would give it."""
    (market,) = tester.markets
    return _with_plots(result, tester.plots(market, result.params, result.equity.index[-1]))


def _with_plots(result: Result, plots: pd.DataFrame) -> PlottedResult:
    return PlottedResult(
        params=result.params,
        metrics=result.metrics,
        dropped_signals=result.dropped_signals,
        trades=result.trades.join(result.levels),
        fills=result.fills,
        equity=result.equity,
        bar_levels=result.bar_levels,
        notes=result.notes,
        plots=plots.reindex(result.equity.index),
    )


def row_name(part: str, fold: int | None, market: int | None) -> str:
    """Without a fold it is that of all test spans joined, and without a market that of the run as a whole."""
    return part + ("" if fold is None else f"/{fold}") + ("" if market is None else f"@{market}")


def result_packets(tester: Backtester, outcome: Outcome) -> dict[str, Packet]:
    """By the names of their rows."""
    owners = [(None, None), *enumerate(tester.markets, 1)] if tester.combined else [(None, *tester.markets)]
    return {
        row_name(part, fold, number): _packet(result)
        for number, market in owners
        for part, fold, result in _results(tester, outcome, market)
    }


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
        plots = tester.plots(market, best.params, last) if market else pd.DataFrame(index=best.equity.index)
        yield "training", number, _with_plots(best, plots)
        if holdout:
            tested.append(_with_plots(holdout, plots))
            yield "holdout", number, tested[-1]
    if len(outcome.folds) > 1 and (joined := own(outcome.holdout)):
        yield "holdout", None, _with_plots(joined, pd.concat([each.plots for each in tested]))


def _packet(result: PlottedResult) -> Packet:
    meta = {
        name: getattr(result, name) for name in ("params", "metrics", "refused_entries", "dropped_signals", "notes")
    }
    arrays = {"times": result.equity.index.to_numpy("M8[ns]"), "equity": result.equity.to_numpy()}
    for name in ("trades", "fills", "bar_levels", "plots"):
        columns, values = split_frame(name, getattr(result, name))
        meta, arrays = meta | columns, arrays | values
    return pack(meta, arrays)
