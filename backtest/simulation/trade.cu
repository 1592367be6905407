// Runs `_trade` of trade_loop.py, whose translation stands above this, with a thread for each candidate.
// bits: [query, candidate, word]. The other arrays are laid out as `trade_all` takes them.
KERNEL trade_all(double* open, double* high, double* low, double* close, double* time, double* funding, Int first,
                 Int last, double cash, double fee, double slippage, double borrow, double timeframe, double surcharge,
                 Word* bits, Int* starts, double* levels, double* sides, double* tallies, double* log, double* equity,
                 Int candidates, Int queries, Int words, Int level_count, Int settings, Int log_rows, Int equity_bars,
                 Int timed_bars) {
    Int each = thread_number(), bars = last + 1;
    if (each >= candidates) return;
    Market market{{open, bars}, {high, bars}, {low, bars}, {close, bars}, {time, timed_bars}, {funding, timed_bars},
                  first, last, cash, fee, slippage, borrow, timeframe, surcharge};
    py_trade(market, {bits + each * words, queries, candidates * words}, {starts + each * queries, queries},
             {levels, level_count}, {sides + each * 2 * settings, 2, settings},
             {tallies + each * TALLY_SIZE, TALLY_SIZE}, {log, log_rows, LOG_SIZE}, {equity, equity_bars});
}
