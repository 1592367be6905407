"""The commands. `backtest` takes a second to import, so the modules that `--help` reads import it inside functions."""
