// Runs `trade` of one_market.py, whose translation stands above this, with a thread for each candidate.
// gpu.py spells out the market and the log, from their declarations. bits: [query, candidate, word].
KERNEL trade_all($market_parameters, $log_parameters, double cash, Word* bits, Int* starts, double* values,
                 Word* sides, double* tallies, Int candidates, Int queries, Int words, Int value_count) {
    Int each = thread_number();
    if (each >= candidates) return;
    py_trade($market, cash, {bits + each * words, queries, candidates * words}, {starts + each * queries, queries},
             {values, value_count}, {(SideSettings*)sides + 2 * each, 2}, (Tally*)tallies + each, $log);
}
