"""Other markets, and ranks across markets, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

import features as f
from backtest import InputError
from tests.execution.support import assert_same_bits
from tests.support.bars import random_bars
from tests.support.panels import RANKED, across_markets, on_cpu, panel_of, ragged_basket, ranked_portfolio


def plain_across(own):
    """Each market at its latest bar, from its first to its last."""
    table = pd.DataFrame(own).sort_index(axis=1)
    for name, values in own.items():
        table[name] = values.reindex(table.index, method="ffill").where(table.index <= values.index[-1])
    ranks = table.rank(axis=1, ascending=False, method="first")
    return ranks, table.mean(axis=1), table.sum(axis=1, min_count=1)


@pytest.mark.parametrize("seed", range(4))
def test_a_ragged_basket(seed):
    frames = ragged_basket(seed, [5, 40][seed % 2])
    found = on_cpu(frames, across_markets)
    changes = {name: bars.close.diff(3) for name, bars in frames.items()}
    ranks, mean, total = plain_across(changes)
    smoothed = {name: ranks[name][bars.index].rolling(4).mean() for name, bars in frames.items()}
    second_ranks = plain_across(smoothed)[0]
    theirs = frames["M01"].close
    for name, bars in frames.items():
        expected = {
            "rank": ranks[name],
            "mean": mean,
            "sum": total,
            "rank of ranks": second_ranks[name],
            "their average": theirs.rolling(5).mean().reindex(bars.index, method="ffill"),
            "spread": (bars.close - theirs.reindex(bars.index, method="ffill")).rolling(3).mean(),
            "is it": pd.Series(float(name == "M01"), bars.index),
            "month": pd.Series(bars.index.month.astype(float), bars.index),
        }
        for column, values in expected.items():
            np.testing.assert_allclose(found[name][column], values[bars.index], atol=1e-9, err_msg=f"{name} {column}")
    assert ranks.max().max() > len(frames) / 2
    assert pd.DataFrame(changes).apply(lambda row: row.dropna().duplicated().any(), axis=1).any()  # there are ties


@pytest.mark.filterwarnings("ignore::features.errors.DataWarning")
def test_each_market_has_the_bits_that_it_has_alone():
    def define(bars):
        weekly = bars.resample("1w")
        return {
            "adx": f.adx(bars, 5),
            "z": f.zscore(bars.close, 9),
            "weekly": f.ema(weekly.high, 3),
            "sar": f.sar(bars),
        }

    frames = ragged_basket(1, 6)
    for name, table in on_cpu(frames, define).items():
        alone = f.build_features(frames[name], define, device="cpu")
        assert table.to_numpy().tobytes() == alone.to_numpy().tobytes()


@pytest.mark.filterwarnings("ignore::features.errors.DataWarning")
def test_each_market_keeps_its_calendar():
    import exchange_calendars

    def define(bars):
        return {"weekly": bars.resample("1w").close}

    calendars, frames = {"London": "XLON", "New York": "XNYS"}, {}
    for name, calendar in calendars.items():
        days = exchange_calendars.get_calendar(calendar).sessions_in_range("2024-06-03", "2025-07-31")
        frames[name] = random_bars(0, len(days)).set_axis(days.tz_localize("UTC").as_unit("ns"))
    for name, table in on_cpu(frames, define, calendar=calendars).items():
        pd.testing.assert_frame_equal(table, f.build_features(frames[name], define, calendar=calendars[name]))
    with pytest.raises(InputError, match="calendars differ"):
        on_cpu(frames, lambda bars: {"x": f.sma(bars.close, "4w")}, calendar=calendars)


@pytest.mark.parametrize("seed", range(2))
def test_neither_later_bars_nor_the_order_of_markets_change_a_value(seed):
    frames = ragged_basket(seed, 6)
    whole = on_cpu(frames, across_markets)
    for end in pd.bdate_range("2024-01-01", periods=200, tz="UTC")[[9, 77, 78, 150]]:
        changed = {
            name: bars.mul(np.where(bars.index > end, 3.0, 1.0), axis=0) for name, bars in reversed(frames.items())
        }
        for found in on_cpu(changed, across_markets), on_cpu(frames, across_markets, end=end):
            for name, table in whole.items():
                pd.testing.assert_frame_equal(found[name][:end], table[:end], check_exact=True)


def stamped(*times):
    """Bars whose close is their number, from 1."""
    index = pd.DatetimeIndex(times[0] if len(times) == 1 else times)
    index = index.tz_localize("UTC") if index.tz is None else index.tz_convert("UTC")
    return pd.DataFrame({"close": np.arange(1.0, len(index) + 1)}, index=index)


def days(time="00:00", tz="UTC", start="2024-03-04", count=15):
    return stamped(pd.bdate_range(f"{start} {time}", periods=count, tz=tz, normalize=False))


HOURS = stamped(pd.date_range("2024-03-04", periods=24 * 30, freq="1h"))
WEEKS = stamped("2024-03-04", "2024-03-11", "2024-03-19", "2024-03-25", "2024-04-01")  # one starts on a Tuesday
MONTHS = stamped("2023-12-01", "2024-01-02", *pd.date_range("2024-02-01", periods=14, freq="MS"))
LONG_DAYS = stamped(pd.date_range("2024-11-01", periods=6, tz="America/New_York"))
NOVEMBER = stamped(pd.date_range("2024-11-01", periods=24 * 6, freq="1h"))


@pytest.mark.parametrize(
    ("own", "other", "bar", "seen"),
    [
        # Daily bars meet by date, whichever zone is ahead.
        (days(tz="Asia/Tokyo"), days(tz="America/New_York"), "2024-03-04 15:00", "2024-03-05 05:00"),
        (days(tz="America/New_York"), days(tz="Asia/Tokyo"), "2024-03-05 05:00", "2024-03-04 15:00"),
        # A day is seen by the hour that closes with it, and not by the one before.
        (HOURS, days(), "2024-03-05 22:00", "2024-03-04"),
        (HOURS, days(), "2024-03-05 23:00", "2024-03-05"),
        (HOURS, days(tz="America/New_York"), "2024-03-06 03:00", "2024-03-04 05:00"),
        (HOURS, days(tz="America/New_York"), "2024-03-06 04:00", "2024-03-05 05:00"),
        (HOURS, days(), "2024-03-04 22:00", None),
        (NOVEMBER, LONG_DAYS, "2024-11-04 03:00", "2024-11-02 04:00"),  # the 3rd has 25 hours
        (NOVEMBER, LONG_DAYS, "2024-11-04 04:00", "2024-11-03 04:00"),
        # A day sees no hour of the next date, even if it is stamped with its close.
        (days(), HOURS, "2024-03-05", "2024-03-05 23:00"),
        (days("16:00", "America/New_York"), HOURS, "2024-03-05 21:00", "2024-03-05 23:00"),
        (days(tz="Asia/Tokyo"), HOURS, "2024-03-04 15:00", "2024-03-05 14:00"),
        (days(), WEEKS, "2024-03-08", None),
        (days(), WEEKS, "2024-03-11", "2024-03-04"),
        (WEEKS, days(count=30), "2024-03-19", "2024-03-22"),
        (days(start="2024-01-02", count=90), MONTHS, "2024-02-28", "2024-01-02"),
        (days(start="2024-01-02", count=90), MONTHS, "2024-02-29", "2024-02-01"),
        (MONTHS, days(start="2024-01-02", count=90), "2024-01-02", "2024-01-31"),
        (MONTHS, days(start="2024-01-02", count=90), "2024-02-01", "2024-02-29"),
    ],
)
def test_a_bar_is_seen_once_it_has_closed(own, other, bar, seen):
    table = f.build_features(own, lambda b: {"x": b.market("X").close}, references={"X": other}, device="cpu")
    expected = other.close[pd.Timestamp(seen, tz="UTC")] if seen else np.nan
    np.testing.assert_equal(table.x[pd.Timestamp(bar, tz="UTC")], expected)


def test_series_of_one_reference_stay_on_its_bars_until_they_meet_others():
    def of_hours(bars):
        return f.sma(bars.close - f.ema(bars.resample("4h").close, 3), 5)

    hours, own = random_bars(0, 24 * 20), random_bars(1, 20, freq="1D")
    found = f.build_features(own, lambda b: {"x": of_hours(b.market("X"))}, references={"X": hours})
    expected = f.build_features(hours, lambda b: {"x": of_hours(b)})
    assert found.x.tolist() == expected.x[23::24].tolist()


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda b: b.market("M1").close, "named 'M1'. Did you mean"),
        (lambda b: b.is_market("SPY"), "named 'SPY'. There are: M00, M01, M02"),
        (lambda b: b.market(3).close, "named 3"),
        (lambda b: b.resample("1w").market("M01").close, "before resample"),
        (lambda b: b.volume, "M02 have no 'volume'"),
        (lambda b: b.market("M02").volume, "of M02 have no 'volume'"),
        (lambda b: f.rank(3), "Expected a series"),
        (lambda b: f.indicator(lambda x: x - x.mean())(b.close), "(?s)looks into the future.*market M0"),
        (lambda b: f.indicator(lambda x: np.roll(x, -1))(b.market("M01").close), "(?s)future.*market M01"),
    ],
)
def test_mistakes_are_explained(define, message):
    frames = ragged_basket(0, 3)
    frames["M02"] = frames["M02"].drop(columns="volume")
    with pytest.raises(InputError, match=message):
        on_cpu(frames, lambda bars: {"x": define(bars)})


def test_a_row_has_room_for_a_reference_that_is_longer_than_all_the_markets():
    frames, hours = ragged_basket(0, 2), random_bars(0, 24 * 300)
    assert panel_of(frames, references={"X": hours}).size > 24 * 200
    found = on_cpu(frames, lambda b: {"x": f.highest(b.market("X").high, 24)}, references={"X": hours})
    for table in found.values():
        assert table.x.tolist() == hours.high.resample("1D").max()[table.index].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_ranking_only_for_the_bars_that_a_rebalance_reads_changes_nothing(seed):
    test = ranked_portfolio(seed)
    table = test.run_many(RANKED)
    assert_same_bits(table, test.run_many([each | {"dense": True} for each in RANKED]))
    assert table["trades"].min() > 5
    assert test.run(RANKED[3]).metrics == table.iloc[3].to_dict()
