"""The `backtest` command."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from ui.terminal.command import tell
from ui.terminal.data_options import DataOptions
from ui.terminal.engine_options import Device, EngineOptions
from ui.terminal.options import BacktestOptions, Json, parse_params


def backtest(
    source: DataOptions,
    setup: BacktestOptions,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a parameter. Repeatable.")] = None,
    params: Annotated[Path | None, Option(metavar="FILE", help="Parameters from JSON; --param beats it.")] = None,
    trades: Annotated[Path | None, Option(metavar="FILE", help="Write every trade to this CSV file.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Run a strategy once, and show its metrics and trades."""
    from backtest.runs.summary import backtest_summary
    from ui.terminal import files, printing

    if trades:
        files.check_output(trades, [source.data, params, Path(setup.strategy.partition(".py:")[0]).with_suffix(".py")])
    # What a strategy prints must not land among the results.
    with redirect_stdout(sys.stderr), EngineOptions(workers=1, device=device).start() as engine:
        test = setup.build(source)
        result = test._run_on(engine, (files.read_params(params) if params else {}) | parse_params(test, param))
        summary, mode = backtest_summary(result, engine.device), str(engine)
    if trades:
        files.write_file(trades, lambda draft: result.trades.to_csv(draft, index=False))
        tell(f"Wrote {len(result.trades):,} trades to {trades}.")

    refused = f"Entries refused by their levels (missing, or not either side of the open): {result.refused_entries:,}"
    if as_json:
        tell(f"Device: {mode}\n{refused}")
        printing.print_json(summary)
    else:
        printing.say(f"{setup.strategy} on {source.label}", "bold")
        printing.print_backtest(summary)
        printing.say(f"\n{refused}\nDevice: {mode}")
