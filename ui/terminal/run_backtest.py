"""The `backtest` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ui.terminal.command import warnings_so_far
from ui.terminal.data_options import DataOptions, load
from ui.terminal.engine_options import Device, EngineOptions, brief_mode
from ui.terminal.options import DEFAULT_STORE, BacktestOptions, DisplayTz, Json, StoreFile, given, option, parse_params
from ui.terminal.report import ReportFile, strategy_file, write_report
from ui.terminal.streams import tell


def backtest(
    data: DataOptions,
    setup: BacktestOptions,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a parameter. Repeatable.")] = None,
    params: Annotated[Path | None, Option(metavar="FILE", help="Parameters from JSON; --param beats it.")] = None,
    trades: Annotated[Path | None, Option(metavar="FILE", help="Write every trade to this CSV file.")] = None,
    report: ReportFile = None,
    run: Annotated[
        str | None, option("Store", "Replay this stored run's winner: its ID, or last.", metavar="ID")
    ] = None,
    store: StoreFile = DEFAULT_STORE,
    device: Device = None,
    display_tz: DisplayTz = None,
    as_json: Json = False,
) -> None:
    """Run a strategy once, and show its metrics and trades."""
    from backtest import InputError, load_strategy
    from backtest.runs import BacktestRequest, Store, backtest_summary, trades_csv
    from ui.sections.dates import Dates
    from ui.sections.metrics import refusals
    from ui.sections.parameters import ParamWords
    from ui.terminal import files, printing
    from ui.terminal.replay import compare_with_stored, replay, warn_about_winner
    from ui.terminal.summaries import TRADES_SHOWN, costs_lines, print_backtest

    stored = None if run is None else Store(store).run(run)
    strategy = stored.strategy.reference if stored and setup.strategy is None else setup.strategy_name
    asked = stored.request.backtest if stored and not data.names_markets else setup.request(data)
    for output in filter(None, (trades, report)):
        files.check_output(output, [*data.inputs, *asked.files, params, strategy_file(strategy), store.expanduser()])
    if trades and report and trades.resolve() == report.resolve():
        raise InputError(f"--trades and --report both name {report}. Give each a file of its own.")
    with EngineOptions(workers=1, device=device).start() as engine:
        tester, winner = replay(stored, data, setup) if stored else (asked.open(load_strategy(strategy), load), {})
        dated = Dates.of(tester, display_tz)
        from_file, beside = files.read_params(params) if params else ({}, {})
        warn_about_winner(beside, tester)
        result = tester.run(winner | from_file | parse_params(tester.strategy, param), engine)
        summary, mode = backtest_summary(result, engine.device, None if as_json else TRADES_SHOWN), brief_mode(engine)
        if report:
            from ui.sections.reports import backtest_report

            write_report(report, backtest_report(tester, result, display_tz, warnings_so_far()))
    if stored and not (given(data) or given(setup) or param or params):
        compare_with_stored(stored, result.metrics)
    if trades:
        files.write_file(trades, lambda draft: draft.write_bytes(trades_csv(result)))
        tell(f"Wrote {len(result.trades):,} trades to {trades}.")
    if as_json:
        tell(f"{costs_lines(tester)}\nDevice: {mode}\n{refusals(result)}")
        printing.print_json(summary)
    else:
        printing.say(f"{strategy} on {BacktestRequest.of(tester).label}", "bold")
        printing.say(costs_lines(tester))
        print_backtest(dated(summary), ParamWords.of(tester))
        printing.say(f"\n{refusals(result)}\nDevice: {mode}")
