"""Monthly returns."""

import calendar

import numpy as np
import pandas as pd

from features.trading_dates import date_index


def monthly_returns(equity: pd.Series) -> pd.DataFrame:
    """A row for each year: its months, and then the year. NaN where there are no bars, and after ruin."""
    months = date_index(equity.index).tz_localize(None).to_numpy().astype("datetime64[M]").astype(np.int64)
    years = np.arange(months[0] // 12, months[-1] // 12 + 1)
    table, values = np.full((len(years), 13), np.nan), equity.to_numpy()
    for periods, is_year in ((months, False), (months // 12, True)):
        last = np.append(np.flatnonzero(np.diff(periods)), len(periods) - 1)
        before = np.append(values[0], values[last[:-1]])
        growth = np.divide(values[last], before, out=np.full(len(last), np.nan), where=before > 0)
        table[months[last] // 12 - years[0], 12 if is_year else months[last] % 12] = growth - 1
    return pd.DataFrame(table, index=years + 1970, columns=[*calendar.month_abbr[1:], "Year"])
