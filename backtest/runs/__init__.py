"""Whole runs: started from a request, advanced by a runner, and read back from the store. This is what `ui` calls."""

from backtest.backtester import Backtester
from backtest.market.data_source import DataSource
from backtest.market.flaws import describe_with_flaws
from backtest.market.terms import Terms
from backtest.request import BacktestRequest, Request
from backtest.runs.exporting import export, safe_csv, trades_csv, winner_record
from backtest.runs.resuming import reopen, stored_backtester, stored_strategy, stored_terms
from backtest.runs.runner import Runner
from backtest.runs.summary import Summary, backtest_summary, plain
from backtest.search.search import Search, SearchSettings
from backtest.search.space import window_bounds
from backtest.simulation.combined import buy_and_hold
from backtest.simulation.dropped_signals import CAUSES, explain_few_trades
from backtest.simulation.metrics import LOWER_IS_BETTER, same_metrics
from backtest.simulation.next_order import NextOrder, next_order
from backtest.simulation.result import Result, lot_note
from backtest.simulation.warm_up import warm_up
from backtest.store.database import StoreError
from backtest.store.reading import Store, StoredRun
from backtest.store.recording import versions
from backtest.store.results import PlottedResult, plotted
from backtest.validation.checks import Evidence
from backtest.validation.splits import Holdout, WalkForward
from backtest.validation.verdict import advise_on_trades

__all__ = [
    "CAUSES",
    "LOWER_IS_BETTER",
    "BacktestRequest",
    "Backtester",
    "DataSource",
    "Evidence",
    "Holdout",
    "NextOrder",
    "PlottedResult",
    "Request",
    "Result",
    "Runner",
    "Search",
    "SearchSettings",
    "Store",
    "StoreError",
    "StoredRun",
    "Summary",
    "Terms",
    "WalkForward",
    "advise_on_trades",
    "backtest_summary",
    "buy_and_hold",
    "describe_with_flaws",
    "explain_few_trades",
    "export",
    "lot_note",
    "next_order",
    "plain",
    "plotted",
    "reopen",
    "safe_csv",
    "same_metrics",
    "stored_backtester",
    "stored_strategy",
    "stored_terms",
    "trades_csv",
    "versions",
    "warm_up",
    "window_bounds",
    "winner_record",
]
