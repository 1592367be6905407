// Runs `trade_portfolio` of portfolio.py, whose translation stands above this, with a thread for each of `threads`
// candidates from `lowest` on. The working memory lasts from one slice of the times to the next.
// ledgers: [thread]. holdings: [thread, market]. lists: [thread, 3, market].
KERNEL trade_all_portfolios($basket_parameters, $log_parameters, const Int* strips, Int* starts, const Int* values,
                            Word* sides, double* tallies, Int queries, Word* ledgers, Word* holdings, Int* lists,
                            Int markets, Int lowest, Int threads, Int first, Int stop) {
    Int thread = thread_number(), each = lowest + thread;
    if (thread >= threads) return;
    Int* own = lists + 3 * thread * markets;
    Book book{$basket,
              {strips + each * markets * queries, queries},
              {starts + each * markets * queries, markets, queries},
              ((Vector<double>*)values)[each],
              {(Holding*)holdings + thread * markets, markets},
              {own, markets}, {own + markets, markets}, {own + 2 * markets, markets}};
    Ledger ledger{};
    if (first > book.basket.first) ledger = ((Ledger*)ledgers)[thread];
    py_trade_portfolio(book, {(SideSettings*)sides + 2 * each, 2}, &ledger, first, stop, (Tally*)tallies + each, $log);
    ((Ledger*)ledgers)[thread] = ledger;
}
