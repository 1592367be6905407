// Runs `trade_portfolio` of portfolio.py, whose translation stands above this, with a thread for each of `threads`
// candidates from `first` on. bits: [query, candidate, market, word]. holdings: [thread, market]. lists: [thread, 3, market].
KERNEL trade_all_portfolios($basket_parameters, $log_parameters, Word* bits, Int* starts, double* values, Word* sides,
                            double* tallies, Int candidates, Int queries, Int words, Int value_count,
                            Word* holdings, Int* lists, Int markets, Int first, Int threads) {
    Int thread = thread_number(), each = first + thread;
    if (thread >= threads) return;
    Int* own = lists + 3 * thread * markets;
    Book book{$basket,
              {{bits + each * markets * words, queries, candidates * markets * words}, words},
              {starts + each * markets * queries, markets, queries},
              {values, value_count},
              {(Holding*)holdings + thread * markets, markets},
              {own, markets}, {own + markets, markets}, {own + 2 * markets, markets}};
    py_trade_portfolio(book, {(SideSettings*)sides + 2 * each, 2}, (Tally*)tallies + each, $log);
}
