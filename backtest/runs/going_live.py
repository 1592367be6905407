"""A strategy with its parameters as a file to trade from: Python for `signal`, or Pine for TradingView."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from backtest.backtester import Backtester
from backtest.discovery.source import discovered_code
from backtest.errors import InputError
from backtest.pine.script import Script, pine_script
from backtest.runs.exporting import winner_record
from backtest.runs.resuming import stored_backtester, stored_strategy
from backtest.store.reading import StoredRun
from backtest.strategy.base import Strategy, check_params, default_params, parameters_of
from backtest.strategy.code import StrategyCode, code_of
from backtest.strategy.parameters import Condition, Window
from backtest.validation.trained_until import trained_until
from features.durations import format_duration, parse_duration

Record = Mapping[str, Any]
"""A `winner_record`, or whatever else stood beside some parameters in a file."""
_AGE = {"trained_to": "The training ended at", "refit_due": "A refit is due at", "old_after": "They are old after"}


def python_export(strategy: type[Strategy], params: Mapping[str, object], record: Record) -> StrategyCode:
    """Its defaults are these parameters. It is run, to be sure of that."""
    parameters = parameters_of(strategy)
    wanted = default_params(parameters, None) | check_params(parameters, params, None)
    until = None
    if record.get("trained_to") and any(isinstance(each, Condition) for each in parameters.values()):
        until = max(filter(None, [datetime.fromisoformat(record["trained_to"]), trained_until(strategy)]))
    code, about = discovered_code(strategy, wanted, until), _about(record)
    if record.get("timeframe"):
        length = format_duration(parse_duration(str(record["timeframe"])))
        has_windows = any(isinstance(each, Window) for each in parameters.values())
        about.append(f"Its default windows count {length} bars." if has_windows else f"It is for {length} bars.")
    if about:
        about.append("This file cannot warn of any of that, so prefer `evoback signal --run`, which does.")
    lines = ["Exported by evoback.", *(line for each in about for line in textwrap.wrap(each, 118))]
    text = "".join(f"# {line}\n" for line in lines) + code.text
    code = replace(code, files=code.files | {next(iter(code.files)): text})
    found = default_params(parameters_of(code.load_copy()), None)
    if wrong := [name for name in wanted if name in found and found[name] != wanted[name]]:
        raise InputError(
            f"The default of {wrong[0]} cannot be rewritten in the source of {strategy.__name__}. Declare it on a "
            "line of its own in the class, or keep the values in a JSON file for --params."
        )
    return code


def pine_export(tester: Backtester, params: Mapping[str, object], record: Record) -> Script:
    """With the costs of its markets, and the cash of one."""
    if tester.is_portfolio:
        raise InputError("A portfolio cannot be written in Pine, where a strategy trades one symbol. Export it as .py.")
    terms, *others = dict.fromkeys(market.terms for market in tester.markets)
    if others:
        raise InputError("These markets have different costs or instruments, and a script has one set. Give --data.")
    params = tester.complete(params)
    has_conditions = any(isinstance(each, Condition) for each in tester.parameters.values())
    if has_conditions and code_of(tester.strategy).origin != "python":  # written out, their numbers can be inputs
        tester, params = replace(tester, strategy=discovered_code(tester.strategy, params).load_copy()), {}
    return pine_script(tester.jobs[0], tester.complete(params), terms, _about(record))


def winner_python(run: StoredRun) -> StrategyCode:
    """This runs the strategy's code, as `winner_pine` does."""
    record = winner_record(run)
    return python_export(stored_strategy(run)[0], record["params"], record)


def winner_pine(run: StoredRun) -> Script:
    record = winner_record(run)
    return pine_export(stored_backtester(run, stored_strategy(run)[0]), record["params"], record)


def _about(record: Record) -> list[str]:
    """Only words and digits are taken from the record, which anyone may have written."""
    run, verdict = (str(record.get(name, "")) for name in ("run", "verdict"))
    found = []
    if run.isalnum() and verdict.replace("_", "").replace(" ", "").isalpha():
        found.append(f"The parameters are from run {run}, whose verdict was {verdict}.")
        found += ["They fail the search's constraints."] * (record.get("qualified") is False)
    return found + [
        f"{words} {datetime.fromisoformat(record[name]):%Y-%m-%d %H:%M} UTC."
        for name, words in _AGE.items()
        if record.get(name)
    ]
