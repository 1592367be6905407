"""The options that describe a backtest and a search."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.data_options import DataOptions

if TYPE_CHECKING:
    from backtest import Backtest
    from backtest.runs.search import SearchSettings
    from backtest.strategy.base import Params
    from backtest.strategy.parameters import Parameter

_TEST, _SEARCH = "Strategy and costs", "Search"


def option(panel: str, help: str, *flags: str, default: str | bool = True, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, show_default=default, metavar=metavar, rich_help_panel=panel)


Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]


@dataclass(frozen=True)
class BacktestOptions:
    start: Annotated[
        str | None, option("Data", "The first time to trade; earlier bars warm up.", "--from", metavar="TIME")
    ] = None
    end: Annotated[str | None, option("Data", "The last; a date includes its whole day.", "--to", metavar="TIME")] = (
        None
    )
    strategy: Annotated[str, option(_TEST, "A built-in, file.py or file.py:Class.", metavar="NAME")] = (
        "seller_exhaustion"
    )
    fee_bps: Annotated[float, option(_TEST, "The fee on each fill; 5 is 0.05%.")] = 5.0
    slippage_bps: Annotated[float, option(_TEST, "How far each fill moves against you.")] = 5.0
    cash: Annotated[float, option(_TEST, "The starting equity.")] = 10_000.0

    def build(self, data: DataOptions) -> "Backtest":
        from backtest import Backtest, Costs, load_strategy

        costs, strategy = Costs(fee_bps=self.fee_bps, slippage_bps=self.slippage_bps), load_strategy(self.strategy)
        return Backtest(strategy, data.load(), costs=costs, cash=self.cash, start=self.start, end=self.end)


@dataclass(frozen=True)
class SearchOptions:
    param: Annotated[list[str] | None, option(_SEARCH, "Pin a parameter. Repeatable.", metavar="NAME=VALUE")] = None
    ranges: Annotated[
        list[str] | None, option(_SEARCH, "Search another range. Repeatable.", "--range", metavar="NAME=LOW:HIGH")
    ] = None
    population: Annotated[
        int | None, option(_SEARCH, "Candidates in a generation.", default="100, or GA_POPULATION_SIZE")
    ] = None
    generations: Annotated[int, option(_SEARCH, "At most this many.")] = 50
    objective: Annotated[
        str, option(_SEARCH, "A metric, or several with commas for a Pareto front.", metavar="METRIC")
    ] = "sharpe"
    min_trades: Annotated[int, option(_SEARCH, "The fewest trades that a winner may have in training.")] = 30
    max_drawdown: Annotated[float | None, option(_SEARCH, "The deepest fall that it may have; 0.25 is 25%.")] = None
    patience: Annotated[int | None, option(_SEARCH, "Stop after this many generations without a gain.")] = None
    time_limit: Annotated[float | None, option(_SEARCH, "Stop after this long.", metavar="SECONDS")] = None
    seed: Annotated[
        int | None, option(_SEARCH, "The same seed gives the same result.", default="drawn, and printed")
    ] = None

    def settings(self, test: "Backtest") -> "SearchSettings":
        from backtest import InputError
        from backtest.runs.search import SearchSettings
        from ui.terminal.environment import default_population

        ranges = {}
        for name, parameter, text in _assignments(test, self.ranges, "--range", "NAME=LOW:HIGH"):
            if text.count(":") != 1:
                raise InputError(f"--range takes NAME=LOW:HIGH, not '{name}={text}'.")
            low, high = (parameter._parse(part.strip()) for part in text.split(":"))
            ranges[name] = low, high
        return SearchSettings(
            population=default_population() if self.population is None else self.population,
            generations=self.generations,
            objective=self.objective,
            min_trades=self.min_trades,
            max_drawdown=self.max_drawdown,
            seed=self.seed,
            pins=parse_params(test, self.param),
            ranges=ranges,
            patience=self.patience,
            time_limit=self.time_limit,
        )


def parse_params(test: "Backtest", texts: list[str] | None) -> "Params":
    return {
        name: parameter._parse(text) for name, parameter, text in _assignments(test, texts, "--param", "NAME=VALUE")
    }


def _assignments(
    test: "Backtest", texts: list[str] | None, flag: str, form: str
) -> Iterator[tuple[str, "Parameter[object]", str]]:
    from backtest.errors import InputError, unknown

    seen = set()
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{flag} takes {form}, not {text!r}.")
        if name not in test._parameters:
            raise unknown("parameter", name, test._parameters)
        if name in seen:
            raise InputError(f"{flag} names {name!r} twice. Give it once.")
        seen.add(name)
        yield name, test._parameters[name], value
