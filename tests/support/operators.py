"""One use of every public operator, for the properties that all of them must have."""

import numpy as np

import features as f


@f.indicator
def running_peak(values, floor):
    return np.fmax.accumulate(np.fmax(values, floor))


def every_use(bars, n):
    """Series by the name of the function that makes them; one of several parts has a dot in its name."""
    x, heavy = bars.close, bars.volume > 70
    uses = {
        **{name: getattr(f, name)(x) for name in ("abs", "log", "sqrt", "rank", "market_mean", "market_sum")},
        **{name: getattr(f, name)(x, bars.open) for name in ("minimum", "maximum", "cross_above", "cross_below")},
        **{name: getattr(f, name)(bars) for name in ("true_range", "obv", "heikin_ashi", "pivots")},
        **{name: getattr(f, name)(bars, tz="Asia/Kolkata") for name in ("minute", "hour", "weekday", "vwap")},
        **{name: getattr(f, name)(bars, tz="Pacific/Honolulu") for name in ("day", "month")},
        **{name: getattr(f, name)(x, n) for name in ("linreg", "median", "percent_rank")},
        "where": f.where(heavy, x, 1),
        "bars_since": f.bars_since(heavy),
        "value_when": f.value_when(heavy, x),
        "correlation": f.correlation(x, bars.volume, n),
        "macd": f.macd(x, n, n + 3, 2),
        "ichimoku": f.ichimoku(bars, 2, n, n + 3, n),
        "sar": f.sar(bars, 0.1 / n),
        "indicator": running_peak(f.sma(x, n), 90.0),
    }
    for name in "shift sma sum ema wma hma std zscore rsi roc highest lowest bollinger".split():  # noqa: SIM905
        uses[name] = getattr(f, name)(x, n)
    for name in ("atr", "adx", "dmi", "cci", "mfi", "keltner", "donchian", "stochastic", "supertrend", "williams_r"):
        uses[name] = getattr(f, name)(bars, n)
    parts = {name: each._asdict() if isinstance(each, tuple) else {"": each} for name, each in uses.items()}
    return {f"{name}.{part}": series for name, each in parts.items() for part, series in each.items()}


def of_a_session(bars, n):
    night = bars.session("21:30-04:00", tz="Asia/Kolkata")
    parts = {name: getattr(night, name) for name in ("active", "first", "last", "minutes", "open", "high", "low")}
    parts |= {"vwap": f.vwap(bars, session=night), "atr": f.atr(night.bars, n), "volume": night.bars.volume.shift()}
    return {f"session {name}": series for name, series in parts.items()}


def on_two_timeframes(bars, n):
    longer = {f"3h {name}": series for name, series in every_use(bars.resample("3h"), n).items()}
    longer |= of_a_session(bars, n)
    return every_use(bars, n) | longer | {"mixed": f.sma(bars.close - f.ema(bars.resample("1d").close, 2), n)}
