"""What stands behind a Backtest."""

from backtest.backtester import backtester_of


def job_of(test):
    (job,) = backtester_of(test).jobs
    return job
