"""The sections that show a search, from its training bars alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from backtest.runs import StoredRun
from backtest.strategy import Params
from ui.charts.search import MOST_DOTS, diversity_chart, fitness_chart, front_chart, parameter_chart
from ui.labels import FRONT_RULE, METRICS, metric_label
from ui.sections.model import Section


@dataclass(frozen=True, eq=False)
class Progress:
    """One search of a run, as it stands."""

    goals: list[str]
    columns: list[dict[str, Any]]
    history: list[dict[str, float]]
    population: pd.DataFrame
    front: pd.DataFrame
    leader: Params | None = None
    scoring: str = ""
    """Why its scores differ from the metrics of the winner's own backtest, if they do."""

    @classmethod
    def read(cls, run: StoredRun, fold: int) -> Self:
        population = run.population(fold)
        if len(run.goals) == 1:  # a search for rules keeps its own order, which also favours those that differ
            population = population.sort_values("fitness", ascending=False, kind="stable")
        members = population, run.front(fold)
        return cls(run.goals, run.columns, run.history(fold), *members, run.leader(fold), _scoring(run))

    @property
    def names(self) -> dict[str, str]:
        """Each parameter's column, which has a prefix if the parameter is named like a metric."""
        return {column["name"]: str(name) for column, name in zip(self.columns, self.population, strict=False)}

    def params_of(self, members: pd.DataFrame, row: int) -> Params:
        """Exactly as they were simulated: a frame's column would turn the options 1 and 2.5 into floats both."""
        params: Params = {}
        for column in self.columns:
            value = members[self.names[column["name"]]].iloc[row : row + 1].tolist()[0]
            if column["kind"] == "choice":
                value = None if pd.isna(value) else column["options"][column["options"].index(value)]
            params[column["name"]] = column.get("value", value)
        return params

    def is_leader(self, members: pd.DataFrame) -> pd.Series:
        """Whether each is the one that would be judged now."""
        same = pd.Series(self.leader is not None, members.index)
        for name, value in (self.leader or {}).items():
            own = members[self.names[name]]
            same &= own.isna() if value is None else own == value
        return same

    def curves(self) -> list[Section]:
        goal = self.goals[0]
        return [
            Section("Fitness", f"{metric_label(goal)} in-sample. {self.scoring}", [fitness_chart(self.history, goal)]),
            Section("Diversity", "1 is random; near 0, all are alike.", [diversity_chart(self.history)]),
        ]

    def landscape(self, trials: pd.DataFrame | None = None) -> Iterator[Section]:
        """Of all `trials`, or else of the population. Nothing until a candidate meets the constraints."""
        candidates, whose = (self.population, "this generation") if trials is None else (trials, "all generations")
        count = int(np.isfinite(candidates["fitness"]).sum())
        leader = self.front[self.is_leader(self.front)]  # none, if a running search moved on between two reads
        if not count:
            return
        sample = f" The dots are a random sample of {MOST_DOTS:,} of the {count:,} candidates." * (count > MOST_DOTS)
        if len(metrics := [goal for goal in self.goals if goal in METRICS]) > 1:
            note = f"No candidate beats these on every objective at once. The leader (a star) is {FRONT_RULE}."
            note += f" The others are of {whose}."
            yield Section("Pareto front", note + sample, [front_chart(self.front, candidates, leader, metrics)])
        if searched := [
            self.names[each["name"]] for each in self.columns if each["kind"] not in ("fixed", "condition")
        ]:
            note = f"The candidates of {whose} that meet the constraints, with the leader in amber."
            note = f"{note} Windows are in bars.{sample} {self.scoring}".strip()
            chart = parameter_chart(candidates, leader, searched, self.goals[0])
            yield Section("Parameters against fitness", note, [chart])


def _scoring(run: StoredRun) -> str:
    apart = f"Each figure is the {run.request.search.combine} of the markets', so it differs from their portfolio's."
    priced = "Fitness is a little below the metric, since each term of a rule lowers it."
    return " ".join([apart] * run.are_apart + [priced] * any(each["kind"] == "condition" for each in run.columns))
