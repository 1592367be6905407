// Runs `trade` of one_market.py, whose translation stands above this, with a thread for each candidate.
// gpu.py spells out the market and the log, from their declarations, and describes the tables of signals.
// `saved` carries each candidate's progress from one slice of the bars to the next.
KERNEL trade_all($market_parameters, $log_parameters, const Int* strips, Int* starts, const Int* values, Word* sides,
                 double* tallies, Int queries, Int candidates, double cash, Word* saved, Int first, Int stop) {
    Int each = thread_number();
    if (each >= candidates) return;
    MarketData market = $market;
    Log log = $log;
    Vector<Int> own{starts + each * queries, queries};
    Progress progress{};
    if (first == market.first) py_begin(market, cash, own, {(SideSettings*)sides + 2 * each, 2}, &progress, log);
    else progress = ((Progress*)saved)[each];
    py_trade(market, {strips + each * queries}, own, ((Vector<double>*)values)[each], &progress, stop,
             (Tally*)tallies + each, log);
    ((Progress*)saved)[each] = progress;
}
