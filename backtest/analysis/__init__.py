"""What can be learnt from a finished backtest's trades and equity. No search calls it."""
