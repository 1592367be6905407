"""The `backtest` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from ui.terminal.command import tell
from ui.terminal.data_options import DataOptions
from ui.terminal.engine_options import Device, EngineOptions
from ui.terminal.options import DEFAULT_STORE, BacktestOptions, Json, StoreFile, as_flags, given, option, parse_params
from ui.terminal.report import ReportFile, strategy_file, write_report


def backtest(
    source: DataOptions,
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
    from backtest.runs.store.reading import Store
    from backtest.runs.summary import backtest_summary
    from ui.terminal import files, printing
    from ui.terminal.replay import compare_with_stored, replay

    stored = None if run is None else Store(store).run(run)
    strategy = stored.strategy.reference if stored and setup.strategy is None else setup.strategy_name
    label = stored.data["label"] if stored and source.data is None else source.label
    for output in filter(None, (trades, report)):
        files.check_output(output, [source.data, params, strategy_file(strategy), store.expanduser()])
    if trades and report and trades.resolve() == report.resolve():
        raise InputError(f"--trades and --report both name {report}. Give each a file of its own.")
    # What a strategy prints must not land among the results.
    with redirect_stdout(sys.stderr), EngineOptions(workers=1, device=device).start() as engine:
        test, winner = replay(stored, source, setup) if stored else (setup.build(source), {})
        result = test._run_on(
            engine, winner | (files.read_params(params) if params else {}) | parse_params(test, param)
        )
        summary, mode = backtest_summary(result, engine.device), str(engine)
        if report:
            from ui.report.contents import backtest_account
            from ui.report.results import with_plots

            origin = stored.data["options"] if stored and source.data is None else as_flags(source)
            write_report(report, backtest_account(test, with_plots(test, result), label, origin))
    if stored and not (given(source) or given(setup) or param or params):
        compare_with_stored(stored, result)
    if trades:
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
