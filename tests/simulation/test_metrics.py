"""Every metric on worked examples."""

import math
import statistics

import pandas as pd
import pytest
from backtesting.test import EURUSD

from backtest import Backtest, Costs
from tests.support.bars import candles
from tests.support.strategies import strategy_of

FREE = Costs(fee_bps=0, slippage_bps=0)
HALF_YEAR = "4383h"


def run(bars, side="long", cash=100):
    """Enters after a volume of 1, and leaves after a volume of 2."""
    strategy = strategy_of(lambda kit, b: kit.Rules(**{side: kit.Side(b.volume == 1, exit=b.volume == 2)}))
    return Backtest(strategy, bars, costs=FREE, cash=cash).run()


def missing(result):
    return {name for name, value in result.metrics.items() if math.isnan(value)}


def test_every_metric():
    rows = [8, (10, 12, 10, 12), 15, 20, (20, 20, 12, 12), 16, 10]
    result = run(candles(rows, volume=[1, 2, 0, 1, 2, 0, 0], freq=HALF_YEAR))
    r = [0.2, 0.25, 0, -0.4, 1 / 3, 0]
    cagr = 1.2 ** (1 / 3) - 1
    assert result.equity.tolist() == [100, 120, 150, 150, 90, 120, 120]
    assert result.metrics == pytest.approx(
        {
            "final_equity": 120,
            "total_return": 0.2,
            "cagr": cagr,
            "volatility": statistics.stdev(r) * math.sqrt(2),
            "sharpe": statistics.mean(r) / statistics.stdev(r) * math.sqrt(2),
            "sortino": statistics.mean(r) / math.sqrt(0.16 / 6) * math.sqrt(2),
            "max_drawdown": 0.4,
            "calmar": cagr / 0.4,
            "trades": 2,
            "win_rate": 0.5,
            "expectancy": (0.5 - 0.2) / 2,
            "profit_factor": 50 / 30,
            "fees": 0,
            "exposure": 2 / 6,
            "buy_and_hold_return": 0.25,
            "ambiguous_bars": 0,
        },
        rel=1e-12,
    )


def test_100_to_121_in_two_years_is_ten_percent_a_year():
    result = run(candles([100, 100, 90, 130, 121], volume=1, freq=HALF_YEAR))
    assert result.metrics["cagr"] == pytest.approx(0.10, rel=1e-12)


def test_currency_bars_are_annualized_by_the_bars_present():
    result = run(EURUSD.assign(Volume=1))
    r = result.equity.pct_change().dropna()
    per_year = len(r) / ((EURUSD.index[-1] - EURUSD.index[0]) / pd.Timedelta(days=365.25))
    assert per_year < 6_500
    assert result.metrics["volatility"] == pytest.approx(r.std() * math.sqrt(per_year), rel=1e-10)
    assert result.metrics["sharpe"] == pytest.approx(r.mean() / r.std() * math.sqrt(per_year), rel=1e-10)


def test_without_trades_every_ratio_with_a_zero_divisor_is_missing():
    result = run(candles([100, 90, 110], volume=[0, 0, 1]))
    assert missing(result) == {"sharpe", "sortino", "calmar", "win_rate", "expectancy", "profit_factor"}
    present = {name: value for name, value in result.metrics.items() if value and name not in missing(result)}
    assert present == pytest.approx({"final_equity": 100, "buy_and_hold_return": 0.1})


def test_without_losses_the_ratios_over_them_are_missing_and_not_infinite():
    assert missing(run(candles([100, 100, 110], volume=1, freq=HALF_YEAR))) == {"sortino", "calmar", "profit_factor"}


def test_one_return_has_no_deviation():
    assert missing(run(candles([100, (100, 100, 90, 90)], volume=1, freq=HALF_YEAR))) == {"volatility", "sharpe"}


def test_a_trade_that_breaks_even_is_no_win():
    assert run(candles([100, 100, 100], volume=1)).metrics["win_rate"] == 0


def test_a_first_close_of_zero_has_no_buy_and_hold_return():
    assert "buy_and_hold_return" in missing(run(candles([0, 1, 2], volume=[0, 0, 1])))


def test_the_cash_is_the_first_peak():
    result = run(candles([100, (100, 100, 50, 80), 90], volume=1))
    assert result.metrics["max_drawdown"] == pytest.approx(0.2)


def test_after_ruin_equity_and_returns_are_zero():
    result = run(candles([100, 100, 250, 100, 50], volume=1, freq=HALF_YEAR), side="short")
    assert result.equity.tolist() == [100, 100, 0, 0, 0]
    expected = {"total_return": -1, "cagr": -1, "max_drawdown": 1, "volatility": 0.5 * math.sqrt(2), "trades": 1}
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected)
