"""The sections that take a result's trades apart, and the heat map around a winner."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from backtest import InputError
from backtest.runs import (
    Backtester,
    HeatMap,
    PlottedResult,
    StoredRun,
    breakdown,
    drawdowns,
    heat_map_axes,
    monte_carlo,
    stored_heat_map,
    streaks,
)
from features.durations import DAY
from ui.charts.analysis import excursions_chart, groups_chart, heat_map_chart, monte_carlo_chart
from ui.labels import metric_label, metric_text, number_text, span_of, time_text, zone_text
from ui.sections.model import Cards, Notice, Section, Table
from ui.sections.parameters import ParamWords

_FEWEST_TRADES, _MOST_DOTS, _DEEPEST = 10, 2_000, 5
_FIGURES = {
    "trades": ("Trades", ",.0f"),
    "win_rate": ("Win rate", ".1%"),
    "expectancy": ("Mean trade", "+.3%"),
    "pnl": ("Profit", "+,.2f"),
    "profit_factor": ("Profit factor", ",.2f"),
    "r": ("Mean R", "+.2f"),
    "mae": ("Mean MAE", ".2%"),
    "mfe": ("Mean MFE", ".2%"),
    "bars": ("Mean bars", ",.1f"),
}


def analysis_sections(result: PlottedResult, timeframe: int, where: str = "") -> list[Section]:
    """Hours and weekdays are those of the times as they are shown. A few trades get only the first table."""
    trades = result.trades
    if trades.empty:
        return []
    sections = [_sides_and_exits(trades, where)]
    if len(trades) >= _FEWEST_TRADES:
        sections += [*_entry_times(trades, timeframe, where), *_excursions(trades, where), _streaks(trades, where)]
        sections += _monte_carlo(result, where)
    return sections


def drawdowns_tables(equity: pd.Series) -> list[Table]:
    """None if it never fell."""
    rows = [
        [
            *map(time_text, (each["peak"], each["trough"])),
            "not yet" if pd.isna(each["recovery"]) else time_text(each["recovery"]),
            metric_text("max_drawdown", each["depth"]),
            f"{each['duration'] / pd.Timedelta(days=1):,.2f}".removesuffix(".00"),
            f"{each['bars']:,}",
        ]
        for each in drawdowns(equity).head(_DEEPEST).to_dict("records")
    ]
    return [Table(("Peak", "Trough", "Recovered", "Depth", "Days", "Bars"), rows, 3)] if rows else []


def heat_map_section(run: StoredRun, found: HeatMap) -> Section:
    words, table = ParamWords.of(run), found.values
    across, down = ([words.value(str(axis.name), each) for each in axis] for axis in (table.columns, table.index))
    what = metric_label(found.metric) + f", the {run.request.search.combine} of the markets'," * run.are_apart
    where = "on the last training span" if run.has_folds else "in-sample"
    note = (
        f"{what} {where}, with the other parameters at the winner's, "
        "which is boxed. A broad plateau is sturdier than a lone peak."
    )
    if (table.notna() & ~found.qualified).any(axis=None):
        note += " Those in brackets fail the constraints."
    if table.isna().any(axis=None):
        note += " An empty cell has no value, or the strategy's `require` is false there."
    return Section("Heat map around the winner", note, [heat_map_chart(found, across, down)])


def usual_heat_map(run: StoredRun, tester: Backtester, axes: Sequence[str] = ()) -> list[Section]:
    """Of `axes`, or the two parameters that matter most. A strategy that fails there must not cost the report."""
    if len(names := axes or heat_map_axes(run)) < 2:
        return []
    try:
        return [heat_map_section(run, stored_heat_map(run, names[0], names[1], tester))]
    except InputError as error:
        return [Section("", "", [Notice("warning", f"There is no heat map around the winner. {error}")])]


def _sides_and_exits(trades: pd.DataFrame, where: str) -> Section:
    sides, exits = breakdown(trades, "side"), breakdown(trades, "reason").sort_values("trades", ascending=False)
    table = pd.concat([sides.rename(index=lambda side: f"{side.capitalize()}s"), exits.rename(index="Exit: {}".format)])
    names = [name for name in _FIGURES if name in table and table[name].notna().any()]
    rows = [
        [group, *(number_text(each[name], _FIGURES[name][1]) for name in names)] for group, each in table.iterrows()
    ]
    note = "After costs."
    if "mae" in names:
        note += " MAE and MFE are a trade's worst open loss and best open profit."
    if "r" in names:
        note += " R is its profit over what its first stop risked."
    return Section(f"Sides and exits{where}", note, [Table(["", *(_FIGURES[name][0] for name in names)], rows)])


def _entry_times(trades: pd.DataFrame, timeframe: int, where: str) -> Iterator[Section]:
    if timeframe > DAY:
        return
    hours = {f"Hour of entry, {zone_text(trades['entry_time'].iloc[0])}": breakdown(trades, "hour")}
    tables = (hours if timeframe < DAY else {}) | {"Weekday of entry": breakdown(trades, "weekday")}
    note = "Small groups differ mostly by chance. A filter chosen from this chart must be judged on newer bars."
    yield Section(f"By {'hour and ' * (timeframe < DAY)}weekday{where}", note, [groups_chart(tables)])


def _excursions(trades: pd.DataFrame, where: str) -> Iterator[Section]:
    if "mae" not in trades:  # a run that was stored before trades had it
        return
    note = "Winners that first fell far would be lost to a tighter stop. Losers that first rose far gave a profit back."
    if len(trades) > _MOST_DOTS:
        note += f" A random {_MOST_DOTS:,} of the {len(trades):,} trades are drawn."
        trades = trades.sample(_MOST_DOTS, random_state=0)
    yield Section(f"MAE and MFE{where}", note, [excursions_chart(trades)])


def _streaks(trades: pd.DataFrame, where: str) -> Section:
    rows: list[list[str]] = []
    for kind, own in streaks(trades).groupby("kind"):
        longest = own.iloc[0]
        figures = f"{longest['trades']:,}", f"{longest['pnl']:+,.2f}", f"{own['trades'].mean():.1f}"
        rows.insert(0, [str(kind).capitalize(), span_of([longest["start"], longest["end"]]), *figures])
    return Section(
        f"Streaks{where}", "", [Table(("In a row", "The longest", "Trades", "Profit", "Mean length"), rows, 2)]
    )


def _monte_carlo(result: PlottedResult, where: str) -> Iterator[Section]:
    found = monte_carlo(result.trades, result.fills, result.equity.iloc[0])
    if not found.shuffled.any():  # no trade lost
        return
    median, bad = np.quantile(found.shuffled, [0.5, 0.95])
    figures = {"As traded": found.actual, "Half are deeper than": median, "1 in 20 is deeper than": bad}
    figures["As traded, with open losses"] = result.metrics["max_drawdown"]
    kept = "share of the equity" if found.compound else "profit in money, since the quantity is fixed"
    together = ", and so are losses that come together in several markets" * ("market" in result.trades)
    note = (
        f"The deepest drawdown of the same trades in {len(found.shuffled):,} random orders. Each keeps its {kept}. "
        f"Open losses are left out{together}, so real drawdowns can be much deeper."
    )
    cards = Cards([(label, metric_text("max_drawdown", each)) for label, each in figures.items()])
    yield Section(f"Monte Carlo{where}", note, [cards, monte_carlo_chart(found)])
