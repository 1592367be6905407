"""Bailey and López de Prado's deflated Sharpe ratio. Sharpe ratios here are for one period, not annualized."""

import math
from statistics import NormalDist

import numpy as np

from backtest.validation.checks import DeflatedSharpe
from features.arrays import Floats

_NORMAL = NormalDist()


def expected_best(trials: int, variance: float) -> float:
    """The Sharpe ratio that the best of so many independent, worthless trials would be expected to show."""
    if trials < 2:
        return 0.0
    first, second = _NORMAL.inv_cdf(1 - 1 / trials), _NORMAL.inv_cdf(1 - 1 / (trials * math.e))
    return math.sqrt(variance) * ((1 - np.euler_gamma) * first + np.euler_gamma * second)


def deflated_sharpe(sharpe: float, hurdle: float, *, returns: int, skew: float, kurtosis: float) -> float:
    """The confidence that the true Sharpe ratio exceeds `hurdle`. A normal distribution's kurtosis is 3 here."""
    spread = 1 - skew * sharpe + (kurtosis - 1) / 4 * sharpe**2
    return _NORMAL.cdf((sharpe - hurdle) * math.sqrt((returns - 1) / spread)) if spread > 0 else math.nan


def deflate(
    returns: Floats, trial_sharpes: Floats, periods_a_year: float, trials: int | None = None
) -> DeflatedSharpe | None:
    """For a winner's returns among trials with these annual Sharpe ratios. None if its returns never vary.

    If those are only a sample, `trials` is how many there were.
    """
    if len(returns) < 2 or not np.ptp(returns) > 0:
        return None
    defined = trial_sharpes[np.isfinite(trial_sharpes)]
    trials = len(defined) if trials is None else trials
    hurdle = expected_best(trials, float(defined.var(ddof=1)) if len(defined) > 1 else 0.0)
    standard = (returns - returns.mean()) / returns.std()
    squares = standard * standard
    probability = deflated_sharpe(
        float(returns.mean() / returns.std(ddof=1)),
        hurdle / math.sqrt(periods_a_year),
        returns=len(returns),
        skew=float((squares * standard).mean()),
        kurtosis=float((squares * squares).mean()),
    )
    return DeflatedSharpe(probability, trials, hurdle)
