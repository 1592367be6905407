"""How metrics, parameters and spans are worded, wherever they are shown."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from backtest.runs import BacktestRequest, StoredRun, Terms


class Metric(NamedTuple):
    label: str
    format: str
    meaning: str


METRICS = {
    "final_equity": Metric("Final equity", ",.2f", "The account's value at the last close."),
    "total_return": Metric("Total return", "+,.2%", "The gain or loss on the starting cash, after costs."),
    "buy_and_hold_return": Metric(
        "Buy-and-hold return", "+,.2%", "The market's own move, or that of equal shares of several, without costs."
    ),
    "cagr": Metric("Annual growth (CAGR)", "+,.2%", "The total return as a yearly rate, compounded."),
    "volatility": Metric("Volatility", ",.2%", "How much equity swings, scaled to a year."),
    "sharpe": Metric("Sharpe", ".2f", "Yearly return for each unit of volatility."),
    "sortino": Metric("Sortino", ".2f", "Like Sharpe, but only falls count as risk."),
    "max_drawdown": Metric("Max drawdown", ".2%", "The deepest fall of equity from a peak."),
    "calmar": Metric("Calmar", ",.2f", "Annual growth over the deepest fall."),
    "trades": Metric("Trades", ",.0f", "Positions opened and closed. Few prove little."),
    "win_rate": Metric("Win rate", ".1%", "The share of trades that made money."),
    "expectancy": Metric("Mean trade", "+.3%", "The average return of a trade, after costs."),
    "profit_factor": Metric("Profit factor", ",.2f", "Money won over money lost; 1 breaks even."),
    "fees": Metric("Fees", ",.2f", "Fees, funding and interest paid, less funding received. Slippage is in prices."),
    "exposure": Metric("Time in the market", ".1%", "The share of bars with a position open."),
    "ambiguous_bars": Metric(
        "Ambiguous bars", ",.0f", "Bars that leave open whether entry, stop or target came first; the worse counted."
    ),
}
OF_A_PORTFOLIO = {
    "exposure": Metric("Capital in use", ".1%", "The mean share of places taken; with weights, of equity invested.")
}
VERDICTS = {"edge": "Edge", "inconclusive": "Inconclusive", "no_edge": "No edge"}
STOPS = {
    "generations": "all generations ran",
    "patience": "it stopped gaining",
    "time_limit": "time ran out",
    "exhausted": "every candidate was tried",
    "request": "it was stopped",
}
FLAWS = {
    "filled": "Filled bars",
    "smoothed": "Smoothed prices",
    "stale_opens": "Stale opens",
    "copied_opens": "Copied opens",
    "tick": "Large tick",
    "spread": "Bid-ask bounce",
    "leak": "Suspected leak in",
    "lead_lag": "Suspected look-ahead through",
}
FRONT_RULE = "the one nearest to the best value of every objective, each scaled to its range on the front"
_SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons"}


def metric_text(name: str, value: float | None) -> str:
    """`name` may be that of a user's own objective."""
    if value is None or not math.isfinite(value):
        return "n/a"
    if name not in METRICS or abs(value) >= 1e12:
        return f"{value:.4g}"
    return format(value, METRICS[name].format)


def number_text(value: float | None, form: str) -> str:
    return "n/a" if value is None or not math.isfinite(value) else format(value, form)


def metric_label(name: str) -> str:
    """`name` may be that of a user's own objective."""
    return METRICS[name].label if name in METRICS else name


def objective_text(run: "StoredRun") -> str:
    goals = " and ".join(map(metric_label, run.goals))
    return f"the {run.request.search.combine} {goals} of {len(run.markets)} markets" if run.are_apart else goals


def value_text(value: object) -> str:
    """A parameter to four digits, or to all those before its point."""
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def params_text(params: Mapping[str, object], *, exact: bool = False) -> str:
    """A condition is quoted, since it has commas of its own."""
    params = {name: f"'{each}'" if isinstance(each, str) and " " in each else each for name, each in params.items()}
    return ", ".join(f"{name}={each if exact else value_text(each)}" for name, each in params.items()) or "none"


def price_text(price: float, digits: int = 6) -> str:
    """Rounded to so many digits, unless it is exact in ten, as one on a tick is: 110.515625 must stay so."""
    exact = f"{price:.10g}"
    return exact if float(exact) == price else f"{price:.{digits}g}"


def names_text(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def account_words(request: "BacktestRequest") -> list[str]:
    """What a title does not say of a portfolio and of references."""
    limit = f"at most {request.max_positions:,} position{'s' * (request.places > 1)}" if request.max_positions else ""
    references = [f"reference {name} from {source.label}" for name, source in request.references.items()]
    return [*filter(None, ["one account" * request.is_portfolio, limit]), *references]


def costs_text(terms: "Terms | None", *, mark_defaults: bool = False) -> str:
    """With the instrument. None stands for terms that differ between markets."""
    if terms is None:
        return "each market's own costs"
    costs, sizes = terms.costs, terms.instrument

    def rate(value: float | str, unit: str = "", scale: float = 1.0) -> str:
        return f"from the column {value}" if isinstance(value, str) else f"{scale * value:g}{unit}"

    def bps(value: float) -> str:
        return f"{value:g} bps{' (default)' * (mark_defaults and value == 5)}"

    words = {
        f"fee {bps(costs.fee_bps)}": costs.fee_bps or not costs.fee_per_unit,
        f"fee {costs.fee_per_unit:g} a unit": costs.fee_per_unit,
        f"at least {costs.minimum_fee:g} a fill": costs.minimum_fee,
        f"slippage {bps(costs.slippage_bps)}": costs.slippage_bps or not (costs.slippage_ticks or costs.spread),
        f"slippage {costs.slippage_ticks:g} tick{'s' * (costs.slippage_ticks != 1)}": costs.slippage_ticks,
        f"spread {rate(costs.spread)}": costs.spread,
        f"funding {rate(costs.funding, '%', 100)} per {costs.funding_period}": costs.funding,
        f"borrowing at {100 * costs.borrow_rate:g}% a year": costs.borrow_rate,
        f"swap {100 * costs.swap_long:g}% long and {100 * costs.swap_short:g}% short a year": costs.swap_long
        or costs.swap_short,
        f"point value {sizes.point_value:,.10g}": sizes.point_value != 1,
        **{f"{name} {value:,.10g}": True for name in ("tick", "lot", "margin") if (value := getattr(sizes, name))},
        f"calendar {terms.calendar}": terms.calendar,
    }
    return ", ".join(text for text, applies in words.items() if applies)


def flag(name: str) -> str:
    """The command line's flag for a setting."""
    return "--" + {"pins": "param", "ranges": "range"}.get(name, name).replace("_", "-")


def flag_words(settings: Mapping[str, object]) -> list[str]:
    """The words of a command line that gives them. None and False need none."""
    given = {flag(name): value for name, value in settings.items() if value is not None and value is not False}
    return [word for name, value in given.items() for word in ([name] if value is True else [name, str(value)])]


def time_text(moment: str | datetime, *, in_full: bool = False) -> str:
    """A time in its own zone, to the minute. Midnight in UTC, where daily bars are shown, is only its day."""
    text = f"{datetime.fromisoformat(moment) if isinstance(moment, str) else moment:%Y-%m-%d %H:%M}"
    return text if in_full or zone_text(moment) != "UTC" else text.removesuffix(" 00:00")


def zone_text(moment: str | datetime) -> str:
    """A time that is still text has not been moved out of UTC."""
    return "UTC" if isinstance(moment, str) else str(moment.tzinfo)


def zoned_time_text(moment: str | datetime, *, in_full: bool = False) -> str:
    return f"{time_text(moment, in_full=in_full)} {zone_text(moment)}"


def zoned_span_text(span: Mapping[str, str]) -> str:
    return span_of([span["from"], span["to"]])


def span_text(span: Mapping[str, str]) -> str:
    return f"{time_text(span['from'])} to {time_text(span['to'])}"


def span_of(times: Any) -> str:
    """From the first of these to the last."""
    return f"{time_text(times[0])} to {zoned_time_text(times[-1])}"


def data_facts(found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """How a data file was understood, from its description."""
    first, gaps = found["files"][0], found["gaps"]
    separator = first["separator"] and f"separated by {_SEPARATORS.get(first['separator'], repr(first['separator']))}"
    sheet, decimal = first["sheet"] and f"sheet {first['sheet']!r}", first["decimal"] == "," and "decimal commas"
    if len(found["files"]) > 1:
        yield "Files", f"{len(found['files']):,}; the format and columns are those of {first['name']}"
    yield "Format", ", ".join(filter(None, (first["format"], first["encoding"], separator, sheet, decimal)))
    yield "Columns", ", ".join(f"{role} = {label}" for role, label in found["columns"].items())
    if first["unused_columns"]:
        yield "Not used", ", ".join(first["unused_columns"])
    yield "Times", first["dates"]
    yield "Zone", found["zone"]
    resampled = f", resampled from {found['source_timeframe']}" * (found["timeframe"] != found["source_timeframe"])
    yield "Timeframe", f"{found['timeframe'] or 'unknown: there is one bar'}{resampled}"
    yield "Span", f"{span_text(found['span'])} UTC, {found['bars']:,} bars"
    lacking = f"{gaps['count']:,} ({gaps['unusual']:,} unusual), with room for {gaps['missing_bars']:,} bars"
    yield "Gaps", lacking + f" of {found['source_timeframe']}" * bool(resampled) if gaps["count"] else "none"
    for gap in gaps["longest"]:
        yield "", f"{span_text(gap)}: {gap['missing_bars']:,} missing"
    repairs = [f"{kind.replace('_', ' ')}: {count:,}" for kind, count in found["repairs"].items() if count]
    yield "Repairs", ", ".join(repairs) or "none"
