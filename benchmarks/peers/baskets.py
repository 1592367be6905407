"""The examples' rotation in vectorbt and their dips in pybroker, written from the rules and sharing no code of ours."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pybroker
import talib
import vectorbt

from features.arrays import Floats

Candidate = Mapping[str, Any]
Trade = tuple[str, pd.Timestamp, pd.Timestamp]
"""Its market, entry and exit."""

_CHUNK = 16  # candidates in one call


class Rotation:
    """Target weights through `from_orders`, with a group of columns for each candidate.

    A market may miss bars, but not one at which an order is due.
    """

    def __init__(self, markets: Mapping[str, pd.DataFrame], cash: float, cost: float) -> None:
        table = pd.concat(dict(sorted(markets.items())), axis=1, sort=True)
        self._open, self._close = (table.xs(name, axis=1, level=1).to_numpy() for name in ("open", "close"))
        self._signals = np.flatnonzero(np.diff(pd.DatetimeIndex(table.index).month)[:-1]) + 1
        has_bar = np.isfinite(self._close)
        self._own_bars = has_bar.cumsum(axis=0) - 1
        self._own_closes = np.take_along_axis(self._close, np.argsort(~has_bar, axis=0, kind="stable"), axis=0)
        self._is_last = has_bar & (self._own_bars == self._own_bars[-1])  # a position is closed at that close
        self._price, self._cash, self._cost = np.where(self._is_last, self._close, self._open), cash, cost

    def run(self, candidates: Sequence[Candidate]) -> Floats:
        """The final equity, the Sharpe ratio and the largest drawdown of each."""
        return np.vstack([self._run(candidates[at : at + _CHUNK]) for at in range(0, len(candidates), _CHUNK)])

    def _run(self, chunk: Sequence[Candidate]) -> Floats:
        close, price = (np.tile(each, len(chunk)) for each in (self._close, self._price))
        sizes = np.hstack([self._weights(each["lookback"], each["top"]) for each in chunk])
        portfolio = vectorbt.Portfolio.from_orders(
            close,
            sizes,
            size_type="targetpercent",
            price=price,
            val_price=price,
            fees=self._cost,
            slippage=self._cost,
            init_cash=self._cash,
            cash_sharing=True,
            call_seq="auto",
            group_by=np.repeat(np.arange(len(chunk)), self._close.shape[1]),
            max_orders=int(np.isfinite(sizes).sum()),
        )
        value = pd.DataFrame(portfolio.value())
        returns = value.vbt.to_returns().vbt.returns(freq="1D", year_freq="252D")
        return np.column_stack([value.iloc[-1], returns.sharpe_ratio(), -returns.max_drawdown()])

    def _weights(self, lookback: int, top: int) -> Floats:
        at, sizes = self._signals, np.full(self._close.shape, np.nan)
        back = self._own_bars[at] - lookback
        rises = np.where(back >= 0, self._close[at] / np.take_along_axis(self._own_closes, back, axis=0), np.nan)
        ranks = np.argsort(np.argsort(-rises, axis=1, kind="stable"), axis=1)
        sizes[at + 1] = np.where((ranks < top) & np.isfinite(rises), 0.96 / top, 0.0)
        sizes[self._is_last] = 0.0
        return np.where(np.isfinite(self._close), sizes, np.nan)


class Dips:
    """It sizes a position at the signal's close, so only which trades are made, and when, compares with ours."""

    def __init__(self, markets: Mapping[str, pd.DataFrame], index: pd.DataFrame, cash: float, places: int) -> None:
        self._markets, self._index, self._places = markets, index["close"], places
        self._config = pybroker.StrategyConfig(initial_cash=cash, enable_fractional_shares=True, round_fill_price=False)
        pybroker.register_columns("rsi", "is_rising")
        pybroker.disable_logging()
        pybroker.disable_progress_bar()

    def trades(self, params: Candidate) -> set[Trade]:
        """Those that a signal closed."""

        def decide(context: Any) -> None:
            if context.long_pos():
                if context.rsi[-1] > params["recovered"]:
                    context.sell_all_shares()
                    context.sell_fill_price = pybroker.PriceType.OPEN
            elif context.is_rising[-1] and context.rsi[-1] < params["oversold"]:
                context.buy_shares = context.calc_target_shares(0.5 / self._places)  # so cash never decides
                context.buy_fill_price, context.long_score = pybroker.PriceType.OPEN, -context.rsi[-1]

        table = self._table(params["trend"])
        strategy = pybroker.Strategy(table, table["date"].min(), table["date"].max(), self._config)
        strategy.set_max_long_positions(self._places)
        strategy.add_execution(decide, list(self._markets))
        made = strategy.backtest().trades
        times = (made[name].dt.tz_localize("UTC") for name in ("entry_date", "exit_date"))
        return set(zip(made["symbol"], *times, strict=True))

    def _table(self, trend: int) -> pd.DataFrame:
        def is_rising(close: pd.Series) -> pd.Series:
            return close > talib.SMA(close.to_numpy(), trend)

        index, tables = is_rising(self._index), []
        for name, bars in self._markets.items():
            both = is_rising(bars["close"]) & index.reindex(bars.index, method="ffill", fill_value=False)
            columns: dict[str, Any] = {"rsi": talib.RSI(bars["close"].to_numpy(), 2), "is_rising": both.astype(float)}
            tables.append(bars.assign(symbol=name, date=pd.DatetimeIndex(bars.index).tz_localize(None), **columns))
        return pd.concat(tables, ignore_index=True)
