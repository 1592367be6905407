"""Walk-forward: a fresh search before each of several test spans, judged on those spans joined together."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta

from backtest.execution.engine import Engine
from backtest.markets import Markets
from backtest.runs.outcomes import Fold, WalkForwardRun
from backtest.runs.search import Search, SearchSettings
from backtest.runs.session import Session, Tests
from backtest.runs.store.reading import StorePath
from backtest.runs.store.recording import finish
from backtest.search.scoring import Objective
from backtest.validation.evidence import at_doubled_costs, judge_unseen
from backtest.validation.splits import Span, Split, walk_forward_splits
from backtest.validation.stitching import trade_in_turn
from backtest.validation.verdict import without_winner
from features.durations import WindowLike, format_duration, parse_duration


class WalkForward(Session[WalkForwardRun]):
    kind = "walk-forward"

    def __init__(
        self,
        tests: Tests | Markets,
        settings: SearchSettings,
        train: WindowLike | None,
        test: WindowLike | None,
        anchored: bool,
    ) -> None:
        super().__init__(tests, settings)
        markets = self.markets
        self.splits = _tradable(markets, walk_forward_splits(markets.times, self.span, train, test, anchored=anchored))
        self.unseen = Span(self.splits[0].test.first, self.splits[-1].test.last)
        self._own_settings = {"train": _plain_length(train), "test": _plain_length(test), "anchored": bool(anchored)}
        share = replace(settings, time_limit=settings.time_limit and settings.time_limit / len(self.splits))
        self.searches = [Search(markets.between(*self.splits[0].train), share)]
        for number, split in enumerate(self.splits[1:], 1):
            self.searches.append(Search(markets.between(*split.train), replace(share, seed=self.seed + number)))

    def conclude(self, engine: Engine) -> WalkForwardRun:
        winners = [search.evolution.best for search in self.searches]
        legs = [(split.test, winner.params) for split, winner in zip(self.splits, winners, strict=True)]
        results, stitched = trade_in_turn(self.markets, legs)
        unseen = self.markets.between(legs[0][0].first, legs[-1][0].last)
        verdict, evidence = judge_unseen(unseen, stitched, self.seed, legs)
        verdict = without_winner(self.searches[0].scoring, winners, on_several=bool(self.markets.names)) or verdict
        folds = [
            Fold(
                best=search.training.run(winner.params),
                holdout=results[number] if number < len(results) else None,
                qualified=winner.qualified,
                evaluations=search.evolution.evaluations,
            )
            for number, (search, winner) in enumerate(zip(self.searches, winners, strict=True))
        ]
        doubled = trade_in_turn(self.markets.each(at_doubled_costs), legs)[1]
        return WalkForwardRun(
            verdict=verdict.label,
            reasons=verdict.reasons,
            holdout=stitched,
            seed=self.seed,
            evaluations=sum(fold.evaluations for fold in folds),
            evidence=evidence | {"doubled_costs": {"unseen": doubled.metrics}},
            _folds=folds,
        )


def _tradable(markets: Markets, splits: list[Split]) -> list[Split]:
    """A short last test span in which a market is closed joins the one before. Any other such span fails now."""
    if len(splits) > 1 and markets.closed_between(*splits[-1].test):
        *earlier, before, last = splits
        splits = [*earlier, Split(before.train, Span(before.test.first, last.test.last))]
    for split in splits:
        markets.require_open(*split.test)
    return splits


def _plain_length(length: WindowLike | None) -> int | str | None:
    if isinstance(length, timedelta):
        return format_duration(parse_duration(length))
    return length if length is None or isinstance(length, str) else int(length)


def walk_forward(
    backtest: Tests,
    /,
    *,
    train: WindowLike | None = None,
    test: WindowLike | None = None,
    anchored: bool = False,
    population: int = 100,
    generations: int = 50,
    objective: Objective = "sharpe",
    combine: str = "mean",
    min_trades: int = 30,
    max_drawdown: float | None = None,
    pins: Mapping[str, object] | None = None,
    ranges: Mapping[str, tuple[object, object]] | None = None,
    patience: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
    engine: Engine | None = None,
    store: StorePath | None = None,
) -> WalkForwardRun:
    """Searches on `train` bars, trades the winner on the next `test` bars, moves on by `test`, and repeats.

    Both are numbers of bars or durations; by default half and a tenth of the span. With `anchored`, every training span
    starts at the first bar. The other options are those of `optimize`; the folds share `time_limit` equally.
    """
    settings = SearchSettings(
        population=population,
        generations=generations,
        objective=objective,
        combine=combine,
        min_trades=min_trades,
        max_drawdown=max_drawdown,
        seed=seed,
        pins=pins,
        ranges=ranges,
        patience=patience,
        time_limit=time_limit,
    )
    return finish(WalkForward(backtest, settings, train, test, anchored), engine, store)
