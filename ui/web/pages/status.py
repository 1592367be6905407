"""Where a run stands, from the store as it is now."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from backtest.runs import StoredRun
from ui.labels import STOPS
from ui.web.loading import Workbench

_DOING = {"initialize": "Drawing", "step": "Stepping", "run": "Running", "validate": "Validating"}


@dataclass(frozen=True)
class RunStatus:
    doing: str | None
    is_held_elsewhere: bool
    verdict: str | None
    permutations: int
    fold: int
    """The one in progress, or the last that has taken a step."""
    generation: int
    target: int
    ended_by: list[str]
    """Once every fold is over, the limits that the last has reached."""
    has_only_refused: bool
    """Whether the strategy's `require` was false for all the candidates of a fold."""

    @classmethod
    def of(cls, bench: Workbench, id: str, limits: Mapping[str, Any]) -> Self:
        """`limits` are the page's. They count unless the run is busy under others."""
        process = bench.searches.of(id)
        doing = process.doing if process else None  # first, so that what is read next is at least as new
        is_ours, run = process is not None and process.holds, bench.store.run(id)
        overview, standings = run.overview(), run.standings()
        is_elsewhere = overview["status"] == "running" and not (doing or is_ours)
        limits = process.limits if process and doing else {} if is_elsewhere else limits
        target = max(limits.get("generations") or run.request.search.generations, *(s.generation for s in standings))
        reached = [run.limits_reached(each, **{**limits, "generations": target}) for each in standings]
        begun = max(1, sum(each.generation > 0 for each in standings))
        fold = min(begun, next((number for number, each in enumerate(reached, 1) if not each), run.folds))
        return cls(
            doing=doing,
            is_held_elsewhere=is_elsewhere,
            verdict=overview["verdict"],
            permutations=run.request.search.permutations or 0,
            fold=fold,
            generation=standings[fold - 1].generation,
            target=target,
            ended_by=reached[-1] if all(reached) else [],
            has_only_refused=any(each.generation and not each.evaluations for each in standings),
        )

    @property
    def is_busy(self) -> bool:
        return self.doing is not None or self.is_held_elsewhere

    def share_done(self, run: StoredRun) -> float:
        return 1.0 if self.ended_by else (self.fold - 1 + self.generation / self.target) / run.folds

    def text(self, run: StoredRun) -> str:
        folds = run.folds - run.has_refit
        words = ["Refit" if self.fold > folds else f"Fold {self.fold} of {folds}"] * (run.folds > 1)
        words += [f"Generation {self.generation:,} of {self.target:,}", self._activity()]
        if self.doing == "validate" and self.permutations:
            words.append(
                f"{min(len(run.permutations()), self.permutations):,} of up to {self.permutations:,} permutations"
            )
        return " · ".join(words)

    def _activity(self) -> str:
        if self.doing:
            return _DOING[self.doing]
        if self.is_held_elsewhere:
            return "Another process is advancing this run"
        if self.verdict:
            return "Validated. Another generation would withdraw the verdict"
        if self.has_only_refused:
            return "No candidate was simulated"
        return f"Ready to validate: {STOPS[self.ended_by[0]]}" if self.ended_by else "Waiting"
