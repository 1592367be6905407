"""Portfolios against vectorbt and pybroker, which must give our answers, and how they grow with their markets.

python -m benchmarks.portfolios [--funds FOLDER] [--stocks FOLDER --index FILE]
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from backtest import Engine, Portfolio, load_bars, load_universe
from benchmarks.figures import judge, positive, seconds, timed

_ROOT = Path(__file__).parents[1]
_DIPS, _ROTATION = (_ROOT / "docs/examples/portfolios" / name for name in ("dips.py", "rotation.py"))
_CASH, _COST, _PLACES = 100_000, 0.0005, 5
_DAYS = 20 * 252
_PARTS = ("rotation", "dips", "growth", "memory")

Markets = Mapping[str, pd.DataFrame]
Candidates = Sequence[Mapping[str, Any]]


def synthetic(count: int) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Twenty years of stocks that move with their index. Every tenth is listed late."""
    rng, days = np.random.default_rng(1), pd.date_range("2005-01-03", periods=_DAYS, freq="B", tz="UTC", unit="ns")
    common = rng.normal(0.0004, 0.01, _DAYS)

    def bars(changes: Any) -> pd.DataFrame:
        close = 100 * np.exp(changes.cumsum())
        open_ = close * np.exp(-0.7 * changes)
        high, low = np.maximum(open_, close) * 1.004, np.minimum(open_, close) / 1.004
        return pd.DataFrame({"open": open_, "high": high, "low": low, "close": close, "volume": 1e6}, days)

    markets = {f"S{at:03}": bars(common + rng.normal(0, 0.015, _DAYS))[1_000 * (at % 10 == 9) :] for at in range(count)}
    return markets, bars(common)


def draw(strategy: Path, count: int, seed: int) -> Candidates:
    rng = np.random.default_rng(seed)
    if strategy == _ROTATION:
        return [{"lookback": int(rng.integers(20, 253)), "top": int(rng.integers(1, 6))} for _ in range(count)]
    return [
        {"oversold": rng.uniform(2, 30), "recovered": rng.uniform(50, 90), "trend": int(rng.integers(50, 251))}
        for _ in range(count)
    ]


def portfolio(strategy: Path, markets: Markets, index: pd.DataFrame | None = None) -> Portfolio:
    if index is None or strategy == _ROTATION:
        return Portfolio(strategy, markets, cash=_CASH)
    return Portfolio(strategy, markets, cash=_CASH, max_positions=_PLACES, references={"INDEX": index})


def run_many(test: Portfolio, candidates: Candidates) -> pd.DataFrame:
    with Engine(workers=1, device="cpu") as engine:  # a new one, so that its cache of series is empty
        return test.run_many(candidates, engine=engine)


def our_time(test: Portfolio, strategy: Path, count: int, rounds: int) -> float:
    """Seconds for a candidate, in the best round."""
    run_many(test, draw(strategy, 2, 0))
    return min(seconds(partial(run_many, test, draw(strategy, count, seed))) for seed in range(rounds)) / count


def rotation(markets: Markets, count: int, rounds: int) -> bool:
    from benchmarks.peers.baskets import Rotation

    print(f"\nThe rotation on {_size(markets)}, against vectorbt {metadata.version('vectorbt')}", flush=True)
    test, peer, times, furthest = portfolio(_ROTATION, markets), Rotation(markets, _CASH, _COST), [], 0.0
    peer.run(draw(_ROTATION, 2, 0))
    for seed in range(rounds):
        taken, rows = timed(partial(peer.run, candidates := draw(_ROTATION, count, seed)))
        ours = run_many(test, candidates)[["final_equity", "max_drawdown"]].to_numpy()
        times.append(taken / count)
        furthest = float(np.max([furthest, *np.abs(rows[:, [0, 2]] / ours - 1).ravel()]))
    differences = f"Final equity and drawdown of {count * rounds} candidates differ by {furthest:.0e} at most"
    same = judge(differences, "1e-9", furthest <= 1e-9)
    return _speed(our_time(test, _ROTATION, count, rounds), min(times), "vectorbt", 5) and same


def dips(markets: Markets, index: pd.DataFrame, count: int, rounds: int) -> bool:
    """pybroker takes seconds, so it gets one candidate a round."""
    from benchmarks.peers.baskets import Dips

    print(f"\nThe dips on {_size(markets)}, against pybroker {metadata.version('lib-pybroker')}", flush=True)
    test, peer = portfolio(_DIPS, markets, index), Dips(markets, index, _CASH, _PLACES)
    times, total, differing = [], 0, 0
    for params in draw(_DIPS, rounds, 0):
        taken, theirs = timed(partial(peer.trades, params))
        trades = test.run(params).trades.query("reason == 'signal'")
        ours = set(zip(trades["market"], trades["entry_time"], trades["exit_time"], strict=True))
        times.append(taken)
        total, differing = total + len(ours), differing + len(ours ^ theirs)
    same = judge(f"{differing:,} of {total:,} trades differ in market, entry or exit", "0", total > 0 == differing)
    return _speed(our_time(test, _DIPS, count, rounds), min(times), "pybroker", 50) and same


def growth(count: int, rounds: int) -> bool:
    print(f"\n50 and 500 markets of {_DAYS:,} bars", flush=True)
    met, baskets = [], [synthetic(50), synthetic(500)]
    for strategy in (_ROTATION, _DIPS):
        few, many = (our_time(portfolio(strategy, *each), strategy, count, rounds) for each in baskets)
        figure = f"{strategy.stem}: {few * 1e3:.2f} and {many * 1e3:.2f} ms a candidate, {many / few:.1f} times as long"
        met.append(judge(figure, "at most 13", many <= 13 * few))
    return all(met)


def memory() -> bool:
    """Of the command and its two workers together, from reading the files to the verdict."""
    print(f"\n`optimize --universe` on 500 files of {_DAYS:,} bars", flush=True)
    (markets, index), met = synthetic(500), []
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name, "stocks")).mkdir()
        for symbol, bars in markets.items():
            bars.to_parquet(folder / f"{symbol}.parquet")
        index.to_parquet(Path(name, "index.parquet"))
        line = "optimize --universe stocks --population 50 --generations 3 --seed 1 --workers 2 --device cpu --json"
        for strategy, more in ((_ROTATION, ""), (_DIPS, "--max-positions 20 --reference INDEX=index.parquet")):
            command = [sys.executable, str(_ROOT / "cli.py"), *f"{line} {more}".split(), "--strategy", str(strategy)]
            taken, peak = timed(partial(_peak_bytes, command, name))
            met.append(judge(f"{strategy.stem}: {peak / 2**30:.2f} GiB, in {taken:.0f} s", "under 2", peak < 2**31))
    return all(met)


def _peak_bytes(command: list[str], folder: str) -> int:
    """Sampled. Where the system can tell, pages that processes share count once."""
    with tempfile.TemporaryFile("w+") as told:
        process, peak = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=told), 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):  # it ended meanwhile
                sizes = [each.memory_full_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(getattr(each, "pss", each.rss) for each in sizes))
            time.sleep(0.1)
        if process.returncode:
            told.seek(0)
            raise RuntimeError(f"The search failed:\n{told.read()}")
    return peak


def _speed(ours: float, theirs: float, peer: str, target: int) -> bool:
    figure = f"{ours * 1e3:,.2f} ms a candidate against {theirs * 1e3:,.2f}: {theirs / ours:,.1f} times {peer}'s speed"
    return judge(figure, str(target), theirs >= target * ours)


def _size(markets: Markets) -> str:
    return f"{len(markets)} markets of up to {max(map(len, markets.values())):,} bars"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--funds", help="a universe of daily bars for the rotation; by default ten synthetic ones")
    parser.add_argument("--stocks", help="one for the dips, in which no market ends early; by default fifty")
    parser.add_argument("--index", help="the dips' reference")
    parser.add_argument("--candidates", type=positive, default=96)
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=_PARTS)
    given = parser.parse_args()
    if bool(given.stocks) != bool(given.index):
        parser.error("--stocks and --index go together")
    warnings.filterwarnings("ignore", ".*only survivors")
    funds = load_universe(given.funds) if given.funds else synthetic(10)[0]
    stocks = (load_universe(given.stocks), load_bars(given.index)) if given.stocks else synthetic(50)
    print(f"One core, the best of {given.rounds} rounds of {given.candidates} new candidates, with empty caches.")
    parts: dict[str, Callable[[], bool]] = {
        "rotation": partial(rotation, funds, given.candidates, given.rounds),
        "dips": partial(dips, *stocks, given.candidates, given.rounds),
        "growth": partial(growth, given.candidates, given.rounds),
        "memory": memory,
    }
    met = [parts[name]() for name in given.parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
