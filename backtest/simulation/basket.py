"""A job's markets as the portfolio loop takes them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backtest.simulation.job import Job, market_data
from backtest.simulation.portfolio_records import Basket, Listing
from backtest.simulation.tables import table_of

Move = Callable[[int, str, NDArray[Any]], Any]
"""Gives one of a market's arrays where the loop runs, from the market's number and the field's name."""


class BasketTables:
    """Its `basket` refers to arrays by their addresses, and so is valid for as long as this lives."""

    def __init__(
        self,
        job: Job,
        move: Move = lambda at, name, values: np.ascontiguousarray(values),
        address: Callable[[Any], int] = lambda array: array.ctypes.data,
    ) -> None:
        def moved(at: int, row: Any) -> Any:
            return row._replace(**{name: move(at, name, each) for name, each in row._asdict().items() if np.ndim(each)})

        listings = (Listing(market.times, market.is_delisted) for market in job.markets)
        self._markets = [moved(at, market_data(job, at)) for at in range(len(job.markets))]
        self._listings = [moved(at, listing) for at, listing in enumerate(listings)]
        tables = table_of(self._markets, address), table_of(self._listings, address)
        self.basket = Basket(*tables, *job.span, job.max_positions or 1, float(job.cash))
