"""The `signal` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.command import warn
from ui.terminal.data_options import DataOptions, PortfolioFlags
from ui.terminal.options import DEFAULT_STORE, DisplayTz, Json, LiveOptions, ParamFlags, StoreFile, option
from ui.terminal.streams import tell

if TYPE_CHECKING:
    import pandas as pd

    from backtest import Strategy
    from backtest.data import Reading
    from backtest.runs import Backtester, BacktestRequest, DataSource, Market, MarketRequest, NextOrder, StoredRun
    from backtest.strategy import Params
    from ui.terminal.following import Followed


def signal(
    flags: PortfolioFlags,
    setup: LiveOptions,
    chosen: ParamFlags,
    run: Annotated[str | None, option("Store", "Follow this run's winner: its ID, or last.", metavar="ID")] = None,
    data: Annotated[
        list[Path] | None, option("Data", "One market's latest bars, with enough history.", metavar="FILE")
    ] = None,
    equity: Annotated[
        float | None, Option(metavar="AMOUNT", help="Your account's worth now: quantities are for that, in whole lots.")
    ] = None,
    store: StoreFile = DEFAULT_STORE,
    display_tz: DisplayTz = None,
    as_json: Json = False,
) -> None:
    """Show what a strategy or a run's winner holds, and its orders for the next open. No order is placed."""
    from backtest import InputError
    from backtest.runs import Store, plain
    from ui.sections.dates import Dates
    from ui.sections.parameters import ParamWords
    from ui.terminal import printing, signal_text
    from ui.terminal.following import follow

    if data and len(data) > 1:  # a list, since a single option would silently keep the last
        raise InputError(f"signal follows one market, and --data was given {len(data)} times. Run it once for each.")
    setup.check(run)
    stored = None if run is None else Store(store).run(run)
    request = _request(stored, DataOptions(data, **vars(flags)), setup)
    followed = follow(stored, setup.strategy, chosen, "Following")
    tester, latest, warnings = _open(stored, request, followed.strategy)
    params = tester.complete(followed.params)
    dated, is_late = Dates.of(tester, display_tz), _is_next_bar_under_way(latest, tester.timeframe, setup.end)
    orders, of_orders = _orders(tester, params, equity, is_late=is_late)
    warnings += [*followed.warnings, *_doubts(tester, latest, followed, params, is_late=is_late), *of_orders]
    summary = _heading(stored, tester, followed.record, params) | orders | ({"equity": equity} if equity else {})
    summary = plain(summary | {"warnings": warnings})
    if as_json:
        printing.print_json(summary)
    else:
        for line, style in signal_text.signal_lines(dated(summary), ParamWords.of(tester), is_late=is_late):
            printing.say(line, style)
    if equity and not all(market.terms.instrument.lot for market in tester.markets):
        tell("The instrument has no lot, so quantities are not rounded. For whole units, give --lot 1.")
    for warning in warnings:
        warn(warning)


def _heading(run: "StoredRun | None", tester: "Backtester", record: dict[str, Any], params: "Params") -> dict[str, Any]:
    from backtest.strategy import code_of
    from features.durations import format_duration

    age = {name: record.get(name) for name in ("trained_to", "refit_due")}
    return {
        "run": run and run.id,
        "strategy": (run.strategy if run else code_of(tester.strategy)).name,
        "params": params,
        "verdict": record.get("verdict"),
        "timeframe": format_duration(tester.timeframe),
        **(age if all(age.values()) else {}),
    }


def _doubts(
    tester: "Backtester", latest: "Reading", followed: "Followed", params: "Params", *, is_late: bool
) -> list[str]:
    from ui.terminal import signal_warnings as doubts

    return [
        *followed.about_timeframe(tester),
        *doubts.about_age(tester, followed.record),
        *(doubts.about_lateness if is_late else doubts.about_last_bar)(tester, latest),
        *doubts.about_references(tester),
        *doubts.about_history(tester, params),
    ]


def _request(run: "StoredRun | None", data: DataOptions, setup: LiveOptions) -> "BacktestRequest":
    from backtest import InputError
    from ui.terminal.replay import on_other_bars

    if run is None:
        if not data.names_markets:
            raise InputError("Give the latest bars with --data FILE, or those of a portfolio with --universe PATH.")
        return setup.request(data)
    stored = run.request.backtest
    if not (data.universe if stored.is_portfolio else data.files):
        kind, wanted = ("a", "--universe PATH") if stored.is_portfolio else ("no", "--data FILE")
        raise InputError(f"Run {run.id} is {kind} portfolio. Give its latest bars with {wanted}.")
    name = next((name for file in data.files if (name := file.stem) in run.markets), None)
    asked = replace(on_other_bars(run, data, setup, name), cash=stored.cash if setup.cash is None else setup.cash)
    return replace(asked, markets=[replace(asked.markets[0], name=name)]) if name else asked


def _open(
    run: "StoredRun | None", request: "BacktestRequest", strategy: "type[Strategy]"
) -> "tuple[Backtester, Reading, list[str]]":
    """With the reading of the market whose bars reach furthest, and warnings."""
    from backtest.data import Universe
    from ui.terminal.replay import read_otherwise

    def read(market: "MarketRequest") -> Universe:
        if request.is_portfolio:
            return market.to_read.read_universe()
        reading = market.to_read.read()
        return Universe({market.name: reading}, reading.description["warnings"])

    def read_reference(name: str, source: "DataSource") -> "pd.DataFrame":
        theirs = run and run.request.backtest.references.get(name, source).options.get("timeframe")
        source = replace(source, options={"timeframe": theirs, **source.options}) if theirs else source
        reading = source.on_calendar(market.terms.calendar).read()
        warnings.extend(reading.description["warnings"])
        return reading.bars

    market = request.markets[0]
    universe, options = read(market), market.source.options
    if run and "timeframe" not in options and (longer := _longer(run, next(iter(universe.markets.values())))):
        universe = read(replace(market, source=replace(market.source, options={**options, "timeframe": longer})))
    warnings = [*filter(None, [read_otherwise(run, market.source) if run else None]), *universe.warnings]
    readings, references = universe.markets.values(), [read_reference(*each) for each in request.references.items()]
    tester = request.with_members(universe.markets).on_bars(strategy, [each.bars for each in readings], references)
    if run and tester.timeframe != run.timeframe:
        raise _other_timeframe(run, tester.timeframe)
    return tester, max(readings, key=lambda each: each.end), warnings


def _longer(run: "StoredRun", reading: "Reading") -> str | None:
    """The run's timeframe, if these bars are shorter and add up to it."""
    from features.durations import format_duration, parse_duration, whole_months

    wanted = run.timeframe
    found = parse_duration(reading.description["timeframe"] or format_duration(wanted))
    if found >= wanted or wanted % found:
        return None
    asked = run.request.backtest.markets[0].source.options.get("timeframe", "")
    longer: str = asked if asked and whole_months(asked)[0] else format_duration(wanted)  # months have no one length
    tell(f"Resampling the {format_duration(found)} bars to the run's {longer}.")
    return longer


def _orders(
    tester: "Backtester", params: "Params", equity: float | None, *, is_late: bool
) -> tuple[dict[str, Any], list[str]]:
    """As the JSON has them, and their warnings. When the next open has passed, no order is left for it."""
    from backtest.runs import basket_orders, basket_orders_for, has_weights, next_order, next_order_for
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
        found = next_order(job, params) if equity is None else next_order_for(job, params, equity)
        return facts(tester.markets.members[0], found), list(about_trading(found, tester, equity))
    basket = basket_orders(job, params) if equity is None else basket_orders_for(job, params, equity)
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
