"""What a trader writes: parameters and rules. These names are for `ui`, which lists, describes and loads strategies."""

from backtest.strategy.base import Params, describe_strategy, parameters_of, window_names
from backtest.strategy.code import StrategyCode, as_bytes, code_of
from backtest.strategy.conditions.blocks import FAMILIES
from backtest.strategy.loading import DEFAULT_STRATEGY, DISCOVERY_TEMPLATE, builtin_names
from backtest.strategy.parameters import Parameter, Value, describe_parameter, parse_value

__all__ = [
    "DEFAULT_STRATEGY",
    "DISCOVERY_TEMPLATE",
    "FAMILIES",
    "Parameter",
    "Params",
    "StrategyCode",
    "Value",
    "as_bytes",
    "builtin_names",
    "code_of",
    "describe_parameter",
    "describe_strategy",
    "parameters_of",
    "parse_value",
    "window_names",
]
