// The parts of formulas that read rows. The interpreter and the fused kernels both call these.

DEVICE double shifted(Int row, double lag, Int bar) { return bar >= Int(lag) ? row_at(row)[bar - Int(lag)] : MISSING; }

// `table` and `second` each point at the addresses of a table's three rows; features/cpu/scans.py describes them.
DEVICE double window(Int op, Int row, double size, const Int* table, const Int* second, Int bar) {
    Int length = Int(size), block = 1LL << (63 - __clzll(length));
    Int oldest = bar - length + 1, anchor = bar & -block;
    if (oldest < 0) return MISSING;
    int back = anchor - oldest >= block ? 2 : 1;
    return py_join(op, row_at(row)[bar], row_at(row)[anchor], row_at(table[back])[oldest], row_at(table[0])[bar],
                   row_at(second[back])[oldest], row_at(second[0])[bar], size);
}

// An average at one bar, from the checkpoint before it. `smooth` in scans.cu writes those.
DEVICE double replayed(Int row, Int source, double weight, Int bar) {
    const double *checkpoints = row_at(row), *x = row_at(source);
    Int ready = Int(checkpoints[0]), start = bar & -LINE;
    if (bar < ready) return MISSING;
    double state = start <= ready ? checkpoints[1] : checkpoints[HEADER + bar / LINE], value = state;
    for (Int each = python_max(start, ready + 1); each <= bar; ++each) value = advance(state, x[each], weight);
    return value;
}
