"""A working folder such as a user has, with some awkward things in it."""

import json
import re

from plotly.graph_objects import Figure

from backtest.data import demo_bars

MARKUP = "<img src=/pwned onerror=alert(1)> **bold** [link](/x) :red[c] </script> %{y}"
ODD_FILE = "**b** <img src=x> :smile:.csv"

_HEAD = "import features as f\nfrom backtest import *\n"
_ODD = f'''{_HEAD}
class Odd(Strategy):
    """{MARKUP}"""
    _fast_ = Window(5, 50, default=10)
    mode = Choice([{MARKUP!r}, None, 2])
    def rules(self, bars):
        print("a strategy may print")
        mean = f.sma(bars.close, self._fast_)
        buy = Side(f.cross_above(bars.close, mean), stop=Level.fraction(0.01), target=Level.risk(2))
        return Rules(long=buy, plot={{{MARKUP!r}: mean, "rsi": f.rsi(bars.close, 14) / 100}})
'''
_FAILING = f"""{_HEAD}
class Failing(Strategy):
    size = Int(1, 900)
    def rules(self, bars):
        raise ValueError({MARKUP!r})
"""
_STUCK = f"""{_HEAD}
import os, pathlib, time
class Stuck(Strategy):
    size = Int(1, 900)
    def rules(self, bars):
        pathlib.Path(f"{{os.getpid()}}.pid").touch()
        while pathlib.Path("stuck").exists():
            time.sleep(0.05)
        return Rules(long=Side(bars.volume > self.size, max_hold=3))
"""
_PICKY = f"""{_HEAD}
from helper import dip
class Picky(Strategy):
    window = Int(3, 12)
    depth = Float(25, 45)
    def rules(self, bars):
        plot = {{"rsi": f.rsi(bars.close, 14), "volume": bars.volume * 1000, "up": bars.close > bars.open}}
        return Rules(long=Side(dip(bars, self.window, self.depth), max_hold=8), require=self.depth < 45, plot=plot)
"""
_PLAIN = f"""{_HEAD}
class Plain(Strategy):
    window = Window(10, 30)
    depth = Float(25, 35)
    def rules(self, bars):
        return Rules(long=Side(f.rsi(bars.close, self.window) < self.depth, max_hold=40))
"""  # each parameter is three boxes and a panel of a chart, which the browser draws again and again
_HELPER = f"{_HEAD}def dip(bars, window, depth):\n    return f.rsi(bars.close, window) < depth\n"


def write(folder):
    bars = demo_bars().iloc[:9_000]
    bars.to_csv(folder / "bars.csv")
    bars.drop(bars.index[500:900]).to_csv(folder / ODD_FILE)
    (folder / "notes.csv").write_text("name,colour\nrose,red\n")
    (strategies := folder / "strategies").mkdir()
    texts = {"odd": _ODD, "failing": _FAILING, "stuck": _STUCK, "picky": _PICKY, "plain": _PLAIN, "helper": _HELPER}
    for name, text in (texts | {"broken": "class Broken(:\n"}).items():
        (strategies / f"{name}.py").write_text(text)
    for place in (folder, strategies):
        for name in ("backtest", "features", "cli", "ui"):
            (place / f"{name}.py").write_text("raise SystemExit('the wrong module was imported')\n")


def figures(file):
    """Those of a report."""
    found = [json.loads(each) for each in re.findall(r'type="application/json">(.*?)</script>', file.read_text())]
    for each in found:
        Figure(each["data"], each["layout"])  # it refuses what Plotly does not know, which the charts do not check
    return found
