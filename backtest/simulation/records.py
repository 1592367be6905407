"""The records of the trade loop."""

TALLY_FIELDS = (
    *("equity", "drawdown", "returns", "squared_returns", "squared_losses", "trades", "wins"),
    *("gains", "losses", "trade_returns", "fees", "bars_held", "ambiguous", "refused"),
)
TALLY_SIZE = len(TALLY_FIELDS)
