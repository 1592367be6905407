"""Results as the plain data of the command line's JSON. What is not a finite number becomes None."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from backtest.discovery.judging import Discovered, Kept
from backtest.request import Request
from backtest.runs.market_results import by_market
from backtest.search.search import Search
from backtest.simulation.combined import markets_in
from backtest.simulation.metrics import metrics_dict
from backtest.simulation.portfolio_result import PortfolioResult
from backtest.simulation.result import Result
from backtest.store.results import PlottedResult, with_plots
from backtest.validation.checks import split_evidence
from backtest.validation.outcome import Fold, Outcome
from backtest.validation.splits import Holdout, WalkForward

Summary = dict[str, Any]


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, datetime) else value


def backtest_summary(result: Result, device: str, latest: int | None = None) -> Summary:
    """With all the trades and fills, or only so many of the `latest`."""
    summary = {"params": result.params, **_in_full(result), "trades": [], **_costs(result), "device": device}
    markets = {name: _scored(each) for name, each in markets_in(result).items()}
    tables = {"trades": result.trades, "fills": result.fills}
    rows = {name: _records(table if latest is None else table.tail(latest)) for name, table in tables.items()}
    return dict(plain(summary | ({"markets": markets} if markets else {})), **rows)


def portfolio_figures(result: PlottedResult) -> Summary:
    holdings = result.holdings.assign(equity=result.equity)[["equity", "exposure", "positions"]]
    return {
        "contributions": result.contributions.to_dict("index"),
        "turnover": result.turnover,
        "holdings": _records(holdings.reset_index(names="time")),
    }


def with_iso_times(table: pd.DataFrame, separator: str = "T") -> pd.DataFrame:
    """Columns of whole seconds in UTC become the text that `isoformat` gives, which is slow to call for each."""
    texts = {}
    for name, times in table.select_dtypes("datetimetz").items():
        exact = times.dt.tz_convert(None).to_numpy()
        if ((seconds := exact.astype("M8[s]")) == exact).all():
            texts[str(name)] = [f"{each[:10]}{separator}{each[11:]}+00:00" for each in seconds.astype(str).tolist()]
    return table.assign(**texts)


def _records(table: pd.DataFrame) -> list[Summary]:
    """Only the columns that are not plain yet go through `plain`."""
    columns = []
    for _, each in with_iso_times(table).items():
        is_plain = np.isfinite(each).all() if each.dtype.kind == "f" else each.dtype.kind != "M"
        columns.append(each.tolist() if is_plain else plain(each.tolist()))
    names = list(map(str, table))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def run_summary(id: str, request: Request, first: Search, outcome: Outcome, device: str) -> Summary:
    """`first` is the run's first search."""
    folds, method = outcome.folds, request.method
    tested = folds[:-1] if isinstance(method, WalkForward) and method.refit else folds
    summary = {
        "run": id,
        "seed": request.search.seed,
        "objective": request.search.objective,
        **({"combine": request.search.combine} if request.backtest.combined else {}),
        "evaluations": sum(fold.evaluations for fold in folds),
        **(_search(first, folds[0]) if isinstance(method, Holdout) else {"folds": list(map(_fold, tested))}),
        **_tested(tested[-1].best, outcome.holdout),
        "holdout": outcome.holdout and _in_full(outcome.holdout),
        "verdict": outcome.verdict.label,
        "reasons": outcome.verdict.reasons,
        "evidence": split_evidence(outcome.evidence)[0],
        **_costs(folds[0].best),
        "device": device,
    }
    if isinstance(method, WalkForward) and method.refit:
        summary["refit"] = _fold(folds[-1]) | {"due": refit_due(method, folds)}
    if isinstance(outcome, Discovered):
        summary |= {"strategies": list(map(_kept, outcome.kept)), "funnel": outcome.funnel._asdict()}
    return dict(plain(summary))


def refit_due(method: WalkForward, folds: Sequence[Fold]) -> pd.Timestamp:
    first = folds[0]
    assert first.holdout  # only a later fold can find the account ruined
    return method.refit_due(
        folds[-1].best.equity.index[-1], first.holdout.equity.index[-1] - first.best.equity.index[-1]
    )


def reuse_warnings(summary: Summary) -> list[str]:
    """What a stored run's summary says of other runs that used its out-of-sample bars."""
    uses = (summary["evidence"].get("earlier_training"), summary["looks"])
    return [each["warning"] for each in uses if each and each["warning"]]


def _search(search: Search, fold: Fold) -> Summary:
    evolution, front = search.evolution, None
    if len(evolution.scoring.goals) > 1:
        members = zip(evolution.params_of(evolution.front), evolution.front.metrics, strict=True)
        front = [{"params": params, "metrics": metrics_dict(metrics)} for params, metrics in members]
    best = _best(fold) | _in_full(fold.best)
    return {"stopped": search.stopped or "request", "history": evolution.history, "best": best, "front": front}


def _kept(kept: Kept) -> Summary:
    """Its `file` is for whoever writes one."""
    outcome, best = kept.outcome, kept.outcome.folds[0].best
    return {
        "file": None,
        "params": best.params,
        "metrics": best.metrics,
        "holdout": outcome.holdout and _scored(outcome.holdout),
        "verdict": outcome.verdict.label,
        "reasons": outcome.verdict.reasons,
        "evidence": split_evidence(outcome.evidence)[0],
        "source": kept.source,
    }


def _fold(fold: Fold) -> Summary:
    return {"evaluations": fold.evaluations, "best": _best(fold), **_tested(fold.best, fold.holdout)}


def _tested(best: Result, holdout: Result | None) -> Summary:
    """A run on a lone market has no `markets`."""
    markets = {
        name: {"best": _scored(each.best), "holdout": each.holdout and _scored(each.holdout)}
        for name, each in by_market(best, holdout).items()
    }
    return {"holdout": holdout and _scored(holdout), **({"markets": markets} if markets else {})}


def _best(fold: Fold) -> Summary:
    return {"params": fold.best.params, **_scored(fold.best), "qualified": fold.qualified}


def _costs(result: Result) -> Summary:
    return {"costs": result.costs and asdict(result.costs)}


def _in_full(result: Result) -> Summary:
    return _scored(result) | (portfolio_figures(with_plots(result)) if isinstance(result, PortfolioResult) else {})


def _scored(result: Result) -> Summary:
    span = {"from": result.equity.index[0], "to": result.equity.index[-1]}
    return {"metrics": result.metrics, "span": span, "dropped_signals": result.dropped_signals}
