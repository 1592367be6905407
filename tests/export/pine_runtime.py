"""Runs Pine scripts in PyneCore. It has an environment of its own, and imports nothing of evoback.

It reads a JSON object a line on stdin, and answers each with a line: the closed trades and the plots, or an error.
"""

import datetime
import json
import os
import sys
import traceback
from pathlib import Path

os.environ["PYNE_SAVE_SCRIPT_TOML"] = "0"

from pine2pyne import transpile
from pynecore.core.ohlcv import OHLCVWriter
from pynecore.core.script_runner import ScriptRunner
from pynecore.core.syminfo import SymInfo, SymInfoInterval, SymInfoSession
from pynecore.types.ohlcv import OHLCV

TRADE = ("size", "entry_id", "entry_bar_index", "entry_price", "exit_bar_index", "exit_price", "profit")


def symbol(ticker, period, tick, point_value=1.0, lot=1e-8):
    """It trades around the clock in UTC."""
    midnight, last = datetime.time(0), datetime.time(23, 59, 59)
    return SymInfo(
        prefix="TEST",
        description=ticker,
        ticker=ticker,
        currency="USD",
        period=period,
        type="crypto",
        mintick=tick,
        pricescale=round(1 / tick),
        pointvalue=point_value,
        mincontract=lot,
        timezone="UTC",
        opening_hours=[SymInfoInterval(day, midnight, last) for day in range(7)],
        session_starts=[SymInfoSession(day, midnight) for day in range(7)],
        session_ends=[SymInfoSession(day, last) for day in range(7)],
    )


def run(folder, script, bars, period, others, inputs, **terms):
    file, feeds = Path(folder, "script.py"), {}
    file.write_text(transpile(script), encoding="utf-8")
    for number, (key, other) in enumerate(others.items()):
        feeds[key] = path = Path(folder, f"other{number}.ohlcv")
        symbol(other["ticker"], other["period"], **terms).save_toml(path.with_suffix(".toml"))
        with OHLCVWriter(path, other["period"]) as writer:
            for row in other["bars"]:
                writer.write(OHLCV(*row))
    candles, chart = [OHLCV(*row) for row in bars], symbol("CHART", period, **terms)
    options = {"inputs": inputs, "security_data": feeds, "lossless_prices": True, "lossless_volume": True}
    trades, plots = [], []
    for _, plotted, closed in ScriptRunner(file, candles, chart, **options).run_iter():
        trades += [{name: getattr(trade, name) for name in TRADE} for trade in closed]
        plots.append(plotted)
    return {"trades": trades, "plots": plots}


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        try:
            answer = run(**json.loads(line))
        except Exception:  # noqa: BLE001 - the test shows it
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer, default=lambda missing: None), file=answers, flush=True)
