import itertools
import math

import numpy as np
import pandas as pd
import pytest

from backtest.validation import overfitting
from backtest.validation.bootstrap import bootstrap_intervals
from backtest.validation.deflated_sharpe import deflate, deflated_sharpe, expected_best


def overfitting_probability(returns, blocks=overfitting.BLOCKS):
    return overfitting.overfitting_probability([overfitting.block_sums(each, blocks) for each in returns])


def test_bailey_and_lopez_de_prados_example():
    hurdle = expected_best(100, 0.5 / 250)
    assert hurdle == pytest.approx(0.1132, abs=5e-5)
    probability = deflated_sharpe(2.5 / math.sqrt(250), hurdle, returns=1250, skew=-3, kurtosis=10)
    assert probability == pytest.approx(0.9004, abs=5e-5)


def test_deflation_takes_its_moments_from_the_returns_and_its_variance_from_the_trials():
    rng = np.random.default_rng(0)
    returns, trials = pd.Series(0.0112 - rng.exponential(0.01, 3000)), rng.normal(0, 0.7, 100)
    found = deflate(returns.to_numpy(), np.append(trials, np.nan), 250)
    hurdle = expected_best(100, trials.var(ddof=1) / 250)
    moments = {"returns": 3000, "skew": returns.skew(), "kurtosis": returns.kurt() + 3}
    assert found.probability == pytest.approx(deflated_sharpe(returns.mean() / returns.std(), hurdle, **moments), 1e-3)
    assert 0.05 < found.probability < 0.95
    assert (found.trials, found.sharpe_by_luck) == (100, pytest.approx(hurdle * math.sqrt(250)))


def test_overfitting_probability_is_the_papers_procedure():
    returns = np.random.default_rng(1).normal(0, 1, (12, 120))
    blocks, logits = np.split(returns, 6, axis=1), []
    for half in itertools.combinations(range(6), 3):
        inside, outside = (
            np.hstack([b for k, b in enumerate(blocks) if (k in half) == side]) for side in (True, False)
        )
        winner = np.argmax(inside.mean(axis=1) / inside.std(axis=1))
        place = pd.Series(outside.mean(axis=1) / outside.std(axis=1)).rank()[winner] / 13
        logits.append(math.log(place / (1 - place)))
    assert 0 < overfitting_probability(returns, 6) == np.mean(np.array(logits) < 0) < 1


def test_overfitting_is_about_half_for_noise_and_nil_for_a_real_winner():
    noise = np.random.default_rng(2).normal(0, 1, (40, 20, 400))
    assert np.mean([overfitting_probability(each, 8) for each in noise]) == pytest.approx(0.5, abs=0.1)
    noise[0, 3] += 0.5
    assert overfitting_probability(noise[0]) < 0.01


def test_bootstrap_intervals_are_those_of_curves_rebuilt_bar_by_bar():
    returns = np.random.default_rng(3).normal(0.001, 0.02, 600)
    found = bootstrap_intervals(returns, 20.0, 365, np.random.default_rng(4))
    drawn = returns.reshape(30, 20)[np.random.default_rng(4).integers(30, size=(1000, 30))].reshape(1000, 600)
    curves = np.cumprod(np.hstack([np.ones((1000, 1)), 1 + drawn]), axis=1)
    expected = {
        "total_return": curves[:, -1] - 1,
        "sharpe": drawn.mean(axis=1) / drawn.std(axis=1, ddof=1) * math.sqrt(365),
        "max_drawdown": (1 - curves / np.maximum.accumulate(curves, axis=1)).max(axis=1),
    }
    ends = {name: pytest.approx(list(np.quantile(values, [0.05, 0.95]))) for name, values in expected.items()}
    assert vars(found) == {"confidence": 0.9, **ends}


def test_the_sharpe_interval_holds_the_truth_about_nine_times_in_ten():
    rng = np.random.default_rng(5)
    intervals = [bootstrap_intervals(rng.normal(0.001, 0.01, 500), 0, 100, rng).sharpe for _ in range(200)]
    assert 0.83 < np.mean([low < 1 < high for low, high in intervals]) < 0.96


def test_flat_returns_have_no_statistics():
    assert deflate(np.zeros(100), np.ones(5), 365) is None
    assert bootstrap_intervals(np.zeros(100), 0, 365, np.random.default_rng(0)) is None
