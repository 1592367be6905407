// What the kernels generated from formulas have in common. Each has a thread for every candidate and bar.

// Neighbouring threads take neighbouring bars, so their reads and writes coalesce. Neighbouring blocks take the same
// bars for different candidates, so the rows that candidates share are fetched from memory once.
DEVICE Int my_candidate(Int candidates) { return blockIdx.x % unsigned(candidates); }
DEVICE Int my_bar(Int candidates) { return Int(blockIdx.x / unsigned(candidates)) * blockDim.x + threadIdx.x; }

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

// A warp votes on its 32 bars, and its last thread writes that half of a little-endian word. All 32 must call this.
DEVICE void write_bit(Word* strip, Int bar, bool holds) {
    unsigned votes = __ballot_sync(0xffffffffu, holds);
    if (bar % 32 == 31) reinterpret_cast<unsigned*>(strip)[bar / 32] = votes;
}

// How many bits of a strip are set before a bar's, or -1 if that bar's is clear. See `rank_lines`.
DEVICE Int rank_of(const Word* bits, const Int* ranks, Int strip, Int strips, Int words, Int bar) {
    bits += strip * words;
    Int word = bar >> 6;
    Word bit = 1ULL << (bar & 63);
    if (!(bits[word] & bit)) return -1;
    Int rank = ranks[word / LINE * strips + strip] + count_bits(bits[word] & (bit - 1));
    for (Int earlier = word & -LINE; earlier < word; ++earlier) rank += count_bits(bits[earlier]);
    return rank;
}
