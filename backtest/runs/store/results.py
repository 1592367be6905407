"""A judged run's results as rows of the store, and the way back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from backtest.backtester import Backtest
from backtest.markets import Markets
from backtest.portfolio import markets_in
from backtest.runs.outcomes import Fold, Run, WalkForwardRun
from backtest.runs.store.packets import Arrays, Meta, Packet, join_frame, pack, split_frame
from backtest.simulation.result import Result
from backtest.strategy.base import Params


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredResult:
    """A backtest's `Result`, with the series that its strategy plots over the same span. A portfolio plots none."""

    params: Params
    metrics: dict[str, float]
    refused_entries: int
    trades: pd.DataFrame = field(repr=False)
    equity: pd.Series = field(repr=False)
    plots: pd.DataFrame = field(repr=False)


def result_packets(markets: Markets, outcome: Run | WalkForwardRun) -> dict[str, Packet]:
    """By the names of their rows."""
    rows = dict(_rows(None if markets.names else markets.lead, outcome, None))
    for number, (name, test) in enumerate(zip(markets.names, markets.tests, strict=False), 1):
        rows |= {market_row(row, number): packet for row, packet in _rows(test, outcome, name)}
    return rows


def market_row(row: str, market: int) -> str:
    return f"{row}@{market}"


def stored_result(meta: Meta, arrays: Arrays) -> StoredResult:
    times = pd.DatetimeIndex(arrays["times"], tz="UTC", name="timestamp")
    return StoredResult(
        params=meta["params"],
        metrics=meta["metrics"],
        refused_entries=meta["refused_entries"],
        trades=join_frame("trades", meta, arrays),
        equity=pd.Series(arrays["equity"], index=times, name="equity"),
        plots=join_frame("plots", meta, arrays).reindex(range(len(times))).set_axis(times),
    )


def _rows(test: Backtest | None, outcome: Run | WalkForwardRun, market: str | None) -> Iterator[tuple[str, Packet]]:
    """Those of one market, or of the run as a whole. Without `test`, nothing is plotted."""

    def own(result: Result | None) -> Result | None:
        return result if market is None else markets_in(result).get(market)

    unseen_plots = []
    folds: Sequence[Run | Fold] = [outcome] if isinstance(outcome, Run) else outcome._folds
    for number, fold in enumerate(folds, 1):
        best, holdout = own(fold.best), own(fold.holdout)
        assert best  # training starts afresh on every market
        last = (holdout or best).equity.index[-1]
        plots = test._plots(best.params, last) if test else pd.DataFrame(index=best.equity.index)
        yield f"training/{number}", _packet(best, plots)
        if holdout:
            yield f"holdout/{number}", _packet(holdout, plots)
            unseen_plots.append(plots.loc[holdout.equity.index[0] :].copy())
    if isinstance(outcome, WalkForwardRun) and (joined := own(outcome.holdout)):
        yield "holdout", _packet(joined, pd.concat(unseen_plots))


def _packet(result: Result, plots: pd.DataFrame) -> Packet:
    times = result.equity.index
    trades, plotted = (
        split_frame("trades", result.trades.join(result.levels)),
        split_frame("plots", plots.reindex(times)),
    )
    meta = {"params": result.params, "metrics": result.metrics, "refused_entries": result.refused_entries}
    arrays = {"times": times.to_numpy("M8[ns]"), "equity": result.equity.to_numpy()}
    return pack(meta | trades[0] | plotted[0], arrays | trades[1] | plotted[1])
