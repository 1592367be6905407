"""A stored run's trials, winner and source, as the bytes of files that other programs read."""

import json
import re

import pandas as pd

from backtest.errors import InputError
from backtest.runs.summary import Summary, plain, with_iso_times
from backtest.simulation.result import Result
from backtest.store.reading import StoredRun
from backtest.strategy.code import as_bytes
from backtest.validation.splits import Method, WalkForward
from features.durations import format_duration

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_SUSPECT = re.compile(rf"[;\t\r\n]|^(?:{_FORMULA.pattern})")  # quick, since nearly all text is harmless


def export(run: StoredRun, suffix: str) -> bytes:
    """The trials for ".csv" or ".parquet", the winner for ".json", and the strategy's own file for ".py"."""
    if suffix == ".csv":
        return safe_csv(run.trials())
    if suffix == ".parquet":
        trials = run.trials()
        return trials.astype({name: "str" for name, each in trials.items() if _is_mixed(each)}).to_parquet()
    if suffix == ".json":
        return (json.dumps(plain(winner_record(run)), indent=2, allow_nan=False) + "\n").encode()
    if suffix != ".py":
        raise InputError(
            "The file's name must say what to export. End it with .csv or .parquet for the "
            "trials, .json for the winner, or .py for the strategy. For a Pine script, use `export --run ID`."
        )
    if not run.strategy.text:
        raise InputError(f"Run {run.id} has no source: Python kept none for the class {run.strategy.name}.")
    return as_bytes(run.strategy.text)


def winner_record(run: StoredRun) -> Summary:
    """The winner, and what someone who trades it elsewhere must know."""
    winner, summary = run.winner(), run.summary()
    if summary is None:
        raise InputError(f"Run {run.id} has just been resumed, which withdrew its winner. Wait until it has finished.")
    last = summary.get("refit") or summary.get("folds", [summary])[-1]
    markets = {name: {"metrics": each["best"]["metrics"]} for name, each in last.get("markets", {}).items()}
    return {
        "run": run.id,
        "strategy": run.strategy.name,
        "timeframe": format_duration(run.timeframe),
        "qualified": last["best"]["qualified"],
        "verdict": summary["verdict"],
        **_age(run.request.method, summary.get("folds", [summary])[0], last),
        "params": winner.params,
        "metrics": winner.metrics,
        **({"markets": markets} if markets else {}),
    }


def dated_record(record: Summary) -> Summary:
    """What stood beside some parameters in a file, with its times checked. The winner of a search gets its own."""
    times = {}
    for name in ("trained_to", "refit_due", "old_after"):
        if (given := record.get(name)) is not None:
            time = pd.to_datetime(given if isinstance(given, str) else "", utc=True, format="ISO8601", errors="coerce")
            if pd.isna(time):
                raise InputError(f"The {name} beside these parameters must be a time, not {given!r:.60}.")
            times[name] = time.isoformat()
    if times or "holdout" not in record:
        return record | times
    fold = {"best": record, "holdout": record["holdout"]}
    try:
        return dated_record(record | _age(None, fold, fold))
    except (KeyError, TypeError, ValueError):
        raise InputError("The spans beside these parameters are not as `optimize --json` prints them.") from None


def _age(method: Method | None, first: Summary, last: Summary) -> Summary:
    """When the winner's training ended, and when it is old. `first` and `last` are folds of the run's summary."""

    def end(part: Summary) -> pd.Timestamp:
        return pd.Timestamp(str(part["span"]["to"]))

    trained = end(last["best"])
    tested = end(first["holdout"]) - end(first["best"]) if first["holdout"] else None
    if isinstance(method, WalkForward):
        assert tested is not None
        return {"trained_to": trained.isoformat(), "refit_due": method.refit_due(trained, tested).isoformat()}
    life = trained - pd.Timestamp(last["best"]["span"]["from"]) if tested is None else 2 * tested
    return {"trained_to": trained.isoformat(), "old_after": (trained + life).isoformat()}


def trades_csv(result: Result) -> bytes:
    trades = with_iso_times(result.trades, " ")
    # Only markets' names are users' text.
    return safe_csv(trades) if "market" in trades else trades.to_csv(index=False).encode()


def safe_csv(table: pd.DataFrame) -> bytes:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe. Numbers stay numbers."""
    text = {
        name: pd.Series([_defused(value) for value in each.tolist()], index=each.index, dtype=object)
        for name, each in table.items()
        if each.dtype.kind == "O"
    }
    safe = pd.DataFrame({_defused(name): text.get(name, each) for name, each in table.items()})
    # With this ending, either half of it in a cell is quoted, and so cannot start a row of its own.
    return safe.to_csv(index=False, lineterminator="\r\n").encode()


def _defused(value: object) -> object:
    if not isinstance(value, str) or not _SUSPECT.search(value):
        return value
    # Where semicolons or tabs part the cells, what follows one is a cell too.
    return "".join("'" + part if _FORMULA.match(part) else part for part in re.split(r"(?<=[;\t\r\n])", value))


def _is_mixed(column: pd.Series) -> bool:
    """A Parquet column has one type, and a choice's options need not."""
    return column.dtype == object and column.dropna().map(type).nunique() > 1
