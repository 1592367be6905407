"""The one way in which a run advances: a search for each fold, in turn and a generation at a time, then the verdict."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Self

from backtest.backtester import Backtester
from backtest.discovery.judging import judge_discovery
from backtest.errors import InputError
from backtest.execution.engine import Engine
from backtest.market.market import Span
from backtest.request import BacktestRequest, Reader, Request
from backtest.runs.earlier_training import despite_earlier_training
from backtest.runs.summary import run_summary
from backtest.search.rule_space import open_conditions
from backtest.search.search import Search, SearchSettings
from backtest.search.space import window_bounds
from backtest.store.reading import Store, StoredRun, StorePath
from backtest.store.recording import Recorder
from backtest.strategy.base import Strategy
from backtest.validation.data_checks import despite_flaws
from backtest.validation.outcome import Chosen, Judge, Outcome
from backtest.validation.permutations import Saved
from backtest.validation.splits import Discovery, Method
from backtest.validation.trained_until import trained_until
from backtest.validation.workers import Progress, Workers, unreported


class Runner:
    """With a recorder it holds its run until it is closed. If a step or a verdict fails, it closes, since it may then
    be ahead of the store."""

    def __init__(self, tester: Backtester, settings: SearchSettings, method: Method) -> None:
        settings = settings.checked(tester.strategy)
        trained_until(tester.strategy)  # refused now, if it is no time, and not after the search
        if isinstance(method, Discovery) and not open_conditions(tester.strategy, settings.pins):
            raise InputError(
                f"A template needs a Condition that is not pinned, and {tester.strategy.__name__} has none. "
                "To tune its parameters, use `optimize`."
            )
        self.tester, self.splits = tester, method.splits(tester.markets)
        self._test_spans = [split.test for split in self.splits if split.test]
        for span in self._test_spans:
            tester.markets.require_open(span)
        self.searches = [
            Search(tester.between(split.train), settings.for_fold(number, len(self.splits)))
            for number, split in enumerate(self.splits)
        ]
        tester.warn(window_bounds(tester.strategy, settings.pins, settings.ranges))
        self.request = Request(
            BacktestRequest.of(tester), replace(settings, objective=settings.scoring.names), method.plain()
        )
        self.recorder: Recorder | None = None
        self._is_closed = False

    @classmethod
    def start(cls, request: Request, strategy: type[Strategy], store: StorePath, read: Reader) -> Self:
        """A new stored run. `strategy` is the one that the request names, loaded."""
        return cls(request.backtest.open(strategy, read), request.search, request.method).store_in(store)

    def store_in(self, store: StorePath) -> Self:
        """Stores it as a new run. It must have taken no step."""
        self.recorder = Recorder(Store(store), secrets.token_hex(4))
        with self._in_step_with_the_store():
            self.recorder.save_run(self.request, self.tester, self.searches)
        return self

    @property
    def id(self) -> str | None:
        return self.recorder.id if self.recorder else None

    @property
    def stored(self) -> StoredRun:
        assert self.recorder
        return self.recorder.store.run(self.recorder.id)

    @property
    def is_over(self) -> bool:
        return all(search.stopped for search in self.searches)

    @property
    def generations(self) -> int:
        """So far, over all folds."""
        return sum(search.generation for search in self.searches)

    def advance(self, engine: Engine, stop: Callable[[Search], object] = lambda search: False) -> None:
        """Until every search is over, or `stop` is true. That is asked after each generation."""
        for search in self.searches:
            while not search.stopped:
                self._step(search, engine)
                if stop(search):
                    return

    def step(self, engine: Engine) -> None:
        """One more generation, even beyond the limits: of the first search that is not over, or else of the last."""
        search = next((each for each in self.searches if not each.stopped), self.searches[-1])
        if search.stopped != "exhausted":
            self._step(search, engine)

    def conclude(self, engine: Engine, progress: Progress = unreported) -> Outcome:
        """Judges the searches as they stand. This alone counts as a use of the holdout."""
        with self._in_step_with_the_store():
            spans, method, first = self._test_spans, self.request.method, self.searches[0]
            holdout = self.tester.markets.between(Span(spans[0].first, spans[-1].last)) if spans else None
            saved = Saved(self.stored.permutations(), self.recorder.save_permutations) if self.recorder else Saved()
            judge = Judge(self.tester, method, self.splits, self.searches, Workers(engine, progress), saved)

            def judged(chosen: Chosen | None = None) -> Outcome:
                outcome = despite_flaws(judge.outcome(chosen), self.tester, self.splits)
                if self.recorder and holdout:
                    return despite_earlier_training(outcome, self.stored, self.tester, holdout)
                return outcome

            outcome = judge_discovery(first, method.keep, judged, engine) if isinstance(method, Discovery) else judged()
            if self.recorder:
                summary = run_summary(self.recorder.id, self.request, first, outcome, engine.device)
                seconds = first.seconds_to_repeat
                self.recorder.save_outcome(self.tester, outcome, summary, holdout, self.generations, seconds)
            return outcome

    def close(self) -> None:
        self._is_closed = True
        if self.recorder:
            self.recorder.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _step(self, search: Search, engine: Engine) -> None:
        with self._in_step_with_the_store():
            search.step(engine)
            if self.recorder:
                self.recorder.save_generation(self.searches.index(search) + 1, search)

    @contextmanager
    def _in_step_with_the_store(self) -> Iterator[None]:
        if self._is_closed:
            raise InputError(f"Run {self.id} has been closed. Reopen it to carry on.")
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            yield
            on_failure.pop_all()
