"""The cash, and the equity curve as running sums. Rule numbers are those of docs/trading-rules.md."""

from backtest.simulation.prices import ROUNDING
from backtest.simulation.records import RUIN, Account, Log, Tally
from features.jit import step, unlikely

_DUST = 1e-200  # equity below this is none: sums of money would lose their digits, and returns with them


@step
def open_account(account: Account, bar: int, cash: float, log: Log) -> None:
    account.cash = cash
    account.bar = bar
    account.equity = cash
    account.peak = cash
    account.low = cash
    account.trough = 1.0
    if len(log.equity):
        log.equity[bar] = cash


@step
def is_lost(equity: float, cash: float) -> bool:
    """Rule 6: whether nothing but rounding is left of the cash that backed a position."""
    return equity <= lost_at(cash)


@step
def lost_at(cash: float) -> float:
    return max(ROUNDING * cash, _DUST)


@step
def book_trade(account: Account, pnl: float, reason: int) -> None:
    """Rule 6: ruin leaves nothing, and so does an exit that loses all."""
    account.cash = 0.0 if reason == RUIN or is_lost(account.cash + pnl, account.cash) else account.cash + pnl


@step
def mark(account: Account, bar: int, equity: float, log: Log) -> None:
    """Extends the curve to the close of `bar`. Equity takes its new value at once, and keeps it on any further bars."""
    if len(log.equity):
        for each in range(account.bar + 1, bar + 1):
            log.equity[each] = equity
    add_return(account, bar, equity)


@step
def add_return(account: Account, bar: int, equity: float) -> None:
    change = equity / account.equity - 1.0
    loss = min(change, 0.0)
    account.returns += change
    account.squared_returns += change * change
    account.squared_losses += loss * loss
    account.bar = bar
    account.equity = equity
    account.low = min(account.low, equity)
    if unlikely(equity > account.peak):
        account.trough = min(account.trough, account.low / account.peak)
        account.peak = equity
        account.low = equity


@step
def close_account(account: Account, bar: int, tally: Tally, log: Log) -> None:
    mark(account, bar, account.cash, log)
    tally.equity = account.cash
    tally.drawdown = 1.0 - min(account.trough, account.low / account.peak)
    tally.returns = account.returns
    tally.squared_returns = account.squared_returns
    tally.squared_losses = account.squared_losses
