"""Puts a strategy's script together, with an input for each parameter that the script can follow."""

import re
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from backtest.errors import InputError
from backtest.market.terms import Terms
from backtest.pine import inputs
from backtest.pine.clock import timeframe_text
from backtest.pine.expressions import Expression, identifier, infix, quoted
from backtest.pine.header import WIDTH, Commission, comment, differences
from backtest.pine.operators import number
from backtest.pine.orders import order_lines
from backtest.pine.side import Namer, PineSide
from backtest.pine.tracing import Trace
from backtest.pine.variables import FUNCTIONS, Variables
from backtest.simulation.job import Job
from backtest.strategy.base import Params, describe_strategy, locate_require, parameters_of, rules_for
from features.durations import format_duration
from features.series import bars_of

_ALERT = "{{strategy.order.action}} {{strategy.order.contracts}} {{ticker}} at {{strategy.order.price}}"
_ASSIGNED = re.compile(r"^ *(?:\w+ )*(\w+) :?= ", flags=re.M)
_COLORS = ("blue", "orange", "purple", "teal", "maroon", "olive")


class Script(NamedTuple):
    text: str
    warnings: list[str]
    """What the script lacks. Its header says so too."""


class _Body(NamedTuple):
    lines: list[str]
    assumed: list[Expression]
    sides: list[PineSide]
    series: list[Expression]
    symbols: Mapping[str, Expression]
    unplotted: list[str]


def pine_script(job: Job, params: Params, terms: Terms, about: Sequence[str] = ()) -> Script:
    """For a job of one market, and complete parameters. `about` has sentences for the header."""
    name, bars = job.strategy.__name__, bars_of(job.panel)
    if not rules_for(job.strategy, params, bars, job.timeframe).require:
        where = locate_require(job.strategy, params, bars, job.timeframe)
        raise InputError(f"These parameters fail the `require` of {name}, so there is nothing to export.{where}")
    if (period := timeframe_text(job.timeframe)) is None:
        raise _refusal(name, [f"bars of {format_duration(job.timeframe)}, which TradingView lacks"])
    names = _input_names(job, params, terms)
    body, parameters = _body(job, params, terms, names), parameters_of(job.strategy)
    used = set(re.findall(r"\w+", "\n".join(body.lines)))
    fixed = [f"{each} = {value!r}" for each, value in params.items() if names.get(each) not in used]
    commission, length = Commission.of(terms), format_duration(job.timeframe)
    declared = [
        f"{variable} = {inputs.declaration(each, parameters[each], params[each], job.timeframe)}"
        for each, variable in names.items()
        if variable in used
    ]
    declared += [
        f"{each.form} = input.symbol({quoted(market)}, {quoted(market)})" for market, each in body.symbols.items()
    ]
    functions = [block for each, block in FUNCTIONS.items() if each in used]
    lines = [
        "//@version=6",
        *comment(f"{name}. {describe_strategy(job.strategy)['description']}"),
        *comment(" ".join([f"Exported by evoback, for {length} bars.", *about])),
        *(comment(f"Built in, and no input: {', '.join(fixed)}. To change one, export again.") if fixed else []),
        *(comment(f"Not plotted, for lack of Pine: {', '.join(body.unplotted)}.") if body.unplotted else []),
        "//",
        "// Where its results differ from evoback's:",
        *(line for each in differences(body.sides, terms, body.series) for line in comment(each, "- ")),
        "//",
        "// An alert on its order fills sends this message:",
        f"//@strategy_alert_message {_ALERT}",
        *_declaration(name, job.cash, commission, body.sides),
        *([""] if declared else []),
        *declared,
        "",
        f'if timeframe.in_seconds() != timeframe.in_seconds("{period}")',
        f'    runtime.error("The windows of this strategy count {length} bars. Switch the chart to those.")',
        *(f"\n{block}" for block in [commission.function] * ("unitsFor" in used) + functions),
        *body.lines,
    ]
    lacks = {"charge these costs": commission.left_out, "plot": body.unplotted}
    warnings = [f"The script does not {what}: {', '.join(each)}." for what, each in lacks.items() if each]
    return Script("\n".join(lines) + "\n", warnings)


def _declaration(name: str, cash: float, commission: Commission, sides: list[PineSide]) -> list[str]:
    arguments = [quoted(name), "overlay = true", f"initial_capital = {cash:.12g}", *commission.arguments]
    arguments += ["margin_long = 0", "margin_short = 0"]
    if again := [side for side in sides if side.enters_again and not side.waits]:  # the old position still counts
        arguments.append(f"pyramiding = {100 if any(side.spec.add for side in again) else 2}")
    arguments += ["process_orders_on_close = true"] * sides[0].spec.fills_at_close
    unbroken = ", ".join(each.replace(" ", "\0") for each in arguments)
    options: dict[str, Any] = {"subsequent_indent": "  ", "break_long_words": False, "break_on_hyphens": False}
    return [line.replace("\0", " ") for line in textwrap.wrap(f"strategy({unbroken})", WIDTH, **options)]


def _input_names(job: Job, params: Params, terms: Terms) -> dict[str, str]:
    """The variables of the parameters for which other values give the same script.

    That is tried, since a number leaves no trace in a loop's count or in a function such as `math.sqrt`.
    """
    parameters, names = parameters_of(job.strategy), dict[str, str]()
    settings = {name: inputs.settings_of(parameters[name], value, job.timeframe) for name, value in params.items()}
    for name in filter(settings.get, params):
        wanted = identifier(name)
        names[name] = f"{wanted}{len(names) + 1 if f'{wanted}Input' in names.values() else ''}Input"
    usual = _body(job, params, terms, names)

    def is_same(changed: Params) -> bool:
        with suppress(Exception):  # the strategy itself refuses them, or their script is refused
            other = _body(job, changed, terms, names)
            return other.lines == usual.lines or _is_refused_by(usual.assumed, other.assumed)
        return False

    return {name: each for name, each in names.items() if all(is_same(params | {name: x}) for x in settings[name])}


def _is_refused_by(assumed: list[Expression], found: list[Expression]) -> bool:
    """Whether the first comparison that differs has the same operands, so that the script stops with an error."""
    return next((one.args == other.args for one, other in zip(assumed, found, strict=False) if one is not other), False)


def _body(job: Job, params: Params, terms: Terms, names: Mapping[str, str]) -> _Body:
    assumed = list[Expression]()
    traced = {name: inputs.as_input(variable, params[name], assumed) for name, variable in names.items()}
    trace = Trace(job.strategy, params | traced, bars_of(job.panel))
    assumed, rules, roots = list(dict.fromkeys(assumed)), trace.rules, dict[Expression, str]()
    if rules.weights:
        raise _refusal(job.strategy.__name__, ["target weights"])
    plots = {str(title): number(trace.on_chart(each)) for title, each in rules.plot.items()}
    unplotted = [title for title, each in plots.items() if each.refusals]
    plots = {title: each for title, each in plots.items() if not each.refusals}

    def written(namer: Namer) -> tuple[list[PineSide], list[str]]:
        specs = {"long": rules.long, "short": rules.short}
        sides = [PineSide(name, spec, trace, terms, job.timeframe, namer) for name, spec in specs.items() if spec]
        return sides, [*order_lines(sides, is_bracket=rules.bracket), *_plots(plots, namer), *_guard(assumed, namer)]

    # The orders are written twice: first to learn which series they read, and which names they take.
    sides, draft = written(partial(_note, roots))
    if refusals := _refusals(sides, roots):
        raise _refusal(job.strategy.__name__, refusals)
    taken = {*re.findall(_ASSIGNED, "\n".join(draft)), *names.values(), *(x.form for x in trace.symbols.values())}
    variables = Variables(roots, trace.names(), {*taken, "costOf"})
    sides, orders = written(lambda each, _: variables[each])
    lines = [*(["", "// Signals", *variables.lines] if variables.lines else []), *orders]
    return _Body(lines, assumed, sides, variables.expressions, trace.symbols, unplotted)


def _note(roots: dict[Expression, str], each: Expression, role: str) -> str:
    roots.setdefault(each, role)
    return "series" if each.args else each.form


def _plots(plots: Mapping[str, Expression], namer: Namer) -> Iterator[str]:
    yield from [""] if plots else []
    for at, (title, each) in enumerate(plots.items()):
        yield f"plot({namer(each, title)}, {quoted(title)}, color.{_COLORS[at % len(_COLORS)]})"


def _guard(assumed: list[Expression], namer: Namer) -> list[str]:
    if not assumed:
        return []
    whole = assumed[0]
    for each in assumed[1:]:
        whole = infix(whole, "and", each)
    error = 'runtime.error("The strategy has other rules, or none, for these inputs. See inputsFit in the script.")'
    return ["", f"if not {namer(whole, 'inputs fit')}", f"    {error}"]


def _refusals(sides: list[PineSide], roots: Collection[Expression]) -> list[str]:
    found = [what for each in roots for what in each.refusals] + [what for side in sides for what in side.refusals()]
    if len({side.spec.fills_at_close for side in sides}) > 1:
        found.append('fill="close" on only one side')
    return list(dict.fromkeys(found))


def _refusal(name: str, parts: list[str]) -> InputError:
    return InputError(
        f"{name} cannot be written in Pine. It needs:\n"
        + "".join(f"  - {each}\n" for each in parts)
        + "Export it as .py, and follow it with `signal`."
    )
