"""The options that describe a backtest and a search. None stands for a flag that was not given."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ui.terminal.data_options import DataOptions

if TYPE_CHECKING:
    from backtest import Strategy
    from backtest.runs import BacktestRequest, SearchSettings, Terms
    from backtest.strategy import Parameter, Params

DISCOVERY = "Discovery"
_TEST, _CONTRACT, _SEARCH = "Strategy and costs", "Instrument, and its costs", "Search"


def option(panel: str, help: str, *flags: str, default: str | bool = True, metavar: str | None = None) -> Any:
    return Option(*flags, help=help, show_default=default, metavar=metavar, rich_help_panel=panel)


DisplayTz = Annotated[
    str | None, Option(metavar="ZONE", help="Show times in this zone; JSON and CSV stay in UTC.", show_default="UTC")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of text.")]
StoreFile = Annotated[Path, option("Store", "The file that keeps runs.", "--store", metavar="FILE")]
DEFAULT_STORE = Path(".evoback", "runs.db")


def given(options: Any) -> dict[str, Any]:
    """The fields of a group of options that flags have set."""
    values = {each: getattr(options, each.name) for each in fields(options)}
    return {each.name: value for each, value in values.items() if value != each.default}


@dataclass(frozen=True)
class BacktestOptions:
    start: Annotated[
        str | None, option("Data", "The first time to trade; earlier bars warm up.", "--from", metavar="TIME")
    ] = None
    end: Annotated[str | None, option("Data", "The last; a date includes its whole day.", "--to", metavar="TIME")] = (
        None
    )
    strategy: Annotated[
        str | None, option(_TEST, "A built-in, file.py or file.py:Class.", default="seller_exhaustion", metavar="NAME")
    ] = None
    fee_bps: Annotated[
        float | None, option(_TEST, "The fee on each fill; 5 is 0.05%.", default="5, or 0 with --fee-per-unit")
    ] = None
    slippage_bps: Annotated[
        float | None, option(_TEST, "How far each fill moves against you.", default="5, or 0 with ticks or a spread")
    ] = None
    funding: Annotated[
        str | None,
        option(_TEST, "What a long pays in each period: 0.0001 is 0.01%. Or a column.", default="0", metavar="RATE"),
    ] = None
    funding_period: Annotated[str | None, option(_TEST, "That period.", default="8h", metavar="LENGTH")] = None
    borrow_rate: Annotated[float | None, option(_TEST, "Yearly, on shorts and leverage; 0.05 is 5%.", default="0")] = (
        None
    )
    cash: Annotated[float | None, option(_TEST, "The starting equity.", default="10000")] = None
    instrument: Annotated[str | None, option(_CONTRACT, "Such as MES or EURUSD, or a .toml file.", metavar="NAME")] = (
        None
    )
    calendar: Annotated[
        str | None, option("Data", "The exchange, for its holidays and hours: XNYS, CMES.", metavar="NAME")
    ] = None
    point_value: Annotated[float | None, option(_CONTRACT, "What a unit makes on a rise of 1.", default="1")] = None
    tick: Annotated[float | None, option(_CONTRACT, "The smallest step of the price.")] = None
    lot: Annotated[float | None, option(_CONTRACT, "Quantities are multiples of this.")] = None
    margin: Annotated[float | None, option(_CONTRACT, "The equity that each unit needs.")] = None
    fee_per_unit: Annotated[float | None, option(_CONTRACT, "On each fill, for each unit.", default="0")] = None
    minimum_fee: Annotated[float | None, option(_CONTRACT, "The least that a fill pays.", default="0")] = None
    slippage_ticks: Annotated[float | None, option(_CONTRACT, "How far each fill moves.", default="0")] = None
    spread: Annotated[str | None, option(_CONTRACT, "Ask less bid, or a column.", default="0", metavar="PRICE")] = None
    swap_long: Annotated[float | None, option(_CONTRACT, "What a long pays a year; 0.02 is 2%.", default="0")] = None
    swap_short: Annotated[float | None, option(_CONTRACT, "What a short pays; negative if it earns.", default="0")] = (
        None
    )

    @property
    def strategy_name(self) -> str:
        from backtest.strategy import DEFAULT_STRATEGY

        return DEFAULT_STRATEGY if self.strategy is None else self.strategy

    def terms(self, usual: "Terms | None" = None) -> "Terms":
        """They are the `usual` ones where no flag says otherwise."""
        from backtest.runs import Terms

        flags = given(self)
        for name in flags.keys() & {"funding", "spread"}:
            with suppress(ValueError):  # then it names a column
                flags[name] = float(flags[name])
        return Terms.of(flags, usual)

    def request(self, data: DataOptions, usual: "Terms | None" = None) -> "BacktestRequest":
        from backtest.runs import BacktestRequest

        settings = {name: value for name, value in given(self).items() if name in ("strategy", "start", "end", "cash")}
        is_portfolio = bool(data.universe)
        settings |= {"max_positions": data.limit(is_portfolio=is_portfolio), "references": data.references()}
        return BacktestRequest.on(data.sources(), self.terms(usual), is_portfolio=is_portfolio, **settings)


@dataclass(frozen=True)
class LiveOptions(BacktestOptions):
    """For `signal` and `export`, which have no default strategy."""

    strategy: Annotated[
        str | None, option(_TEST, "A built-in, file.py or file.py:Class. It replaces a run's own.", metavar="NAME")
    ] = None

    def check(self, run: str | None) -> None:
        from backtest import InputError

        if run is None and self.strategy is None:
            raise InputError("Name a stored run with --run ID, or a strategy with --strategy NAME.")


@dataclass(frozen=True)
class ParamFlags:
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Set a parameter. Repeatable.")] = None
    params: Annotated[Path | None, Option(metavar="FILE", help="Parameters from JSON; --param beats it.")] = None


@dataclass(frozen=True)
class SearchOptions:
    param: Annotated[list[str] | None, option(_SEARCH, "Pin a parameter. Repeatable.", metavar="NAME=VALUE")] = None
    range: Annotated[
        list[str] | None, option(_SEARCH, "Search another range. Repeatable.", "--range", metavar="NAME=LOW:HIGH")
    ] = None
    population: Annotated[
        int | None, option(_SEARCH, "Candidates in a generation.", default="100, or GA_POPULATION_SIZE")
    ] = None
    generations: Annotated[int | None, option(_SEARCH, "At most this many.", default="50")] = None
    objective: Annotated[
        str | None,
        option(_SEARCH, "A metric, or several with commas for a Pareto front.", default="sharpe", metavar="METRIC"),
    ] = None
    combine: Annotated[
        str | None,
        option(_SEARCH, "With several markets: their mean or worst objective.", default="mean", metavar="HOW"),
    ] = None
    min_trades: Annotated[
        int | None,
        option(_SEARCH, "The fewest trades that a winner may have in training, on each --data.", default="30"),
    ] = None
    max_drawdown: Annotated[float | None, option(_SEARCH, "The deepest fall that it may have; 0.25 is 25%.")] = None
    patience: Annotated[int | None, option(_SEARCH, "Stop after this many generations without a gain.")] = None
    time_limit: Annotated[float | None, option(_SEARCH, "Stop after this long.", metavar="SECONDS")] = None
    permutations: Annotated[
        int | None,
        option(
            _SEARCH, "Repeat the search on up to N copies with nothing to predict: finds weaker edges.", metavar="N"
        ),
    ] = None
    seed: Annotated[
        int | None, option(_SEARCH, "The same seed gives the same result.", default="drawn, and printed")
    ] = None

    def settings(self, strategy: "type[Strategy]") -> "SearchSettings":
        from backtest.runs import SearchSettings
        from ui.terminal.environment import default_population

        population = default_population() if self.population is None else self.population
        return replace(SearchSettings(**self.given_settings(strategy)), population=population)

    def given_settings(self, strategy: "type[Strategy]") -> dict[str, Any]:
        """The fields of SearchSettings that flags have set."""
        from backtest import InputError
        from backtest.strategy import parse_value

        ranges = {}
        for name, parameter, text in _assignments(strategy, self.range, "--range", "NAME=LOW:HIGH"):
            if text.count(":") != 1:
                raise InputError(f"--range takes NAME=LOW:HIGH, not '{name}={text}'.")
            ranges[name] = [parse_value(parameter, part.strip()) for part in text.split(":")]
        space = {"pins": parse_params(strategy, self.param), "ranges": ranges}
        values = {name: value for name, value in given(self).items() if name not in ("param", "range")}
        return values | {name: each for name, each in space.items() if each}


@dataclass(frozen=True)
class DiscoveryOptions(SearchOptions):
    population: Annotated[int | None, option(_SEARCH, "Candidates in a generation.", default="500")] = None
    generations: Annotated[int | None, option(_SEARCH, "At most this many.", default="40")] = None
    blocks: Annotated[
        str | None, option(DISCOVERY, "Only these families, such as trend,volume.", default="all", metavar="NAMES")
    ] = None
    sides: Annotated[str | None, option(DISCOVERY, "long, short or both.", default="searched", metavar="SIDE")] = None

    def settings(self, strategy: "type[Strategy]") -> "SearchSettings":
        from backtest.runs import DISCOVERY_SIZE, SearchSettings

        return SearchSettings(**DISCOVERY_SIZE | self.given_settings(strategy))

    def given_settings(self, strategy: "type[Strategy]") -> dict[str, Any]:
        from backtest.runs import with_sides

        values = super().given_settings(strategy)
        if pins := with_sides(strategy, values.get("pins"), values.pop("sides", None)):
            values["pins"] = pins
        return values | ({} if self.blocks is None else {"blocks": [each.strip() for each in self.blocks.split(",")]})


def parse_params(strategy: "type[Strategy]", texts: list[str] | None) -> "Params":
    from backtest.strategy import parse_value

    assignments = _assignments(strategy, texts, "--param", "NAME=VALUE")
    return {name: parse_value(parameter, text) for name, parameter, text in assignments}


def _assignments(
    strategy: "type[Strategy]", texts: list[str] | None, flag: str, form: str
) -> Iterator[tuple[str, "Parameter[object]", str]]:
    from backtest.errors import InputError, unknown
    from backtest.strategy import parameters_of

    seen, parameters = set(), parameters_of(strategy)
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not equals:
            raise InputError(f"{flag} takes {form}, not {text!r}.")
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        if name in seen:
            raise InputError(f"{flag} names {name!r} twice. Give it once.")
        seen.add(name)
        yield name, parameters[name], value
