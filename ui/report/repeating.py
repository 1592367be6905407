"""What is needed to get a result again: the command, the bars, the versions and the strategy's source."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from backtest import Backtest
from backtest.runs.sources import Source, source_of
from backtest.runs.store.reading import StoredRun
from backtest.runs.store.recording import versions
from backtest.strategy.base import Params
from features.durations import format_duration
from ui.report.markup import Html, Section, aside, code, command_line, facts, notice

_LIMITS = ("combine", "population", "generations", "min_trades", "max_drawdown", "patience", "time_limit", "seed")
_SPLITS = ("holdout", "train", "test", "anchored")
_COSTS = ("fee_bps", "slippage_bps", "cash")
_HOLDING = ("funding", "funding_period", "borrow_rate")


def run_command(run: StoredRun) -> str:
    """Gives the run's population and verdict again, even if it was stopped early or stepped further."""
    settings = dict(run.settings)
    if run.kind == "optimize" and (done := len(run.history())):
        settings |= {"generations": done, "patience": None, "time_limit": None}
    words = [*_start(run.kind, run.strategy, run.data["options"], run.data["span"])]
    if run.markets:
        words += [word for file in run.files for word in ("--data", str(file))]
    words += ["--objective", ",".join(settings["objective"]), *_costs(settings), *_flags(settings, _LIMITS + _SPLITS)]
    words += _assignments("--param", settings["pins"])
    words += _assignments("--range", {name: f"{low}:{high}" for name, (low, high) in settings["ranges"].items()})
    return shlex.join(words)


def run_repetition(run: StoredRun) -> Section:
    obstacles = {
        "Its objective was a Python function, which the command line cannot name.": run._header["function_objective"],
        "Its strategy was defined in Python. Save it in a file, and name that.": run.strategy.origin == "python",
        "Its bars were a DataFrame. Save them, and add --data FILE.": run.data["label"] == "a DataFrame",
        "Its markets were DataFrames. Save them, and add --data FILE for each.": run.markets and not run.files,
        "Its markets have costs of their own, which the command line cannot give.": any(
            run.settings[name] is None for name in _COSTS + _HOLDING
        ),
        "Its folds had a time limit, so another machine may end them at other generations.": (
            run.kind != "optimize" and run.settings["time_limit"]
        ),
    }
    about = [
        ("Run", f"{run.id}, started {run.created}"),
        ("Seed", run.settings["seed"]),
        ("Bars", f"{run.data['label']}, {format_duration(run.data['timeframe'])}"),
        ("Their digest", run.data["digest"]),
    ]
    warnings = [notice("warning", text) for text, applies in obstacles.items() if applies]
    return _section([command_line(run_command(run)), *warnings], about, run.versions, run.strategy)


def backtest_repetition(test: Backtest, params: Params, label: str, options: Mapping[str, str]) -> Section:
    job, source = test._job, source_of(test._job.strategy)
    span = {"from": test._times[job.first].isoformat(), "to": test._times[-1].isoformat()}
    words = [*_start("backtest", source, options, span), *_costs(asdict(job.costs) | {"cash": job.cash})]
    about = [("Bars", f"{label}, {format_duration(job.timeframe)}"), ("Their digest", test._bars_digest())]
    return _section([command_line(shlex.join([*words, *_assignments("--param", params)]))], about, versions(), source)


def _section(first: list[Html], about: list[tuple[str, Any]], used: Mapping[str, str], source: Source) -> Section:
    parts = [*first, facts([*about, ("Versions", ", ".join(f"{name} {number}" for name, number in used.items()))])]
    for name, text in source.files.items():
        parts += [aside(name), code(text)]
    return Section("To repeat this", "The result depends on neither the device nor the number of workers.", parts)


def _start(command: str, source: Source, options: Mapping[str, str], span: Mapping[str, str]) -> list[str]:
    ends = {f"--{end}": time for end, time in span.items()}
    return ["evoback", command, "--strategy", source.reference, *_pairs(options), *_pairs(ends)]


def _pairs(options: Mapping[str, str]) -> Iterator[str]:
    """A switch's text is empty."""
    for flag, value in options.items():
        yield from [flag, value] if value else [flag]


def _costs(settings: Mapping[str, Any]) -> Iterator[str]:
    """The costs of holding only where there are any."""
    return _flags(settings, _COSTS + _HOLDING * bool(settings["funding"] or settings["borrow_rate"]))


def _flags(settings: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[str]:
    for name in names:
        flag, value = f"--{name.replace('_', '-')}", settings.get(name)
        if value is not None and value is not False:
            yield from [flag] if value is True else [flag, str(value)]


def _assignments(flag: str, values: Mapping[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (flag, f"{name}={value}")]
