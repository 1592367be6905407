"""The table of metrics."""

import math
from itertools import pairwise

import numpy as np


def ratio(a, b):
    return math.nan if b == 0 else float(a / b)


def metrics_of(out, years, buy_and_hold):
    equity = np.array(out.equity)
    r = np.array([after / before - 1 if before > 0 else 0.0 for before, after in pairwise(out.equity)])
    annual = math.sqrt(len(r) / years)
    deviation = np.std(r, ddof=1) if len(r) > 1 else math.nan
    with np.errstate(over="ignore"):
        cagr = float((equity[-1] / equity[0]) ** (1 / years) - 1)
    drawdown = float(np.max(1 - equity / np.maximum.accumulate(equity)))
    pnls = [trade["pnl"] for trade in out.trades]
    return {
        "final_equity": equity[-1],
        "total_return": equity[-1] / equity[0] - 1,
        "cagr": cagr,
        "volatility": deviation * annual,
        "sharpe": ratio(r.mean(), deviation) * annual,
        "sortino": ratio(r.mean(), math.sqrt(np.mean(np.minimum(r, 0) ** 2))) * annual,
        "max_drawdown": drawdown,
        "calmar": ratio(cagr, drawdown),
        "trades": len(pnls),
        "win_rate": ratio(sum(pnl > 0 for pnl in pnls), len(pnls)),
        "expectancy": ratio(sum(trade["return"] for trade in out.trades), len(pnls)),
        "profit_factor": ratio(sum(pnl for pnl in pnls if pnl > 0), -sum(pnl for pnl in pnls if pnl < 0)),
        "fees": out.fees,
        "exposure": sum(trade["bars"] for trade in out.trades) / len(r),
        "buy_and_hold_return": buy_and_hold,
        "ambiguous_bars": len(out.ambiguous),
    }
