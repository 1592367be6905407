"""The `new` command."""

import keyword
import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

_IMPORTED = ("Float", "Level", "Rules", "Side", "Strategy", "Window")
_TEMPLATE = '''\
import features as f
from backtest import {imported}


class {name}(Strategy):
    """Buy when a fast average crosses above a slow one, and leave when it crosses back."""

    # What `optimize` searches: (low, high), and the default that `backtest` uses. There are also Int and Choice.
    # A window is a number of bars, or a duration such as "12h".
    fast = Window(5, 60, default=20)
    slow = Window(20, 300, default=100)
    stop_atr = Float(1.0, 8.0, default=3.0)
    reward = Float(1.0, 6.0, default=3.0)

    def rules(self, bars):
        # Parameters are plain numbers here. A series has a value for each bar, and never sees a later one.
        fast, slow = f.ema(bars.close, self.fast), f.ema(bars.close, self.slow)
        buy = Side(
            # Read at a bar's close, and filled at the next open. Combine conditions as in (a > b) & (c > d).
            f.cross_above(fast, slow),
            exit=f.cross_below(fast, slow),
            # A level is a price, a distance or a fraction; a target may be a multiple of the stop's distance.
            stop=Level.distance(self.stop_atr * f.atr(bars, 14)),
            target=Level.risk(self.reward),
            # More to try:
            # risk=0.01,  # lose 1% of equity at the stop, instead of buying with all of it
            # trail=Level.fraction(0.05),  # a stop that follows 5% below the highest price
            # break_even=Level.risk(1),  # there, move the stop to the entry price
            # limit=Level.fraction(0.002), expires=4,  # wait four bars for a price 0.2% better
            # max_hold="5d", cooldown=10,
        )
        return Rules(
            long=buy,  # short=Side(...) mirrors it
            require=self.fast < self.slow,  # a search skips the candidates for which this is false
            plot={{"fast": fast, "slow": slow}},  # drawn over the candles in reports
        )
'''


def new(file: Annotated[Path, Argument(metavar="FILE", help="Such as my_strategy.py. It must not exist.")]) -> None:
    """Start a strategy: write a commented one that runs."""
    from backtest import InputError
    from ui.terminal.printing import say

    if file.suffix != ".py":
        raise InputError(f"A strategy is a Python file, so its name must end in .py, as in my_strategy.py, not {file}.")
    if file.stem in ("backtest", "features", "ui", "cli"):
        raise InputError(
            f"{file.name} would hide evoback's own {file.stem} from scripts beside it. Choose another name."
        )
    try:
        with file.expanduser().open("x", encoding="utf-8") as out:
            out.write(_TEMPLATE.format(name=_class_name(file.stem), imported=", ".join(_IMPORTED)))
    except FileExistsError:
        raise InputError(f"{file} exists already, and was left as it is. Choose another name.") from None
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}. Name a file in a folder that exists.") from error
    strategy = f"--strategy {shlex.quote(str(file.expanduser()))}"
    say(f"Wrote {file}. Edit it, then run it once and search its parameters (add --data FILE for your own bars):")
    say(f"  evoback backtest {strategy}\n  evoback optimize {strategy}")


def _class_name(stem: str) -> str:
    name = "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", stem))
    return name if name.isidentifier() and not keyword.iskeyword(name) and name not in _IMPORTED else "MyStrategy"
