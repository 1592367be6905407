"""One set of parameters on several markets, checked against backtests of each market alone."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import Backtest, Costs, Engine, InputError, Instrument, Int, Rules, Side, Strategy, optimize, walk_forward
from backtest.backtester import backtester_of
from backtest.errors import DataWarning
from backtest.execution import shared_job
from backtest.simulation.job import Job
from tests.support.bars import candles, random_bars

ALWAYS = random_bars(1, 1200, price=1000)
WEEKDAYS = random_bars(2, 1200, price=500).pipe(lambda bars: bars[bars.index.day_of_week < 5])
SMALL = {"population": 8, "generations": 2, "min_trades": 2, "seed": 1}


class Cross(Strategy):
    fast = Int(2, 10)
    slow = Int(11, 40)

    def rules(self, bars):
        up = f.ema(bars.close, self.fast) > f.ema(bars.close, self.slow)
        return Rules(long=Side(up, exit=~up))


@pytest.fixture(autouse=True)
def _few_shuffles(monkeypatch):
    monkeypatch.setattr("backtest.validation.timing.SHUFFLES", 3)


@pytest.fixture
def engine():
    return Engine(workers=1, device="cpu")


def pair(always=ALWAYS, **options):
    dear = Costs(fee_bps=9)
    return {"A": Backtest(Cross, always, **options), "W": Backtest(Cross, WEEKDAYS, costs=dear, **options)}


@pytest.mark.parametrize(("combine", "high", "low"), [("mean", np.mean, np.mean), ("worst", np.min, np.max)])
def test_trials_combine_the_markets_and_must_keep_the_limits_on_each(engine, combine, high, low):
    limits = {"min_trades": 22, "max_drawdown": 0.2, "population": 30}
    run = optimize(pair(), combine=combine, engine=engine, **SMALL | limits)
    trials, training = run.trials, pair(end=run.best.equity.index[-1])
    alone = [test.run_many(trials[["fast", "slow"]].to_dict("records")) for test in training.values()]
    assert trials.sharpe.to_numpy() == pytest.approx(high([each.sharpe for each in alone], axis=0))
    assert trials.max_drawdown.to_numpy() == pytest.approx(low([each.max_drawdown for each in alone], axis=0))
    keeps = np.array([(each.trades >= 22) & (each.max_drawdown <= 0.2) for each in alone])
    assert (keeps.any(axis=0) & ~keeps.all(axis=0)).any()
    assert trials.qualified.tolist() == keeps.all(axis=0).tolist()
    assert run.best.params == trials.loc[trials.sharpe[trials.qualified].idxmax(), ["fast", "slow"]].to_dict()


def test_a_function_scores_each_market_before_they_are_combined(engine):
    run = optimize(pair(), objective=lambda m: m["sharpe"] ** 2, engine=engine, **SMALL)
    squares = [each.best.metrics["sharpe"] ** 2 for each in run.markets.values()]
    assert run.history[-1]["best"] == pytest.approx(np.mean(squares))


def test_all_are_held_out_from_one_date_and_the_search_sees_nothing_after_it(engine):
    run = optimize(pair(), engine=engine, **SMALL)
    cut = ALWAYS.index[960]
    for name, each in run.markets.items():
        assert each.best.equity.equals(pair(end=ALWAYS.index[959])[name].run(run.best.params).equity)
        assert each.holdout.metrics == pair(start=cut)[name].run(run.best.params).metrics
    other = pd.concat([ALWAYS[:960], random_bars(9, 1200, price=1000)[960:]])
    assert optimize(pair(other), engine=engine, **SMALL).trials.equals(run.trials)


def test_the_portfolio_is_one_account_for_each_market_with_an_equal_share():
    params = {"fast": 3, "slow": 20}
    whole = backtester_of(pair(start="2024-01-06")).run(params)  # a Saturday
    halves = [test.run(params) for test in pair(start="2024-01-06", cash=5_000).values()]
    equity = pd.concat([each.equity for each in halves], axis=1, sort=True).ffill().fillna(5_000).sum(axis=1)
    trades, returns = pd.concat([each.trades for each in halves]), equity.pct_change().dropna()
    years = (equity.index[-1] - equity.index[0]) / pd.Timedelta(days=365.25)
    expected = {
        "final_equity": 10_000 + trades.pnl.sum(),
        "sharpe": returns.mean() / returns.std() * np.sqrt(len(returns) / years),
        "max_drawdown": (1 - equity / equity.cummax()).max(),
        "trades": len(trades),
        "win_rate": (trades.pnl > 0).mean(),
        "expectancy": trades["return"].mean(),
        "profit_factor": trades.pnl[trades.pnl > 0].sum() / -trades.pnl[trades.pnl < 0].sum(),
        "fees": sum(each.metrics["fees"] for each in halves),
        "buy_and_hold_return": np.mean([each.metrics["buy_and_hold_return"] for each in halves]),
    }
    assert {name: whole.metrics[name] for name in expected} == pytest.approx(expected)
    assert whole.equity.to_dict() == pytest.approx(equity.to_dict())
    assert whole.trades.entry_time.is_monotonic_increasing
    assert whole.trades.quantity[whole.trades.market == "W"].tolist() == pytest.approx(
        halves[1].trades.quantity.tolist()
    )
    assert next(backtester_of(pair(start="2024-01-06")).curves([params])).tolist() == whole.equity.tolist()


def test_each_market_walks_forward_with_its_own_equity(engine):
    run = walk_forward(pair(), train="20d", test="10d", engine=engine, **SMALL)
    for name, each in run.markets.items():
        cash = 10_000
        for fold in run.folds.itertuples():
            test = pair(start=fold.test_from, end=fold.test_to, cash=cash)[name]
            cash = test.run({"fast": fold.fast, "slow": fold.slow}).equity.iloc[-1]
        assert each.holdout.metrics["final_equity"] == cash
    assert run.holdout.equity.iloc[-1] == np.mean([each.holdout.equity.iloc[-1] for each in run.markets.values()])
    assert (1 + run.folds.test_total_return).prod() == pytest.approx(1 + run.holdout.metrics["total_return"])


def test_a_last_test_span_on_a_weekend_joins_the_one_before(engine):
    run = walk_forward(pair(end="2024-02-18"), train="19d", test="14d", engine=engine, **SMALL)
    assert run.folds.test_to.dt.strftime("%m-%d").tolist() == ["02-02", "02-18"]
    with pytest.raises(InputError, match="W has fewer than two bars from 2024-01-20 00:00"):
        walk_forward(pair(), train="19d", test="1d", engine=engine, **SMALL)


def test_a_ruined_market_stops_and_the_other_carries_on(engine, tmp_path):
    short = type("Short", (Strategy,), {"rules": lambda _, bars: Rules(short=Side(bars.close > 0))})
    prices = {"calm": [100] * 10 + [90] * 2, "wild": [100] * 6 + [300] * 6}
    tests = {
        name: Backtest(short, candles(each), costs=Costs(fee_bps=0, slippage_bps=0)) for name, each in prices.items()
    }
    run = walk_forward(tests, train=4, test=4, min_trades=0, engine=engine, store=tmp_path / "runs.db")
    assert run.holdout.equity.tolist() == [10_000] * 2 + [5_000] * 4 + [5_500] * 2
    assert run.folds.test_total_return.tolist() == pytest.approx([-0.5, 0.1])


def test_only_the_shared_span_is_traded_and_earlier_bars_warm_up():
    with pytest.warns(
        DataWarning, match=r"late starts at 2024-01-11 00:00 and early ends .* 24% of early, 21% of late"
    ):
        tester = backtester_of({"early": Backtest(Cross, ALWAYS[:1000]), "late": Backtest(Cross, ALWAYS[240:])})
    early = tester.run({}).by_market["early"]
    assert early.equity.equals(Backtest(Cross, ALWAYS[:1000], start="2024-01-11").run().equity)
    assert tester.markets.span_times[[0, -1]].equals(ALWAYS.index[[240, 999]])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: Backtest("ema_cross", ALWAYS), "different strategies"),
        (lambda: Backtest(Cross, ALWAYS[::4]), "--timeframe 4h"),
        (lambda: Backtest(Cross, ALWAYS, cash=5), "the same cash"),
        (lambda: Backtest(Cross, ALWAYS.shift(freq="100D")), "share too little time"),
        (lambda: Backtest(Cross, ALWAYS.shift(freq="30min")), "do not line up"),
        (lambda: ALWAYS, "a DataFrame under 'B'"),
    ],
)
def test_markets_that_do_not_go_together_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        optimize({"A": Backtest(Cross, ALWAYS), "B": other()})


def test_other_bad_input():
    for tests, options, message in [({}, {}, "empty"), ([], {}, "not list"), (pair(), {"combine": "best"}, "'worst'")]:
        with pytest.raises(InputError, match=message):
            optimize(tests, **options)


def test_workers_give_the_same_run_and_get_each_markets_bars_once(engine, monkeypatch):
    shared, share = [], shared_job.SharedJob.__init__
    monkeypatch.setattr(
        shared_job.SharedJob, "__init__", lambda self, job, *more: shared.append(job) or share(self, job, *more)
    )
    settings = SMALL | {"generations": 5}
    with Engine(workers=2, device="cpu") as pool:
        pooled = optimize(pair(), engine=pool, **settings)
    assert sum(isinstance(each, Job) for each in shared) == 2  # the rest is the verdict's own work
    assert pooled.trials.equals(optimize(pair(), engine=engine, **settings).trials)


class TwoUnits(Cross):
    def rules(self, bars):
        up = f.ema(bars.close, self.fast) > f.ema(bars.close, self.slow)
        return Rules(long=Side(up, exit=~up, quantity=2 if self.fast < 9 else None))


@pytest.mark.parametrize(
    ("strategy", "terms"),
    [(Cross, {"instrument": Instrument(lot=1)}), (Cross, {"costs": Costs(minimum_fee=4)}), (TwoUnits, {})],
)
def test_what_does_not_scale_with_the_cash_is_traded_with_each_markets_share(strategy, terms):
    bars = {"A": ALWAYS, "B": random_bars(2, 1200, price=500)}
    tester = backtester_of({name: Backtest(strategy, each, **terms) for name, each in bars.items()})
    whole = tester.run({})
    one, two = (Backtest(strategy, each, cash=5_000, **terms).run() for each in bars.values())
    assert whole.equity.tolist() == (one.equity + two.equity).tolist() == next(tester.curves([one.params])).tolist()
    assert whole.trades.quantity[whole.trades.market == "B"].tolist() == two.trades.quantity.tolist()
    assert whole.metrics["fees"] == one.metrics["fees"] + two.metrics["fees"]
    assert whole.metrics["exposure"] == (one.metrics["exposure"] + two.metrics["exposure"]) / 2


def test_a_quantity_that_the_defaults_do_not_have_is_never_scaled():
    class Sometimes(TwoUnits):
        fast = Int(2, 10, default=10)

    with pytest.raises(InputError, match="lot"):
        backtester_of({name: Backtest(Sometimes, ALWAYS) for name in "AB"}).run({"fast": 3})
