"""What is needed to get a result again: the command, the bars, the versions and the strategy's source."""

import hashlib
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from backtest.data import DEMO_BASKET
from backtest.runs import Backtester, BacktestRequest, StoredRun, Terms, versions
from backtest.strategy import Params, StrategyCode, code_of
from features.durations import format_duration
from ui.labels import flag_words
from ui.sections.model import Code, Facts, HtmlPart, Notice, Section, Text


def reproduce_run(run: StoredRun) -> Section:
    asked = run.request.backtest
    has_frames = any(market.source.is_frame for market in asked.markets)
    frames = "--universe FOLDER" if asked.is_portfolio else "--data FILE for each market"
    obstacles = {
        "Its objective was a Python function, which the command line cannot name.": run.has_function_objective,
        "Its strategy was defined in Python. Save it in a file, and name that.": run.strategy.origin == "python",
        f"Its bars were a DataFrame. Save them, and add {frames}.": has_frames,
        "Its references need --reference NAME=FILE too.": any(each.is_frame for each in asked.references.values()),
        "Its markets have costs of their own, which the command line cannot give.": asked.terms is None,
        "Its folds had a time limit, so another machine may end them at other generations.": (
            run.has_folds and run.request.search.time_limit
        ),
    }
    about = [
        ("Run", f"{run.id}, started {run.created}"),
        ("Seed", run.request.search.seed),
        ("Bars", f"{run.label}, {format_duration(run.timeframe)}"),
        ("Their digest", _digests_text(asked, [*run.digests, *run.reference_digests])),
    ]
    warnings = [Notice("warning", text) for text, applies in obstacles.items() if applies]
    return _section(_run_command(run), warnings, about, run.versions, run.strategy)


def reproduce_backtest(tester: Backtester, params: Params) -> Section:
    asked, digests = (
        BacktestRequest.of(tester),
        [each.digest() for each in (*tester.markets, *tester.markets.references)],
    )
    words = [*_command("backtest", asked), *_assignments("--param", params)]
    about = [
        ("Bars", f"{asked.label}, {format_duration(tester.timeframe)}"),
        ("Their digest", _digests_text(asked, digests)),
    ]
    return _section(words, [], about, versions(), code_of(tester.strategy))


def _digests_text(request: BacktestRequest, digests: list[str]) -> str:
    """One stands for all of a portfolio's."""
    text = ", ".join(digests)
    return hashlib.sha256(text.encode()).hexdigest() if request.is_portfolio else text


def _run_command(run: StoredRun) -> list[str]:
    """It gives the run's population and verdict again, even if that was stopped early or stepped further."""
    request, search = run.request, run.request.search
    if not run.has_folds and (done := len(run.history())):
        search = replace(search, generations=done, patience=None, time_limit=None)
    lists = {"objective": ",".join(run.goals), "blocks": search.blocks and ",".join(search.blocks)}
    settings = asdict(search) | asdict(request.method) | lists | {"pins": None, "ranges": None}
    if not request.backtest.combined:
        del settings["combine"]
    ranges = {name: f"{low}:{high}" for name, (low, high) in (search.ranges or {}).items()}
    space = [*_assignments("--param", search.pins or {}), *_assignments("--range", ranges)]
    return [*_command(run.kind, request.backtest), *flag_words(settings), *space]


def _command(name: str, request: BacktestRequest) -> list[str]:
    usual = Terms().settings  # the fee and slippage are always named, since their defaults depend on the others
    costs = {name: value for name, value in request.shared_settings.items() if value != usual[name] or "_bps" in name}
    source = request.markets[0].source
    if request.is_portfolio:
        universe = DEMO_BASKET if source.is_demo_basket else source.file
        files = flag_words({"universe": universe, "max_positions": request.max_positions})
    else:
        files = [word for market in request.markets for word in flag_words({"data": market.source.file})]
    files += _assignments("--reference", {name: each.file for name, each in request.references.items() if each.file})
    settings = {**source.options, "from": request.start, "to": request.end, **costs}
    return ["evoback", name, "--strategy", request.strategy, *files, *flag_words(settings | {"cash": request.cash})]


def _assignments(flag: str, values: Mapping[str, object]) -> list[str]:
    return [word for name, value in values.items() for word in (flag, f"{name}={value}")]


def _section(
    command: list[str],
    warnings: list[Notice],
    about: Iterable[tuple[str, Any]],
    used: Mapping[str, str],
    code: StrategyCode,
) -> Section:
    facts = Facts([*about, ("Versions", ", ".join(f"{name} {number}" for name, number in used.items()))])
    parts: list[HtmlPart] = [Code(shlex.join(command), is_command=True), *warnings, facts]
    for name, text in code.files.items():
        parts += [Text(name), Code(text)]
    return Section("To repeat this", "The result depends on neither the device nor the number of workers.", parts)
