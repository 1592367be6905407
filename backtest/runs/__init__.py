"""Whole runs: started from a request, advanced by a runner, and read back from the store. This is what `ui` calls."""

from backtest.analysis.equity import drawdowns
from backtest.analysis.trades import MonteCarlo, breakdown, monte_carlo, streaks
from backtest.backtester import Backtester
from backtest.market.data_source import DataSource
from backtest.market.flaws import describe_with_flaws
from backtest.market.market import Market
from backtest.market.markets import survivors_warning
from backtest.market.terms import Terms
from backtest.request import BacktestRequest, MarketRequest, Request
from backtest.runs.discovering import DISCOVERY_SIZE, DiscoveryRun, with_sides
from backtest.runs.exporting import dated_record, export, safe_csv, trades_csv, winner_record
from backtest.runs.going_live import pine_export, python_export, winner_pine, winner_python
from backtest.runs.heat_maps import heat_map_axes, stored_heat_map
from backtest.runs.origin import RunOrigin
from backtest.runs.own_equity import basket_orders_for, next_order_for
from backtest.runs.results import Run, WalkForwardRun
from backtest.runs.resuming import reopen, stored_backtester, stored_strategy, stored_terms
from backtest.runs.runner import Runner
from backtest.runs.summary import Summary, backtest_summary, plain, portfolio_figures, reuse_warnings
from backtest.search.search import MAX_PERMUTATIONS, Search, SearchSettings, Standing
from backtest.search.space import window_bounds
from backtest.simulation.basket_orders import BasketOrders, basket_orders, has_weights
from backtest.simulation.dropped_signals import CAUSES, explain_few_trades
from backtest.simulation.metrics import LOWER_IS_BETTER, same_metrics
from backtest.simulation.next_order import NextOrder, next_order
from backtest.simulation.result import Result, lot_note
from backtest.simulation.warm_up import warm_up
from backtest.store.database import StoreError
from backtest.store.reading import Store, StoredRun
from backtest.store.recording import versions
from backtest.store.results import PlottedResult, benchmark, plotted
from backtest.validation.checks import Evidence, Permutations
from backtest.validation.heat_map import HeatMap
from backtest.validation.splits import MAX_KEEP, Discovery, Holdout, WalkForward
from backtest.validation.verdict import BY_HAND, advise_on_trades

__all__ = [
    "BY_HAND",
    "CAUSES",
    "DISCOVERY_SIZE",
    "LOWER_IS_BETTER",
    "MAX_KEEP",
    "MAX_PERMUTATIONS",
    "BacktestRequest",
    "Backtester",
    "BasketOrders",
    "DataSource",
    "Discovery",
    "DiscoveryRun",
    "Evidence",
    "HeatMap",
    "Holdout",
    "Market",
    "MarketRequest",
    "MonteCarlo",
    "NextOrder",
    "Permutations",
    "PlottedResult",
    "Request",
    "Result",
    "Run",
    "RunOrigin",
    "Runner",
    "Search",
    "SearchSettings",
    "Standing",
    "Store",
    "StoreError",
    "StoredRun",
    "Summary",
    "Terms",
    "WalkForward",
    "WalkForwardRun",
    "advise_on_trades",
    "backtest_summary",
    "basket_orders",
    "basket_orders_for",
    "benchmark",
    "breakdown",
    "dated_record",
    "describe_with_flaws",
    "drawdowns",
    "explain_few_trades",
    "export",
    "has_weights",
    "heat_map_axes",
    "lot_note",
    "monte_carlo",
    "next_order",
    "next_order_for",
    "pine_export",
    "plain",
    "plotted",
    "portfolio_figures",
    "python_export",
    "reopen",
    "reuse_warnings",
    "safe_csv",
    "same_metrics",
    "stored_backtester",
    "stored_heat_map",
    "stored_strategy",
    "stored_terms",
    "streaks",
    "survivors_warning",
    "trades_csv",
    "versions",
    "warm_up",
    "window_bounds",
    "winner_pine",
    "winner_python",
    "winner_record",
    "with_sides",
]
