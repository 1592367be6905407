"""Makes a stored run a tab's search, and sets the controls to what the run began with."""

import json
from typing import Any

import pandas as pd

from backtest import InputError
from backtest.data import DEMO_BASKET
from backtest.runs import DataSource, Discovery, StoredRun, Terms
from backtest.strategy import code_of
from ui.web import controls, loading, markets, state
from ui.web.controls import DISCOVERY, HOLDOUT, WALK_FORWARD
from ui.web.paths import Paths, data_name

_COUNTS = ("population", "generations", "min_trades", "seed", "patience", "time_limit", "permutations", "keep")
_ALWAYS_TYPED = (*_COUNTS, "max_drawdown", "train", "test", "cash", "fee_bps", "slippage_bps")


def resume(run: StoredRun, paths: Paths) -> None:
    """A callback. The Optimize page then works out what the run began with."""
    stored, values = run.settings, state.settings()
    values |= {
        name: "" if stored[name] == usual else state.as_text(stored[name]) for name, usual in Terms().settings.items()
    }
    values |= {name: state.as_text(stored.get(name)) for name in ("instrument", *_ALWAYS_TYPED)}
    values |= {
        name: stored[name] for name in ("objective", "combine", "holdout", "anchored", "refit") if name in stored
    }
    values["method"] = WALK_FORWARD if run.has_folds else DISCOVERY if run.kind == Discovery.kind else HOLDOUT
    values["blocks"] = list(run.request.search.blocks or ())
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
    source = code_of(controls.strategy(paths))
    is_same = {"the strategy": (source.name, source.files) == (run.strategy.name, run.strategy.files)}
    try:
        is_same["the bars"] = _has_the_chosen_bars(run)
    except InputError:  # the Data page shows why
        is_same["the bars"] = False
    return [name for name, same in is_same.items() if not same]


def _has_the_chosen_bars(run: StoredRun) -> bool:
    ours, theirs = markets.bars_request(), run.request.backtest
    read, stored = loading.readings(ours), [*run.all_bars(), *run.reference_bars()]
    now = [each.bars for each in (*read.markets.values(), *read.references)]
    is_alike = (ours.is_portfolio, list(ours.references)) == (theirs.is_portfolio, list(theirs.references))
    return is_alike and len(now) == len(stored) and all(map(pd.DataFrame.equals, now, stored))


def _data_settings(run: StoredRun) -> dict[str, Any]:
    """Nothing unless all its files are on offer."""
    asked = run.request.backtest
    sources = [market.source for market in asked.markets[: 1 if asked.is_portfolio else None]]
    (file, *more), options = map(_name, sources), sources[0].options
    references = {name: _name(each) for name, each in asked.references.items() if not each.is_demo_basket}
    if None in (file, *more, *references.values()):
        return {}
    ends = {"from": min(each[0] for each in run.stamps), "to": max(each[-1] for each in run.stamps)}
    own = {name: options.get(name, "") for name in markets.READ_OPTIONS} | {"adjust": "adjust" in options}
    own |= {"universe": asked.is_portfolio, "max_positions": asked.max_positions, "more": more}
    names = {each: ", ".join(name for name in references if references[name] == each) for each in references.values()}
    return {
        "file": file,
        "timeframe": options.get("timeframe", ""),
        "references": list(names),
        **{end: "" if pd.Timestamp(time) == ends[end] else time for end, time in run.span.items()},
        **{f"read/{file}/{name}": value for name, value in own.items()},
        **{f"reference/{each}": name for each, name in names.items()},
    }


def _name(source: DataSource) -> str | None:
    return DEMO_BASKET if source.is_demo_basket else "" if source.is_demo else source.file and data_name(source.file)
