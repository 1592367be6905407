"""Write a strategy, backtest it, and evolve its parameters."""

from backtest.backtester import Backtest
from backtest.data import demo_bars, demo_basket, load_bars, load_universe
from backtest.errors import DeviceError, InputError, WorkerError
from backtest.execution.engine import Engine
from backtest.market.costs import Costs
from backtest.market.instruments import Instrument
from backtest.portfolio import Portfolio
from backtest.runs.discovering import discover
from backtest.runs.optimizing import optimize, walk_forward
from backtest.strategy.base import Strategy
from backtest.strategy.loading import load_strategy
from backtest.strategy.parameters import Choice, Condition, Float, Int, Window
from backtest.strategy.rules import Add, Exit, Level, Rules, Side, Target, Trail

__all__ = [
    "Add",
    "Backtest",
    "Choice",
    "Condition",
    "Costs",
    "DeviceError",
    "Engine",
    "Exit",
    "Float",
    "InputError",
    "Instrument",
    "Int",
    "Level",
    "Portfolio",
    "Rules",
    "Side",
    "Strategy",
    "Target",
    "Trail",
    "Window",
    "WorkerError",
    "demo_bars",
    "demo_basket",
    "discover",
    "load_bars",
    "load_strategy",
    "load_universe",
    "optimize",
    "walk_forward",
]
