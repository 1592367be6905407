"""Converts rows that were written in format 1 as they are read. They are never rewritten, so nothing can be lost.

The names and numbers here are those of that format, whatever they have become since.
"""

from typing import Any

from backtest.store.packets import Meta

_SEARCH = (
    *("population", "generations", "objective", "combine", "min_trades", "max_drawdown"),
    *("seed", "pins", "ranges", "patience", "time_limit"),
)
_METHOD = ("holdout", "train", "test", "anchored")
_COSTS = ("fee_bps", "slippage_bps", "funding", "funding_period", "borrow_rate")
_THRESHOLDS = {"timing": {"fewest_trades": 10, "edge_level": 0.025, "no_edge_level": 0.25}}


def convert_header(old: Meta) -> Meta:
    if "request" in old:
        return old
    settings, markets, code = old["settings"], old["markets"], old["strategy"]

    def part(names: tuple[str, ...]) -> dict[str, Any]:
        return {name: settings[name] for name in names if name in settings}

    backtest = {
        "strategy": f"{code['path']}:{code['class_name']}" if code["origin"] == "file" else code["name"],
        "markets": [
            {
                "name": each.get("name", each["label"]),
                "source": _source(each),
                "terms": {"costs": each.get("costs", part(_COSTS)), "instrument": {}},
            }
            for each in markets
        ],
        "combined": "name" in markets[0],
        "start": min(each["span"]["from"] for each in markets),  # ISO times in UTC sort as text
        "end": max(each["span"]["to"] for each in markets),
        "cash": settings["cash"],
    }
    return {
        **{key: value for key, value in old.items() if key not in ("kind", "settings", "markets")},
        "request": {"backtest": backtest, "search": part(_SEARCH), "method": {"kind": old["kind"], **part(_METHOD)}},
        "bars": [each["digest"] for each in markets],
        "timeframe": markets[0]["timeframe"],
    }


def convert_summary(old: Meta) -> Meta:
    return old if "checks" in old else old | {"checks": _THRESHOLDS}


def _source(market: Meta) -> dict[str, Any]:
    """Format 1 kept the command line's flags."""
    options = {flag.removeprefix("--").replace("-", "_"): text for flag, text in market["options"].items()}
    if "adjust" in options:
        options["adjust"] = True
    return {"label": market["label"], "file": options.pop("data", None), "options": options}
