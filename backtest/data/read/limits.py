"""How much data is read. Anything larger is refused, so that it cannot exhaust the machine's memory."""

from backtest.errors import InputError

MAX_BYTES = 4 * 2**30  # of all files together, unpacked
MAX_DOCUMENT_BYTES = 2**30  # of JSON or a spreadsheet, which take many times their size once parsed
MAX_ROWS = 50_000_000
MAX_SHEET_CELLS = 50_000_000  # the empty ones between the first and the last included
MAX_FILES = 20_000
MAX_NESTING = 3  # archives inside archives
MAX_MARKET_BARS = 20_000_000  # of a portfolio: its markets times the bars of its clock. Each takes about 250 bytes


def check_limit(source: str, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        shown = f"{limit // 2**30} GiB" if unit == "bytes" and limit >= 2**30 else f"{limit:,} {unit}"
        size = " once unpacked" if unit == "bytes" else ""
        raise InputError(f"{source} is past the limit of {shown}{size}. Give a shorter span, or longer bars.")


def check_basket_size(markets: int, bars: int) -> None:
    if markets * bars > MAX_MARKET_BARS:
        raise InputError(
            f"{markets:,} markets times {bars:,} bars is past a portfolio's limit of {MAX_MARKET_BARS:,}. Give fewer "
            "markets, files of a shorter span, or longer bars with --timeframe."
        )
