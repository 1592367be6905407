import pytest

from backtest import Backtest, Costs, InputError, Instrument
from backtest.market.instruments import as_instrument
from backtest.market.terms import Terms
from tests.support.bars import candles


@pytest.mark.parametrize(
    ("given", "fee", "slippage"),
    [
        ({}, 5, 5),
        ({"minimum_fee": 1, "swap_long": 0.02}, 5, 5),
        ({"fee_per_unit": 0.62}, 0, 5),
        ({"fee_per_unit": 0, "slippage_ticks": 1}, 0, 0),
        ({"spread": " Spread "}, 5, 0),
        ({"fee_per_unit": 1, "fee_bps": 2, "spread": 0.1, "slippage_bps": 3}, 2, 3),
    ],
)
def test_basis_points_default_to_zero_beside_their_counterparts(given, fee, slippage):
    costs = Costs(**given)
    assert (costs.fee_bps, costs.slippage_bps) == (fee, slippage)
    assert Costs(**vars(costs)) == costs == Terms.of(given | {"tick": 1}).costs


@pytest.mark.parametrize(
    ("name", "tick_value"),
    [
        ("MES", 1.25),
        ("es", 12.5),
        ("NQ", 5),
        ("YM", 5),
        ("CL", 10),
        ("GC", 10),
        ("ZN", 15.625),
        ("6E", 6.25),
        ("6J", 6.25),
    ],
)
def test_a_known_future_has_its_published_tick_value(name, tick_value):
    known = as_instrument(name)
    assert (known.tick * known.point_value, known.lot, known.margin) == (pytest.approx(tick_value), 1, None)


def test_pairs_files_and_flags_that_refine_them(tmp_path):
    assert as_instrument("eur/usd") == Instrument(tick=0.00001, lot=1000)
    assert as_instrument("GBPJPY").tick == 0.001
    file = tmp_path / "mine.toml"
    file.write_bytes("\ufeffpoint_value = 5\r\ntick = 0.25\r\nlot = 1\r\nmargin = 2_400\r\n".encode())
    assert as_instrument(file) == Terms.of({"instrument": "MES", "margin": 2400}).instrument != as_instrument("MES")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Instrument(tick=0), "tick must be above zero"),
        (lambda: Instrument(point_value=None), "point_value must be a finite number"),
        (lambda: Costs(spread=-1), "spread must be at least 0"),
        (lambda: Costs(spread="close"), "extra column"),
        (lambda: Costs(swap_long=2), "as 0.02"),
        (lambda: Costs(fee_per_unit="1"), "fee_per_unit must be a finite number"),
        (lambda: as_instrument("MESS"), "Did you mean 'MES'"),
        (lambda: as_instrument(5), "must be an Instrument"),
        (lambda: as_instrument("absent.toml"), "Cannot read the instrument absent.toml"),
        (lambda: Backtest("ema_cross", candles([1, 2]), costs=Costs(slippage_ticks=1)), "needs the size of a tick"),
    ],
)
def test_bad_terms_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize(
    ("text", "message"), [("tik = 1", "Did you mean 'tick'"), ("tick = 0,25", "line 1"), ("lot = '1'", "lot")]
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        as_instrument(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("usual", "given", "bps"),
    [
        ({}, {"fee_per_unit": 1, "spread": 0.5}, (0, 0)),
        ({}, {"fee_per_unit": 1, "fee_bps": 2}, (2, 5)),
        ({"fee_bps": 10}, {"fee_per_unit": 1}, (10, 5)),
        ({"fee_bps": 5, "fee_per_unit": 2}, {"fee_per_unit": 1}, (5, 5)),
    ],
)
def test_a_run_s_default_costs_give_way_to_those_of_a_replay(usual, given, bps):
    costs = Terms.of(given, Terms.of(usual)).costs
    assert (costs.fee_bps, costs.slippage_bps) == bps
