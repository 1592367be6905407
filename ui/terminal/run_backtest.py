"""The `backtest` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from ui.terminal.command import tell
from ui.terminal.engine_options import Device, EngineOptions
from ui.terminal.market_options import MarketOptions
from ui.terminal.options import DEFAULT_STORE, BacktestOptions, Json, StoreFile, as_flags, given, option, parse_params
from ui.terminal.report import ReportFile, strategy_file, write_report

NO_REPORT_OF_SEVERAL = (
    "A backtest's report shows one market. Give one --data, or leave out --report: --json has the results of each. "
    "For a stored run on several markets, use `report ID`."
)


def backtest(
    source: MarketOptions,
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
    as_json: Json = False,
) -> None:
    """Run a strategy once, and show its metrics and trades."""
    from backtest import InputError
    from backtest.runs.exporting import safe_csv
    from backtest.runs.store.reading import Store
    from backtest.runs.summary import backtest_summary
    from ui.terminal import files, printing
    from ui.terminal.replay import compare_with_stored, replay, warn_about_winner

    stored = None if run is None else Store(store).run(run)
    strategy = stored.strategy.reference if stored and setup.strategy is None else setup.strategy_name
    label = stored.data["label"] if stored and not source.files else source.label
    for output in filter(None, (trades, report)):
        files.check_output(output, [*source.files, params, strategy_file(strategy), store.expanduser()])
    if trades and report and trades.resolve() == report.resolve():
        raise InputError(f"--trades and --report both name {report}. Give each a file of its own.")
    if report and (source.names or (stored and stored.markets and not source.files)):
        raise InputError(NO_REPORT_OF_SEVERAL)
    # What a strategy prints must not land among the results.
    with redirect_stdout(sys.stderr), EngineOptions(workers=1, device=device).start() as engine:
        markets, winner = replay(stored, source, setup) if stored else (setup.build(source), {})
        from_file, beside = files.read_params(params) if params else ({}, {})
        warn_about_winner(beside, markets)
        result = markets.run(winner | from_file | parse_params(markets.lead, param), engine)
        summary, mode = backtest_summary(result, engine.device), str(engine)
        if report:
            from ui.report.contents import backtest_account
            from ui.report.results import with_plots

            origin = stored.data["options"] if stored and not source.files else as_flags(source.common)
            write_report(report, backtest_account(markets.lead, with_plots(markets.lead, result), label, origin))
    if stored and not (source.files or given(setup) or param or params):
        compare_with_stored(stored, result)
    if trades:
        if markets.names:  # they are users' text
            files.write_file(trades, lambda draft: draft.write_bytes(safe_csv(result.trades)))
        else:
            files.write_file(trades, lambda draft: result.trades.to_csv(draft, index=False))
        tell(f"Wrote {len(result.trades):,} trades to {trades}.")

    refused = f"Entries refused by their levels (missing, or not either side of the open): {result.refused_entries:,}"
    if as_json:
        tell(f"Device: {mode}\n{refused}")
        printing.print_json(summary)
    else:
        printing.say(f"{strategy} on {label}", "bold")
        printing.print_backtest(summary)
        printing.say(f"\n{refused}\nDevice: {mode}")
