import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Engine, InputError, Rules, Side, Strategy, optimize, walk_forward
from tests.support.bars import candles, random_bars

BARS = random_bars(2, 4000, price=1000)
SETTINGS = {"population": 10, "generations": 3, "min_trades": 3, "engine": Engine(workers=1, device="cpu")}


def walk(bars=BARS, strategy="rsi_reversion", **options):
    return walk_forward(Backtest(strategy, bars), **SETTINGS | {"train": 1500, "test": 700, "seed": 3} | options)


def positions(run, bars=BARS):
    columns = ("train_from", "train_to", "test_from", "test_to")
    return [tuple(bars.index.get_indexer(row)) for row in run.folds[list(columns)].to_numpy()]


def test_rolling_and_anchored_folds():
    rolling = [(0, 1499, 1500, 2199), (700, 2199, 2200, 2899), (1400, 2899, 2900, 3599), (2100, 3599, 3600, 3999)]
    assert positions(walk()) == rolling
    assert positions(walk(anchored=True)) == [(0, *fold[1:]) for fold in rolling]
    assert len(walk(train=None, test=None).folds) == 5


def test_durations_are_calendar_time_on_a_market_that_closes():
    weekdays = BARS[BARS.index.day_of_week < 5]
    folds = walk(weekdays, train="8w", test="4w").folds
    assert list(folds.test_from) == list(pd.date_range("2024-02-26", periods=4, freq="28D", tz="UTC"))
    assert set(folds.test_from - folds.train_from) == {pd.Timedelta(weeks=8)}


def test_each_fold_is_a_fresh_search_traded_on_warm_indicators():
    run, cash, curves, trades = walk(), 10_000, [], []
    for number, fold in run.folds.iterrows():
        training = Backtest("rsi_reversion", BARS, start=fold.train_from, end=fold.train_to)
        params = optimize(training, holdout=0, seed=2 + number, **SETTINGS).best.params
        assert fold[list(params)].to_dict() == params
        alone = Backtest("rsi_reversion", BARS, cash=cash, start=fold.test_from, end=fold.test_to).run(params)
        cash = alone.equity.iloc[-1]
        curves.append(alone.equity), trades.append(alone.trades)
    equity, trades = pd.concat(curves), pd.concat(trades, ignore_index=True)
    pd.testing.assert_series_equal(run.holdout.equity, equity, check_exact=True, check_freq=False)
    pd.testing.assert_frame_equal(run.holdout.trades, trades, check_exact=True)

    returns = equity.pct_change().dropna()
    expected = {
        "total_return": cash / 10_000 - 1,
        "sharpe": returns.mean() / returns.std() * np.sqrt(8766),
        "sortino": returns.mean() / np.sqrt((returns.clip(upper=0) ** 2).mean()) * np.sqrt(8766),
        "max_drawdown": (1 - equity / equity.cummax()).max(),
        "trades": len(trades),
        "win_rate": (trades.pnl > 0).mean(),
        "exposure": trades.bars.sum() / len(returns),
        "buy_and_hold_return": BARS.close.iloc[-1] / BARS.close.iloc[1500] - 1,
    }
    assert {name: run.holdout.metrics[name] for name in expected} == pytest.approx(expected)


def test_replacing_later_bars_changes_no_earlier_fold():
    run, changed = walk(), walk(pd.concat([BARS[:2900], random_bars(9, 4000, price=900)[2900:]]))
    pd.testing.assert_frame_equal(changed.folds[:2], run.folds[:2], check_exact=True)
    assert changed.folds.loc[3].train_sharpe == run.folds.loc[3].train_sharpe
    assert changed.folds.loc[3].test_total_return != run.folds.loc[3].test_total_return


def test_ruin_in_one_fold_ends_the_trading():
    class Short(Strategy):
        def rules(self, bars):
            return Rules(short=Side(True))

    run = walk(candles([100] * 13 + [300] * 17), Short, train=10, test=5, min_trades=0)
    assert list(run.holdout.trades.reason) == ["ruin"]
    assert list(run.holdout.equity[3:]) == [0] * 17
    assert run.folds.test_trades.isna().tolist() == [False, True, True, True]


@pytest.mark.parametrize(
    ("bad", "message"),
    [({"train": 4000}, "nothing to test on"), ({"test": 2}, "more than 1,000 folds"), ({"test": "soon"}, "'soon'")],
)
def test_bad_folds(bad, message):
    with pytest.raises(InputError, match=message):
        walk(**bad)


def test_months_are_the_calendar_s_and_do_not_drift():
    daily = random_bars(2, 540, price=1000, freq="B")  # from Monday 1 January 2024
    folds = walk(daily, train="1y", test="1mo", generations=1).folds
    assert list(folds.test_from) == list(pd.date_range("2025-01", "2026-01", freq="BMS", tz="UTC"))
    assert list(folds.train_from.dt.month) == list(folds.test_from.dt.month)
