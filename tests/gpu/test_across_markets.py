"""Series across markets, and portfolios that use them, have the CPU's bits in every mode."""

from contextlib import closing

import pytest

from backtest import Engine
from features.compiler.evaluator import Evaluator
from features.cpu.backend import CpuBackend
from features.gpu.evaluator import GpuEvaluator
from features.gpu.parity import same_bits
from features.gpu.runtime import start_gpu
from features.series import bars_of
from tests.execution.support import assert_same_bits, on_cpu
from tests.support.bars import random_bars
from tests.support.panels import RANKED, across_markets, panel_of, ragged_basket, ranked_portfolio

pytestmark = pytest.mark.usefixtures("lasting_card")


@pytest.mark.parametrize("end", [None, "2024-02-20"], ids=["whole", "before some are listed"])
def test_features(end):
    panel = panel_of(ragged_basket(1, 7), references={"X": random_bars(0, 24 * 300)}, end=end)
    bars = bars_of(panel)
    series = [*across_markets(bars).values(), bars.market("X").close.shift(30)]
    with closing(GpuEvaluator(start_gpu(), panel)) as evaluator:
        assert same_bits(evaluator.compute(series), Evaluator(CpuBackend(panel)).compute(series))


@pytest.mark.parametrize(
    "mode",
    [{"workers": 2, "device": "cpu"}, {"workers": 2, "device": "cuda"}, {"gpus": "0", "workers_per_gpu": 1}],
    ids=["pool", "hybrid", "gpu worker"],
)
def test_a_portfolio(mode):
    test = ranked_portfolio()
    with Engine(**mode) as engine:
        table = test.run_many(RANKED, engine=engine)
    assert_same_bits(table, on_cpu(test, RANKED))
    assert table["trades"].min() > 10
    assert table["final_equity"].is_unique
