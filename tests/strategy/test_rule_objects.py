"""What `Rules`, `Side` and `Level` accept and refuse."""

import math

import pytest

import features as f
from backtest import Add, Backtest, Exit, InputError, Level, Rules, Side, Target, Trail
from tests.support.bars import candles, random_bars
from tests.support.strategies import strategy_of

BARS = random_bars(1, 50)
NEAR = Level.distance(1)


def run(rules, bars=BARS):
    return Backtest(strategy_of(lambda kit, b: rules(b)), bars).run()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (lambda b: None, "must return Rules"),
        (lambda b: Side(True), "must return Rules"),
        (lambda b: Rules(), "long side, a short side or both"),
        (lambda b: Rules(long=b.close > 1), "takes a Side"),
        (lambda b: Rules(short=True), "takes a Side"),
        (lambda b: Rules(long=Side(True), require=b.close > 1), "plain True or False"),
        (lambda b: Rules(long=Side(True), plot=[b.close]), "plot takes a dict"),
        (lambda b: Rules(long=Side(True), plot={"x": "close"}), "Expected a series"),
        (lambda b: Rules(long=Side(True, limit=NEAR), bracket=True), "both sides need a limit or a trigger"),
        (lambda b: Rules(long=Side(True, limit=NEAR), short=Side(True), bracket=True), "both sides need"),
        (lambda b: Rules(long=Side(True), bracket="yes"), "bracket takes a plain True or False"),
    ],
)
def test_bad_rules_are_explained(rules, message):
    with pytest.raises(InputError, match=message):
        run(rules)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        (lambda b: Side(b.close), "Expected a condition"),
        (lambda b: Side(BARS.close > 1), "Expected a condition"),
        (lambda b: Side(True, exit=b.close - b.open), "Expected a condition"),
        (lambda b: Side(True, stop=95), r"stop must be Level\.price"),
        (lambda b: Side(True, target=b.high), r"target must be Level\.price"),
        (lambda b: Side(True, stop=Level.risk(1)), r"not Level\.risk"),
        (lambda b: Side(True, trail=Level.risk(1)), r"trail must be Level\.price"),
        (lambda b: Side(True, target=Level.risk(2)), "needs a stop"),
        (lambda b: Side(True, target=Level.risk(2), trail=Level.distance(1)), "needs a stop"),
        (lambda b: Side(True, stop=Level.fraction("2%")), "Expected a series"),
        (lambda b: Side(True, max_hold=0), "max_hold"),
        (lambda b: Side(True, max_hold=2.5), "max_hold"),
        (lambda b: Side(True, max_hold=b.volume), "max_hold"),
        (lambda b: Side(True, size=0), "size"),
        (lambda b: Side(True, size=1.01), "size"),
        (lambda b: Side(True, size=math.nan), "size"),
        (lambda b: Side(True, size="all"), "size"),
        (lambda b: Side(True, limit=b.low), r"limit must be Level\.price"),
        (lambda b: Side(True, trigger=Level.risk(1)), r"trigger must be Level\.price"),
        (lambda b: Side(True, limit=Level.price(1), trigger=Level.price(2)), "not both"),
        (lambda b: Side(True, expires=3), "needs one of those"),
        (lambda b: Side(True, limit=Level.price(1), expires=0), "Bad expires"),
        (lambda b: Side(True, risk=0.01), "needs a stop or a trail"),
        (lambda b: Side(True, stop=Level.distance(1), risk=1), r"Write 1% as 0\.01"),
        (lambda b: Side(True, stop=Level.distance(1), risk=0), "risk is a share"),
        (lambda b: Side(True, stop=Level.distance(1), risk=Level.risk(1)), "risk must be a finite number"),
        (lambda b: Side(True, leverage=0.5), "set size"),
        (lambda b: Side(True, leverage=101), "from 1 to 100"),
        (lambda b: Side(True, leverage=b.volume), "leverage must be a finite number"),
        (lambda b: Side(True, cooldown=-1), "Bad cooldown"),
        (lambda b: Side(True, cooldown=b.volume), "Bad cooldown"),
        (lambda b: Side(True, break_even=True), r"break_even must be Level\.price"),
        (lambda b: Side(True, break_even=Level.risk(1)), "needs a stop"),
        (lambda b: Side(True, quantity=0), "above 0"),
        (lambda b: Side(True, quantity=2, size=0.5), "replaces size"),
        (lambda b: Side(True, quantity=2, size=b.volume), "replaces size"),
        (lambda b: Side(True, quantity=b.volume, leverage=1), "replaces size"),
        (lambda b: Side(True, quantity=2, stop=NEAR, risk=0.01), "replaces size"),
        (lambda b: Side(True, fill="next"), "fill is"),
        (lambda b: Side(True, fill="close", limit=NEAR), "cannot wait"),
        (lambda b: Side(True, max_entries=1), "needs a session"),
        (lambda b: Side(True, exit=Exit(b.close)), "Expected a condition"),
        (lambda b: Side(True, exit=Exit(True, min_profit=b.close)), "min_profit"),
        (lambda b: Side(True, exit=Exit(True, min_hold=-1)), "Bad min_hold"),
        (lambda b: Side(True, target=[]), "from 1 to 8"),
        (lambda b: Side(True, target=[NEAR] * 9), "from 1 to 8"),
        (lambda b: Side(True, target=[NEAR, 110]), "target must be"),
        (lambda b: Side(True, target=Target(NEAR, share=50)), "Half is 0.5"),
        (lambda b: Side(True, target=Target(NEAR, after="soon")), "Bad after"),
        (lambda b: Side(True, target=[NEAR, Target(Level.risk(1))]), "needs a stop"),
        (lambda b: Side(True, trail=Trail(NEAR, after=3)), "after must be"),
        (lambda b: Side(True, trail=Trail(NEAR, after=Level.risk(1))), "needs a stop"),
        (lambda b: Side(True, trail=Trail(NEAR, after=NEAR), risk=0.01), "not there at the entry"),
        (lambda b: Side(True, add=NEAR), "takes an Add"),
        (lambda b: Side(True, add=Add(Level.price(90))), r"must be Level\.distance"),
        (lambda b: Side(True, add=Add(NEAR, times=101)), "times must be at most 100"),
        (lambda b: Side(True, add=Add(NEAR, scale=0)), "scale"),
        (lambda b: Side(True, add=Add(NEAR, against=b.close > 1)), "against takes a plain"),
    ],
)
def test_a_bad_side_is_explained(side, message):
    with pytest.raises(InputError, match=message):
        run(lambda b: Rules(long=side(b)))


def test_max_hold_may_be_a_duration():
    trades = run(lambda b: Rules(short=Side(True, max_hold="1h")), candles([100] * 9, freq="15min")).trades
    assert trades.bars.tolist() == [4, 3]


def test_a_side_that_is_kept_between_runs_follows_each_timeframe():
    always = Side(True, max_hold="1h")
    runs = [run(lambda b: Rules(long=always), candles([100] * 9, freq=freq)) for freq in ("15min", "30min")]
    assert [result.trades.bars[0] for result in runs] == [4, 2]


def test_expires_and_cooldown_may_be_durations_and_follow_each_timeframe():
    cooling = Side(True, max_hold=1, cooldown="1h")
    for freq, entries in (("15min", [1, 6]), ("30min", [1, 4, 7])):
        bars = candles([100] * 9, freq=freq)
        assert run(lambda b: Rules(long=cooling), bars).trades.entry_time.tolist() == list(bars.index[entries])
    for freq, trades in (("15min", 1), ("30min", 0)):
        bars = candles([100, 100, 100, 100, 90], volume=[1, 0, 0, 0, 0], freq=freq)
        result = run(lambda b: Rules(long=Side(b.volume > 0, limit=Level.price(95), expires="1h")), bars)
        assert len(result.trades) == trades


def test_a_plot_changes_no_number():
    plain = run(lambda b: Rules(long=Side(b.close > b.open, max_hold=2)))
    drawn = run(lambda b: Rules(long=Side(b.close > b.open, max_hold=2), plot={"ema": f.ema(b.close, 5), "level": 3}))
    assert len(plain.trades) > 0
    assert plain.trades.equals(drawn.trades)


def test_a_percentage_written_as_a_fraction_is_refused():
    with pytest.raises(InputError, match=r"Write 2% as 0\.02"):
        Rules(long=Side(True, stop=Level.fraction(2)))
