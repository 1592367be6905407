"""From a strategy and its parameters to signals, trades and metrics."""
