// Kernels that must walk in order. The first five do what features/cpu/ does, in the same order of arithmetic.
// A thread uses every byte of each cache line that it walks through.

// One cache line. Rows are aligned and padded to whole lines.
struct alignas(16) Line { double at[LINE]; };

DEVICE double advance(double& state, double value, double weight) {
    bool present = fabs(value) < UNBOUNDED;
    state = present ? (value - state) * weight + state : state;
    return present ? state : MISSING;
}

// A thread for each job. rows: [job, `Stored.slots`], here and below; constants: [job, (length, weight)].
KERNEL smooth(const Int* rows, const double* constants, Int jobs, Int bars) {
    Int job = thread_number();
    if (job >= jobs) return;
    const double* x = row_at(rows[3 * job]);
    double* out = row_at(rows[3 * job + 2]);
    double length = constants[2 * job], weight = constants[2 * job + 1], state = 0.0;

    Int bar = 0;
    for (Int missing = Int(length); missing > 0 && bar < bars; ++bar) {
        double value = x[bar];
        if (fabs(value) < UNBOUNDED) {
            state += value;
            if (--missing == 0) state /= length;
        }
        out[bar] = missing ? MISSING : state;
    }
    for (; bar % LINE && bar < bars; ++bar) out[bar] = advance(state, x[bar], weight);
    if (bar >= bars) return;

    // The next line is on its way while this one is worked on. What lands in the padding is never used.
    Line next = *reinterpret_cast<const Line*>(x + bar);
    for (; bar < bars; bar += LINE) {
        Line line = next;
        if (bar + LINE < bars) next = *reinterpret_cast<const Line*>(x + bar + LINE);
#pragma unroll
        for (int i = 0; i < LINE; ++i) line.at[i] = advance(state, line.at[i], weight);
        *reinterpret_cast<Line*>(out + bar) = line;
    }
}

// Folds the bars from `first` to just before `stop`, in the direction of `step`.
DEVICE double fold(Int kind, double total, Int anchor, const double* __restrict__ x, const double* __restrict__ y,
                   double* __restrict__ out, Int first, Int stop, int step) {
    double x0 = x[anchor], y0 = y[anchor];
    Int count = (stop - first) * step;
#pragma unroll 8
    for (Int i = 0; i < count; ++i) {
        Int bar = first + i * step;
        out[bar] = total = py_fold(kind, total, x[bar], x0, y[bar], y0);
    }
    return total;
}

// A thread for each job, direction and anchor. blocks: [job].
KERNEL tables(const Int* rows, const double* blocks, Int jobs, Int bars, Int kind, Int most_anchors) {
    Int walk = thread_number() / most_anchors, job = walk / 2;
    if (job >= jobs) return;
    Int block = Int(blocks[job]), anchor = thread_number() % most_anchors * block;
    if (anchor >= bars) return;
    rows += 5 * job;
    const double *x = row_at(rows[0]), *y = row_at(rows[1]);
    double empty = kind <= PRODUCTS ? 0.0 : x[anchor];
    if (walk % 2) {
        fold(kind, empty, anchor, x, y, row_at(rows[2]), anchor, python_min(anchor + block, bars), 1);
    } else {
        double total = fold(kind, empty, anchor, x, y, row_at(rows[3]), anchor, python_max(anchor - block, -1LL), -1);
        fold(kind, total, anchor, x, y, row_at(rows[4]), anchor - block, python_max(anchor - 2 * block, -1LL), -1);
    }
}

// A thread for each job.
KERNEL recurrences(const Int* rows, const double* constants, Int jobs, Int bars, Int kind) {
    Int job = thread_number();
    if (job >= jobs) return;
    const double *__restrict__ a = row_at(rows[3 * job]), *__restrict__ b = row_at(rows[3 * job + 1]);
    double* __restrict__ out = row_at(rows[3 * job + 2]);
    double state = MISSING;
#pragma unroll 8
    for (Int bar = 0; bar < bars; ++bar) {
        state = py_next_state(kind, state, a[bar], b[bar]);
        out[bar] = py_is_gap(kind, a[bar], b[bar]) ? MISSING : state;
    }
}

// A thread for each job and bar. lengths: [job], for a deviation.
KERNEL lookbacks(const Int* rows, const double* lengths, Int jobs, Int bars, Int kind) {
    Int job = thread_number() / bars, bar = thread_number() % bars;
    if (job >= jobs) return;
    const double* x = row_at(rows[3 * job]);
    double y = row_at(rows[3 * job + 1])[bar], value = MISSING;
    if (kind == TAKE) {
        if (y >= 0.0) value = x[Int(y)];
    } else if (Int oldest = bar - Int(lengths[job]) + 1; oldest >= 0) {
        for (value = 0.0; oldest <= bar; ++oldest) value += fabs(x[oldest] - y);
        value /= lengths[job];
    }
    row_at(rows[3 * job + 2])[bar] = value;
}

// `latest` points at one time's row of `Panel.latest`, here and below.
DEVICE bool has_bar(const Int* latest, Int time, Int markets, Int market) {
    return latest[market] >= 0 && (time == 0 || latest[market - markets] != latest[market]);
}

// Whether x is true for any market at a time when this one's bar is still its latest.
DEVICE bool is_seen(const double* x, const Int* latest, Int time, Int times, Int markets, Int stride, Int own) {
    for (Int bar = latest[own]; time < times && latest[own] == bar; ++time, latest += markets)
        for (Int market = 0; market < markets; ++market)
            if (has_bar(latest, time, markets, market) && x[market * stride + latest[market]] == 1.0) return true;
    return false;
}

// A thread for each job, time and market, which goes through all the markets.
KERNEL across(const Int* rows, const Int* latest, Int jobs, Int times, Int markets, Int stride, Int kind) {
    Int own = thread_number() % markets, time = thread_number() / markets % times;
    if (thread_number() / markets / times >= jobs) return;
    rows += 3 * (thread_number() / markets / times);
    latest += time * markets;
    if (!has_bar(latest, time, markets, own)) return;
    Int at = own * stride + latest[own];
    const double* x = row_at(rows[0]);
    double* out = row_at(rows[2]);
    if (kind == SEEN_WHEN) {
        out[at] = is_seen(x, latest, time, times, markets, stride, own) ? 1.0 : 0.0;
        return;
    }
    if (rows[1] != rows[0] && row_at(rows[1])[at] != 1.0) return;  // it is not wanted
    double total = 0.0, count = 0.0, rank = 1.0;
    for (Int market = 0; market < markets; ++market) {
        double other = latest[market] < 0 ? MISSING : x[market * stride + latest[market]];
        if (fabs(other) < UNBOUNDED) {
            total += other;
            count += 1.0;
            if (other > x[at] || (other == x[at] && market < own)) rank += 1.0;
        }
    }
    if (kind == RANK) out[at] = fabs(x[at]) < UNBOUNDED ? rank : MISSING;
    else out[at] = count == 0.0 ? MISSING : kind == MEAN ? total / count : total;
}

// A thread for each line of bits counts those that are set. bits: [strip, word]; ranks: [line, strip].
KERNEL count_lines(const Word* bits, Int* ranks, Int strips, Int words) {
    Int strip = thread_number() % strips, first = thread_number() / strips * LINE, count = 0;
    if (first >= words) return;
    Int stop = python_min(first + LINE, words);
    for (Int word = first; word < stop; ++word) count += count_bits(bits[strip * words + word]);
    ranks[thread_number()] = count;
}

// A thread for each strip turns the count of each line into the number of set bits before it.
KERNEL rank_lines(Int* ranks, Int* totals, Int strips, Int lines) {
    Int strip = thread_number(), total = 0;
    if (strip >= strips) return;
    for (Int line = 0; line < lines; ++line) {
        Int count = ranks[line * strips + strip];
        ranks[line * strips + strip] = total;
        total += count;
    }
    totals[strip] = total;
}

// A thread for each word of each candidate. `length` words are one candidate's, on all its markets.
KERNEL keep_bits(const Word* bits, const Int* rows, Int candidates, Int length) {
    Int at = thread_number();
    if (at < candidates * length) reinterpret_cast<Word*>(rows[at / length])[at % length] = bits[at];
}

// A thread for each word of bits[query, candidate, word]. The first three are the fields of `Clauses`.
KERNEL combine_bits(const Int* rows, const Int* ends_clause, const Int* bounds, Word* bits, Int queries,
                    Int candidates, Int length) {
    Int word = thread_number() % length, strip = thread_number() / length;
    if (strip >= queries * candidates) return;
    Int at = strip % candidates * queries + strip / candidates;
    Word all = bounds[at] < bounds[at + 1] ? ~0ULL : 0ULL, clause = 0;
    for (Int term = bounds[at]; term < bounds[at + 1]; ++term) {
        clause |= reinterpret_cast<const Word*>(rows[term])[word];
        if (ends_clause[term]) {
            all &= clause;
            clause = 0;
        }
    }
    bits[thread_number()] = all;
}
