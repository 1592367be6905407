"""The sections that show a search, from its training bars alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from backtest.runs import StoredRun
from backtest.strategy import Params
from ui.charts.search import diversity_chart, fitness_chart, front_chart, parameter_chart
from ui.labels import METRICS, metric_label
from ui.sections.model import Section


@dataclass(frozen=True, eq=False)
class Progress:
    """One search of a run, as it stands."""

    goals: list[str]
    columns: list[dict[str, Any]]
    history: list[dict[str, float]]
    population: pd.DataFrame
    front: pd.DataFrame

    @classmethod
    def read(cls, run: StoredRun, fold: int) -> Self:
        return cls(run.goals, run.columns, run.history(fold), run.population(fold), run.front(fold))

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

    def curves(self) -> list[Section]:
        goal = self.goals[0]
        return [
            Section("Fitness", f"{metric_label(goal)} in training.", [fitness_chart(self.history, goal)]),
            Section("Diversity", "1 is random; near 0, all are alike.", [diversity_chart(self.history)]),
        ]

    def landscape(self, candidates: pd.DataFrame) -> Iterator[Section]:
        """Nothing until a candidate meets the constraints."""
        if not np.isfinite(candidates["fitness"]).any():
            return
        if len(metrics := [goal for goal in self.goals if goal in METRICS]) > 1:
            note = "No candidate beats these on every objective at once."
            yield Section("Pareto front", note, [front_chart(self.front, candidates, metrics)])
        if searched := [
            self.names[each["name"]] for each in self.columns if each["kind"] not in ("fixed", "condition")
        ]:
            note = "Candidates that meet the constraints, with the best in amber. Windows are in bars."
            yield Section("Parameters against fitness", note, [parameter_chart(candidates, searched, self.goals[0])])
