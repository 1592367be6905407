"""From a strategy and its parameters to signals, trades and metrics.

Each rule of docs/trading-rules.md is a few small steps over the records of `records`, which cite its number. A step is
given the cash, and owns no loop.

    orders      placing, reaching and ending an order    1, 3, 9, 10, 25, 31
    sessions    a session's end and its entries          23, 24
    sizing      quantities                               7, 12, 13, 21, 22, 27, 29
    levels      the stop, trail, targets and next add    3 to 5, 14, 27 to 29
    exits       what ends a position; the cooldown       2, 4, 6, 15, 23, 25, 26
    inside_bar  the order of events within a bar         11, 27, 30, 31
    fills       opening, changing and closing            7, 27, 29, 32
    money       worth, ruin and holding costs            13, 16, 17, 20, 22
    prices      touches, ticks, slippage and fees        4, 7, 10, 18, 19
    account     cash and the equity curve                6
    portfolio   the loop over a common clock             33, 34, 38, 39
    places      ranking signals                          35, 36
    ledger      the shared account                       37, 40
    weights     target weights                           41 to 43

`one_market` and `portfolio` are the two loops that call them. The second gives a step the position's share as the cash,
and two numbers in the position say what the other markets leave it. Both are exactly 0 on one market, so the two loops
give the same bits there. It takes about half a minute to compile, which only a portfolio pays.
"""
