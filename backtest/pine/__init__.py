"""A strategy as a Pine script for TradingView. `script.py` puts it together."""
