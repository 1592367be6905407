"""What `compatibility` runs in each tree. It may use the public interface alone."""

import hashlib
import json
import pickle
import random
import sys
import time
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import backtest
import cli
import features as f
from backtest import Backtest, Costs, Engine, Float, Int, Level, Rules, Side, Strategy
from backtest.optimizer import Population
from backtest.optimizer_multicore import evolution_step_multicore

Candidates = list[dict[str, Any]]

_bars = cache(backtest.load_bars)
_RANDOM_BARS = 3_000
_COSTS: dict[str, list[Any]] = {
    "fee_bps": [0, 5, 40],
    "slippage_bps": [0, 5, 70],
    "funding": [0, 0, 3e-4, -2e-4, "rate"],
    "funding_period": ["8h", "1d"],
    "borrow_rate": [0, 0, 0.3],
}


def root() -> Path:
    return Path(backtest.__file__).resolve().parents[1]


def named_strategy(file: str, name: str, candidates: Candidates) -> dict[str, object]:
    return _outcomes(Backtest(name, _bars(file)), [{}, *candidates])


def random_strategy(file: str, seed: int) -> dict[str, object]:
    draw = random.Random(seed)
    first = draw.randrange(max(len(_bars(file)) - _RANDOM_BARS, 1))
    bars = _off_ticks(_bars(file).iloc[first : first + _RANDOM_BARS], seed)
    bars = bars.assign(rate=np.resize([1e-4, np.nan, -3e-4, np.nan, 5e-4], len(bars)))
    costs = Costs(**{name: draw.choice(options) for name, options in _COSTS.items()})

    class Drawn(Strategy):
        window = Int(2, 40)
        room = Float(0.2, 4.0)

        def rules(self, bars: f.Bars) -> Rules:
            signs = [{"long": 1}, {"short": -1}, {"long": 1, "short": -1}][seed % 3]
            sides: Any = {
                name: _side(f"{seed} {name}", bars, sign, self.window, self.room) for name, sign in signs.items()
            }
            return Rules(**sides, require=self.window != 13)

    test = Backtest(Drawn, bars, costs=costs, cash=draw.choice([1, 10_000]), start=bars.index[draw.choice([0, 63, 99])])
    return _outcomes(test, [{"window": draw.randint(2, 40), "room": draw.uniform(0.2, 4.0)} for _ in range(6)])


def _off_ticks(bars: pd.DataFrame, seed: int) -> pd.DataFrame:
    """So that no level is touched exactly: the first release left that to rounding."""
    prices = bars[["open", "high", "low", "close"]]
    prices = prices * np.random.default_rng(seed).uniform(1 - 1e-5, 1 + 1e-5, prices.shape)
    return bars.assign(**prices.assign(high=prices.max(axis=1) * 1.00001, low=prices.min(axis=1) / 1.00001))


def _side(seed: str, bars: f.Bars, sign: int, window: int, room: float) -> Side:
    """The seed decides which options it has, whatever the numbers."""
    pick = random.Random(seed).choice
    move, gap = sign * (bars.close - f.ema(bars.close, window)), room * f.atr(bars, window)

    def level(direction: int, *kinds: str | None) -> Level | None:
        distance = pick([gap, gap, 4 * gap, bars.high - bars.low, gap + move])  # some are refused
        values = {"price": bars.close + direction * distance, "fraction": distance / bars.close, "risk": room}
        kind = pick([None, *kinds])
        return getattr(Level, kind)(values.get(kind, distance)) if kind else None

    kinds = "price", "distance", "fraction"
    stop, trail = level(-sign, *kinds), level(-sign, None, "distance", "fraction")
    goals = *kinds, "risk" if stop else None
    order = pick([None, "limit", "trigger"])
    waits_at = level(-sign if order == "limit" else sign, *kinds)
    waiting: Any = {order: waits_at, "expires": pick([None, 2, window])} if order and waits_at else {}
    return Side(
        pick([move > 0, move < -gap, f.cross_above(move, 0), bars.volume > 2 * f.sma(bars.volume, window)]),
        exit=pick([None, move < 0, f.rsi(bars.close, window) > 65]),
        stop=stop,
        target=level(sign, *goals),
        trail=trail,
        break_even=level(sign, None, None, None, *goals),
        max_hold=pick([None, None, 1, window, "1d"]),
        cooldown=pick([None, None, 0, 1, window]),
        size=pick([1.0, 0.5, 0.1]),
        leverage=pick([None, None, 3, 100]),
        risk=pick([None, 0.01, 0.2]) if stop or trail else None,
        **waiting,
    )


def _outcomes(test: Backtest, candidates: Candidates) -> dict[str, object]:
    table = test.run_many(candidates)
    outcomes: dict[str, object] = {"run_many": digest(table)}
    for number in np.flatnonzero(table["trades"].notna()):  # the others fail `require`
        result = test.run(candidates[number])
        outcomes[f"trades {number}"] = digest(result.trades)
        outcomes[f"equity {number}"] = digest(result.equity.to_frame())
        outcomes[f"metrics {number}"] = repr(result.metrics)
        outcomes[f"refused entries {number}"] = result.refused_entries
    return outcomes


def search(file: str, name: str, kind: str, options: dict[str, Any], markets: int) -> dict[str, object]:
    """With `markets`, that many are given by name; every second one is closed at weekends."""
    bars = _bars(file).iloc[: 4 * _RANDOM_BARS]
    frames = [bars, bars[pd.DatetimeIndex(bars.index).day_of_week < 5] * 2][:markets]
    tests = {f"market {at}": Backtest(name, each) for at, each in enumerate(frames)} or Backtest(name, bars)
    run = getattr(backtest, kind)(tests, **options, engine=Engine(workers=1, device="cpu"))
    found = {key: repr(getattr(run, key, None)) for key in ("verdict", "evidence", "history", "stopped")}
    found |= {
        key: digest(each) for key in ("trials", "front", "folds") if (each := getattr(run, key, None)) is not None
    }
    results = {
        f"{name} {part}": getattr(each, part) for name, each in run.markets.items() for part in ("best", "holdout")
    }
    results |= {part: getattr(run, part, None) for part in ("best", "holdout")}
    return found | {
        key: repr((each.params, each.metrics, digest(each.trades))) for key, each in results.items() if each
    }


def stepped(file: str, name: str, seed: int) -> dict[str, object]:
    population = Population(21, {}, strategy=name, seed=seed)
    found: dict[str, object] = {"drawn": repr(population.individuals)}
    for _ in range(6):
        evolution_step_multicore(population, _bars(file).iloc[:_RANDOM_BARS], n_workers=1, min_trades=5, verbose=False)
    return found | {"individuals": repr(population.individuals), "history": repr(population.history)}


def loaded(file: str) -> dict[str, object]:
    try:
        return {"bars": digest(backtest.load_bars(file))}
    except backtest.InputError:
        return {"bars": "refused"}


def command(*words: str) -> dict[str, object]:
    """What it prints with --json."""
    result = CliRunner().invoke(cli.app, [*words, "--json"], catch_exceptions=False)
    return dict(json.loads(result.stdout)) if result.exit_code == 0 else sys.exit(result.stderr)


def digest(frame: pd.DataFrame) -> str:
    """Of its labels, types and every bit of its values, without the columns that trades have gained."""
    frame = frame.drop(columns=["mae", "mfe", "r"], errors="ignore")
    rows = pd.util.hash_pandas_object(frame).to_numpy()
    return hashlib.sha256(repr(frame.dtypes.to_dict()).encode() + rows.tobytes()).hexdigest()


def time_run_many(file: str, name: str, candidates: Candidates) -> float:
    test = Backtest(name, _bars(file))
    start = time.process_time()
    test.run_many(candidates)
    return time.process_time() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # those about the data, which is short or has gaps on purpose
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, args = pickle.load(sys.stdin.buffer)
        pickle.dump(globals()[function](*args), sys.stdout.buffer)
        sys.stdout.buffer.flush()
