"""The `signal` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.data_options import DataOptions, PortfolioFlags
from ui.terminal.options import DEFAULT_STORE, BacktestOptions, DisplayTz, Json, StoreFile, option
from ui.terminal.streams import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest import Strategy
    from backtest.data import Reading
    from backtest.runs import Backtester, BacktestRequest, DataSource, Market, MarketRequest, NextOrder, StoredRun
    from backtest.strategy import Params


def signal(
    run: Annotated[str, option("Store", "The stored run whose winner to follow: its ID, or last.", metavar="ID")],
    flags: PortfolioFlags,
    data: Annotated[
        list[Path] | None, option("Data", "One market's latest bars, with enough history.", metavar="FILE")
    ] = None,
    start: Annotated[
        str | None,
        option("Data", "When trading began, without a position.", "--from", default="the first bar", metavar="TIME"),
    ] = None,
    end: Annotated[
        str | None, option("Data", "The last bar to use.", "--to", default="the last bar", metavar="TIME")
    ] = None,
    strategy: Annotated[
        str | None, Option(metavar="FILE", help="The run's strategy, if it was defined in a notebook or script.")
    ] = None,
    store: StoreFile = DEFAULT_STORE,
    display_tz: DisplayTz = None,
    as_json: Json = False,
) -> None:
    """Show what a run's winner holds, and its orders for the next open. No order is placed."""
    from backtest import InputError, load_strategy
    from backtest.runs import Store, plain, stored_strategy, winner_record
    from ui.sections.dates import Dates
    from ui.terminal import printing, signal_text
    from ui.terminal.signal_warnings import about_history, about_last_bar, about_lateness, about_references, about_run

    if data and len(data) > 1:  # a list, since a single option would silently keep the last
        raise InputError(f"signal follows one market, and --data was given {len(data)} times. Run it once for each.")
    stored, options = Store(store).run(run), DataOptions(data, **vars(flags))
    request = _request(stored, options, BacktestOptions(start, end))
    winner, warnings = winner_record(stored), list[str]()
    rules, origin = stored_strategy(stored) if strategy is None else (load_strategy(strategy), strategy)
    tell(f"Following the {'last fold' if stored.folds > 1 else 'run'}'s winner from {stored.id}, with {origin}.")
    if strategy is not None and stored.strategy.changes_in(rules):
        warnings.append(f"{strategy} is not the source that the run searched with, so its verdict may not hold.")
    tester, latest = _open(stored, request, rules, warnings)
    winner["params"] = tester.complete(winner["params"])
    dated, is_late = Dates.of(tester, display_tz), _is_next_bar_under_way(latest, tester.timeframe, end)
    orders, of_orders = _orders(tester, winner["params"], is_late=is_late)
    warnings += [
        *about_run(winner),
        *(about_lateness(tester, latest) if is_late else about_last_bar(tester, latest)),
        *about_references(tester),
        *about_history(tester, winner),
        *of_orders,
    ]
    summary = {key: winner[key] for key in ("run", "strategy", "params", "verdict", "timeframe")}
    summary = plain(summary | orders | {"warnings": warnings})
    if as_json:
        printing.print_json(summary)
    else:
        for line, style in signal_text.signal_lines(dated(summary), is_late=is_late):
            printing.say(line, style)
    for warning in warnings:
        tell(f"Warning: {warning}")


def _request(run: "StoredRun", data: DataOptions, span: BacktestOptions) -> "BacktestRequest":
    from backtest import InputError
    from ui.terminal.replay import on_other_bars

    stored = run.request.backtest
    if not (data.universe if stored.is_portfolio else data.files):
        kind, wanted = ("a", "--universe PATH") if stored.is_portfolio else ("no", "--data FILE")
        raise InputError(f"Run {run.id} is {kind} portfolio. Give its latest bars with {wanted}.")
    name = next((name for file in data.files if (name := file.stem) in run.markets), None)
    asked = replace(on_other_bars(run, data, span, name), cash=stored.cash)
    return replace(asked, markets=[replace(asked.markets[0], name=name)]) if name else asked


def _open(
    run: "StoredRun", request: "BacktestRequest", strategy: "type[Strategy]", warnings: list[str]
) -> "tuple[Backtester, Reading]":
    """With the reading of the market whose bars reach furthest. Shorter bars are resampled to the run's."""
    from backtest.data import Universe
    from features.durations import format_duration, parse_duration, whole_months
    from ui.terminal.replay import read_otherwise

    def read(market: "MarketRequest") -> Universe:
        if request.is_portfolio:
            return market.to_read.read_universe()
        reading = market.to_read.read()
        return Universe({market.name: reading}, reading.description["warnings"])

    def read_reference(name: str, source: "DataSource") -> "pd.DataFrame":
        theirs = run.request.backtest.references.get(name, source).options.get("timeframe")
        source = replace(source, options={"timeframe": theirs, **source.options}) if theirs else source
        reading = source.on_calendar(market.terms.calendar).read()
        warnings.extend(reading.description["warnings"])
        return reading.bars

    market, wanted = request.markets[0], run.timeframe
    universe, options = read(market), market.source.options
    found = parse_duration(next(iter(universe.markets.values())).description["timeframe"] or format_duration(wanted))
    if found < wanted and wanted % found == 0 and "timeframe" not in options:
        asked = run.request.backtest.markets[0].source.options.get("timeframe", "")
        longer = asked if asked and whole_months(asked)[0] else format_duration(wanted)  # months have no one length
        tell(f"Resampling the {format_duration(found)} bars to the run's {longer}.")
        universe = read(replace(market, source=replace(market.source, options={**options, "timeframe": longer})))
    warnings += [*filter(None, [read_otherwise(run, market.source)]), *universe.warnings]
    readings, references = universe.markets.values(), [read_reference(*each) for each in request.references.items()]
    tester = request.with_members(universe.markets).on_bars(strategy, [each.bars for each in readings], references)
    if tester.timeframe != wanted:
        raise _other_timeframe(run, tester.timeframe)
    return tester, max(readings, key=lambda each: each.end)


def _orders(tester: "Backtester", params: "Params", *, is_late: bool) -> tuple[dict[str, Any], list[str]]:
    """As the JSON has them, and their warnings. When the next open has passed, no order is left for it."""
    from backtest.runs import basket_orders, has_weights, next_order
    from ui.terminal.signal_warnings import about_basket, about_trading

    def facts(market: "Market", found: "NextOrder") -> dict[str, Any]:
        orders = [order for order in found.orders if not (is_late and order["type"] == "market")]
        return {
            "last_bar": {"time": market.times[-1], "close": market.columns["close"][-1]},
            "position": found.position,
            "order": orders[0] if orders else None,
            "orders": orders,
            "at_close": found.at_close,
            "cooldown": found.cooldown,
        }

    (job,), markets = tester.jobs, {market.name: market for market in tester.markets}
    if not (tester.is_portfolio or has_weights(job, params)):
        found = next_order(job, params)
        return facts(tester.markets.members[0], found), list(about_trading(found, tester))
    basket = basket_orders(job, params)
    return {
        "last_bar": {"time": tester.markets.times[-1]},
        "equity": basket.equity,
        "markets": {name: facts(markets[name], own) for name, own in basket.markets.items()},
        "without_place": [] if is_late else basket.without_place,
        "rebalance": [] if is_late else basket.rebalance,
    }, list(about_basket(basket, tester))


def _is_next_bar_under_way(reading: "Reading", timeframe: int, end: str | None) -> bool:
    """Whether resampling dropped an unfinished last bar that `--to` does not leave out anyway."""
    import pandas as pd

    from backtest.data import find_span

    if not reading.description["repairs"]["unfinished"]:
        return False
    times = pd.DatetimeIndex(reading.bars.index)
    with_next = pd.DatetimeIndex(times.append(times[-1:] + pd.Timedelta(timeframe)))
    return find_span(with_next, None, end)[1] == len(times)


def _other_timeframe(run: "StoredRun", found: int) -> Exception:
    from backtest import InputError
    from features.durations import format_duration

    wanted = format_duration(run.timeframe)
    return InputError(
        f"The winner of run {run.id} trades {wanted} bars, and these are {format_duration(found)} bars. "
        f"Give {wanted} bars, or shorter ones that add up to them, without --timeframe."
    )
