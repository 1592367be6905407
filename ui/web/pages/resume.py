"""Makes a stored run a tab's search, and sets the controls to what the run began with."""

import json
from typing import Any

import pandas as pd

from backtest import InputError
from backtest.runs import StoredRun, Terms
from backtest.strategy import code_of
from ui.web import controls, loading, state
from ui.web.pages.search_form import HOLDOUT, WALK_FORWARD
from ui.web.paths import Paths, data_name


def resume(run: StoredRun, paths: Paths) -> None:
    """A callback. The Optimize page then works out what the run began with."""
    stored, values = run.settings, state.settings()
    usual = Terms().settings
    kept = ("population", "generations", "min_trades", "objective", "holdout", "anchored", "cash", *controls.BPS)
    values |= {name: stored[name] for name in kept if stored.get(name) is not None}
    for name in ("max_drawdown", "seed", "train", "test", *controls.TYPED_TERMS):
        values[name] = "" if stored.get(name) in (None, usual.get(name)) else str(stored[name])
    values["permutations"] = stored["permutations"] or 0
    values["method"] = HOLDOUT if run.kind == "optimize" else WALK_FORWARD
    if owner := paths.name_of(run.strategy):
        values["strategy"] = owner
        state.forget(f"space/{owner}/")
        for parameter, pin in stored["pins"].items():
            values |= {f"space/{owner}/{parameter}/pin": str(pin), f"space/{owner}/{parameter}/option": json.dumps(pin)}
        for parameter, (low, high) in stored["ranges"].items():
            values |= {f"space/{owner}/{parameter}/low": str(low), f"space/{owner}/{parameter}/high": str(high)}
    values |= _data_settings(run) | {"run": run.id, "began with": None}
    state.go_to("optimize")


def unmatched(run: StoredRun, paths: Paths) -> list[str]:
    """What the controls could not be set to, as the file is out of reach or has changed. Named as in a fingerprint."""
    strategy = controls.strategy(paths)
    source = code_of(strategy)
    is_same = {"the strategy": (source.name, source.files) == (run.strategy.name, run.strategy.files)}
    asked = run.request.backtest
    try:  # the controls offer neither a portfolio nor references
        is_plain = not (asked.is_portfolio or asked.references)
        is_same["the bars"] = is_plain and loading.reading(controls.data_source()).bars.equals(run.bars())
    except InputError:  # the Data page shows why
        is_same["the bars"] = False
    return [name for name, same in is_same.items() if not same]


def _data_settings(run: StoredRun) -> dict[str, Any]:
    """Nothing if its file is not on offer."""
    (market, *others), file = run.markets.values(), None
    source, options = market.source, market.source.options
    if not (others or run.request.backtest.is_portfolio):
        file = "" if source.is_demo else data_name(source.file or "")
    if file is None:
        return {}
    times = run.bars().index
    ends = {"from": times[0], "to": times[-1]}
    return {
        "file": file,
        "timeframe": options.get("timeframe", ""),
        **{end: "" if pd.Timestamp(time) == ends[end] else time for end, time in run.span.items()},
        **{f"read/{file}/{name}": options.get(name, "") for name in controls.READING},
        f"read/{file}/adjust": "adjust" in options,
    }
