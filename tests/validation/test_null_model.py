"""Copies keep drift, volatility, volume and clock, and lose all that could be predicted."""

import numpy as np
import pandas as pd
import pytest

from backtest import Backtest, Portfolio
from backtest.backtester import backtester_of
from backtest.validation.null_model import NullModel
from benchmarks import markets
from tests.support.bars import PRICES, random_bars


def real_and_copy(test, seed=0):
    """Each as a list of frames: the markets, and then the references."""
    real = backtester_of(test).markets
    return [
        [pd.DataFrame(market.columns, market.times) for market in (*each.members, *each.references)]
        for each in (real, NullModel(real).copy(np.random.default_rng(seed)))
    ]


def returns(bars):
    return bars.close / bars.open - 1


@pytest.mark.parametrize("price", [1000, -1000])
def test_a_copy_is_the_same_bars_with_half_of_them_upside_down(price):
    (old,), (new,) = real_and_copy(Backtest("ema_cross", random_bars(1, 2000, price=price), start="2024-01-05"))
    assert new[:97].equals(old[:97])
    assert new.drop(columns=PRICES).equals(old.drop(columns=PRICES))
    assert (new.high >= new[PRICES].max(axis=1)).all()
    assert (new.low <= new[PRICES].min(axis=1)).all()

    def moves(bars):
        parts = {"gap": bars.open - bars.close.shift(), "body": bars.close - bars.open, "range": bars.high - bars.low}
        bases = {"gap": bars.close.shift(), "body": bars.open, "range": bars.open}
        return pd.DataFrame({name: each / bases[name] if price > 0 else each for name, each in parts.items()})[97:]

    old, new = moves(old), moves(new)
    assert new.sum()[:2].tolist() == pytest.approx(old.sum()[:2].tolist())
    assert new.abs().corrwith(old.abs()).min() > 0.99
    assert abs(new.body.corr(old.body)) < 0.1


def test_a_copy_loses_a_planted_edge():
    (old,), (new,) = real_and_copy(Backtest("ema_cross", markets.with_spikes(20, 8000, 0)))
    after = (old.volume > 4).shift(fill_value=False)
    real, copied = (returns(each).corr(after) * 8000**0.5 for each in (old, new))
    assert (real > 4, abs(copied) < 2.5) == (True, True)


def test_nights_keep_their_own_drift_and_no_gap_appears_by_day():
    (old,), (new,) = real_and_copy(Backtest("ema_cross", markets.with_nights(300, 0)))
    old, new = ((each.open / each.close.shift() - 1).to_numpy().reshape(-1, 7) for each in (old, new))
    assert not new[:, 1:].any()
    assert new[1:, 0].sum() == pytest.approx(old[1:, 0].sum())


@pytest.mark.parametrize("price", [1000, -1000])
def test_an_extra_price_keeps_its_distance_from_the_close_and_other_columns_stay(price):
    bars, noise = random_bars(1, 500, price=price), np.random.default_rng(0).normal(size=500)
    bars = bars.assign(mark=(bars.close + noise).mask(noise > 2), funding=noise / 1e4, mood=abs(price) + 20 * noise)
    (old,), (new,) = real_and_copy(Backtest("ema_cross", bars))
    relate = np.divide if price > 0 else np.subtract
    assert relate(new.mark, new.close).tolist() == pytest.approx(relate(old.mark, old.close).tolist(), nan_ok=True)
    assert new[["funding", "mood"]].equals(old[["funding", "mood"]])


def test_markets_and_references_still_move_together_across_gaps_and_zones():
    basket = markets.basket(600, 0)
    index = basket.pop("M7").shift(freq="14h30min")
    weekly = index.resample("7D").agg({"open": "first", "high": "max", "low": "min", "close": "last"})
    old, new = real_and_copy(Portfolio(markets.Rotation, basket, references={"daily": index, "weekly": weekly}))

    def table(frames):
        return pd.concat([returns(each).set_axis(each.index.normalize()) for each in frames[:-1]], axis=1, sort=True)

    assert table(new).corr().to_numpy() == pytest.approx(table(old).corr().to_numpy(), abs=0.03)
    assert max(abs(returns(one).corr(returns(other))) for one, other in zip(old, new, strict=True)) < 0.25


def test_a_basket_keeps_its_rise_and_loses_its_leaders():
    basket = {name: bars for name, bars in markets.basket(500, 0).items() if len(bars) == 500}
    basket["M0"] = basket["M0"].mul(1.004 ** np.arange(1, 501), axis=0).assign(open=lambda b: b.close.shift().bfill())
    basket["M0"] = basket["M0"].assign(high=lambda b: b[PRICES].max(axis=1), low=lambda b: b[PRICES].min(axis=1))
    old, new = (
        [returns(bars)[1:].sum() for bars in each] for each in real_and_copy(Portfolio(markets.Rotation, basket))
    )
    assert sum(new) == pytest.approx(sum(old))
    assert old[0] > max(old[1:]) > 0
    assert new[0] < old[0] / 2
