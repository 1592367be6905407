"""Results as the plain data of the command line's JSON. What is not a finite number becomes None."""

import math
from datetime import datetime
from typing import Any

from backtest.portfolio import markets_in
from backtest.runs.outcomes import MarketResults, Run, WalkForwardRun, by_market
from backtest.search.scoring import Scoring
from backtest.simulation.metrics import METRICS, metrics_dict
from backtest.simulation.result import Result

Summary = dict[str, Any]


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value.isoformat() if isinstance(value, datetime) else value


def backtest_summary(result: Result, device: str) -> Summary:
    trades = result.trades.to_dict("records")
    summary = {"params": result.params, **_scored(result), "trades": trades, "device": device}
    markets = {name: _scored(each) for name, each in markets_in(result).items()}
    return dict(plain(summary | ({"markets": markets} if markets else {})))


def run_summary(run: Run | WalkForwardRun, scoring: Scoring, device: str) -> Summary:
    if isinstance(run, Run):
        return optimize_summary(run, scoring, device)
    return walk_forward_summary(run, scoring, device)


def optimize_summary(run: Run, scoring: Scoring, device: str) -> Summary:
    front = None
    if run.front is not None:
        params = run.front.iloc[:, 1 : 1 + len(run.best.params)].set_axis(list(run.best.params), axis=1)
        rows = zip(params.to_dict("records"), run.front[list(METRICS)].to_numpy(), strict=True)
        front = [{"params": values, "metrics": metrics_dict(metrics)} for values, metrics in rows]
    own = {"stopped": run.stopped, "history": run.history, "best": _winner(run.best, run.qualified), "front": front}
    return _with_common_keys(run, scoring, device, own)


def walk_forward_summary(run: WalkForwardRun, scoring: Scoring, device: str) -> Summary:
    folds = [
        {
            "evaluations": fold.evaluations,
            "best": _winner(fold.best, fold.qualified),
            "holdout": fold.holdout and _scored(fold.holdout),
            **_markets(by_market(fold.best, fold.holdout)),
        }
        for fold in run._folds
    ]
    return _with_common_keys(run, scoring, device, {"folds": folds})


def _with_common_keys(run: Run | WalkForwardRun, scoring: Scoring, device: str, own: Summary) -> Summary:
    summary = {
        "run": run.id,
        "seed": run.seed,
        "objective": scoring.names,
        **({"combine": scoring.combine} if run.markets else {}),
        "evaluations": run.evaluations,
        **own,
        "holdout": run.holdout and _scored(run.holdout),
        **_markets(run.markets),
        "verdict": run.verdict,
        "reasons": run.reasons,
        "evidence": run.evidence,
        "device": device,
    }
    return dict(plain(summary))


def _markets(markets: dict[str, MarketResults]) -> Summary:
    """A run on one market has no such key."""
    found = {
        name: {"best": _scored(each.best), "holdout": each.holdout and _scored(each.holdout)}
        for name, each in markets.items()
    }
    return {"markets": found} if found else {}


def _winner(result: Result, qualified: bool) -> Summary:
    return {"params": result.params, **_scored(result), "qualified": qualified}


def _scored(result: Result) -> Summary:
    return {"metrics": result.metrics, "span": {"from": result.equity.index[0], "to": result.equity.index[-1]}}
