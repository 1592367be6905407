"""What a finished search keeps for the views that are asked for later: its report and its heat maps."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from backtest.runs.runner import Runner
from backtest.runs.summary import run_summary
from backtest.simulation.combined import with_origin
from backtest.simulation.result import Result
from backtest.store.reading import Store, StoredRun
from backtest.store.recording import Recorder
from backtest.validation.heat_map import HeatMap, heat_map
from backtest.validation.outcome import Outcome


@dataclass(frozen=True, eq=False)
class RunOrigin:
    runner: Runner
    outcome: Outcome

    @property
    def holdout(self) -> Result | None:
        """Its report is the run's."""
        return self.outcome.holdout and with_origin(self.outcome.holdout, self)

    def heat_map(self, x: str, y: str, metric: str | None) -> HeatMap:
        training, winner = self.runner.searches[-1].evolution.tester, self.outcome.folds[-1].best
        return heat_map(training, self.runner.request.search, winner.params, x, y, metric)

    @contextmanager
    def stored(self) -> Iterator[StoredRun]:
        """Reports are made from a store, so a run without one is put into one for so long."""
        runner = self.runner
        if runner.id:
            yield runner.stored
            return
        # It cannot be resumed, so permutations are not offered.
        outcome = replace(self.outcome, verdict=self.outcome.verdict._replace(suggested_permutations=0))
        with tempfile.TemporaryDirectory(prefix="evoback-report-") as folder:
            with closing(Recorder(Store(Path(folder, "runs.db")), "in Python")) as recorder:
                recorder.save_run(runner.request, runner.tester, runner.searches)
                for fold, search in enumerate(runner.searches, 1):
                    recorder.save_generation(fold, search, since=1)
                summary = run_summary(recorder.id, runner.request, runner.searches[0], outcome, "")
                recorder.save_outcome(runner.tester, outcome, summary, None, runner.generations, 0.0)
            yield recorder.store.run(recorder.id)
