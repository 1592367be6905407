// Kernels that must walk in order. The first five do what features/cpu/ does, in the same order of arithmetic.
// A job's rows are `Stored.slots`, and its code begins with its kind. A thread uses every byte of each cache line
// that it walks through.

// One cache line. Rows are aligned and padded to whole lines.
struct alignas(16) Line { double at[LINE]; };

// A thread for each job. constants: the length, the weight, and two zeros that carry its state to the next slice.
// Kind 1 writes only checkpoints: the bar of the first value, that value, and the state before each later line.
KERNEL smooth(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    if (thread_number() >= jobs) return;
    Job job = job_at(heads, ints, floats, thread_number());
    const double* x = row_at(job.rows[0]);
    double* out = row_at(job.rows[2]);
    double length = job.constants[0], weight = job.constants[1], state = job.constants[2];
    Int missing = Int(length) - Int(job.constants[3]), bar = first;
    bool is_thin = job.code[0];
    stop = python_min(stop, job.size);

    if (is_thin && missing) out[0] = job.size;
    for (; missing && bar < stop; ++bar) {
        double value = x[bar];
        if (fabs(value) < UNBOUNDED) {
            state += value;
            if (--missing == 0) state /= length;
        }
        if (!is_thin) out[bar] = missing ? MISSING : state;
        else if (!missing) out[0] = bar, out[1] = state;
    }
    for (; bar % LINE && bar < stop; ++bar) {
        double value = advance(state, x[bar], weight);
        if (!is_thin) out[bar] = value;
    }
    if (bar < stop) {
        // The next line is on its way while this one is worked on. What lands in the padding is never used.
        Line next = *reinterpret_cast<const Line*>(x + bar);
        for (; bar < stop; bar += LINE) {
            Line line = next;
            if (bar + LINE < stop) next = *reinterpret_cast<const Line*>(x + bar + LINE);
            if (is_thin) out[HEADER + bar / LINE] = state;
#pragma unroll
            for (int i = 0; i < LINE; ++i) line.at[i] = advance(state, line.at[i], weight);
            if (!is_thin) *reinterpret_cast<Line*>(out + bar) = line;
        }
    }
    job.constants[2] = state;
    job.constants[3] = Int(length) - missing;
}

// A thread for each job. constants: room to carry its state to the next slice.
KERNEL recurrences(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    if (thread_number() >= jobs) return;
    Job job = job_at(heads, ints, floats, thread_number());
    const double *__restrict__ a = row_at(job.rows[0]), *__restrict__ b = row_at(job.rows[1]);
    double* __restrict__ out = row_at(job.rows[2]);
    double state = first ? job.constants[0] : MISSING;
    Int kind = job.code[0];
    stop = python_min(stop, job.size);
#pragma unroll 8
    for (Int bar = first; bar < stop; ++bar) {
        state = py_next_state(kind, state, a[bar], b[bar]);
        out[bar] = py_is_gap(kind, a[bar], b[bar]) ? MISSING : state;
    }
    job.constants[0] = state;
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

// A thread for each job and anchor. code: the kind, the bars, and whether it walks ahead. constants: the block.
KERNEL tables(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int kind = job.code[0], bars = job.code[1], block = Int(job.constants[0]), place = first + my_place(jobs);
    Int anchor = place * block;
    if (place >= stop || anchor >= bars) return;
    const Int* rows = job.rows;
    const double *x = row_at(rows[0]), *y = row_at(rows[1]);
    double empty = kind <= PRODUCTS ? 0.0 : x[anchor];
    if (job.code[2]) {
        fold(kind, empty, anchor, x, y, row_at(rows[2]), anchor, python_min(anchor + block, bars), 1);
    } else {
        double total = fold(kind, empty, anchor, x, y, row_at(rows[3]), anchor, python_max(anchor - block, -1LL), -1);
        fold(kind, total, anchor, x, y, row_at(rows[4]), anchor - block, python_max(anchor - 2 * block, -1LL), -1);
    }
}

// A thread for each job and bar. constants: the length, for a deviation.
KERNEL lookbacks(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int bar = first + my_place(jobs);
    if (bar >= python_min(stop, job.size)) return;
    const double* x = row_at(job.rows[0]);
    double y = row_at(job.rows[1])[bar], value = MISSING;
    if (job.code[0] == TAKE) {
        if (y >= 0.0) value = x[Int(y)];
    } else if (Int oldest = bar - Int(job.constants[0]) + 1; oldest >= 0) {
        for (value = 0.0; oldest <= bar; ++oldest) value += fabs(x[oldest] - y);
        value /= job.constants[0];
    }
    row_at(job.rows[2])[bar] = value;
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
// code: the kind, the address of `Panel.latest`, its times and markets, and the panel's stride.
KERNEL across(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int kind = job.code[0], times = job.code[2], markets = job.code[3], stride = job.code[4];
    Int place = first + my_place(jobs), own = place % markets, time = place / markets;
    if (place >= python_min(stop, job.size)) return;
    const Int *rows = job.rows, *latest = reinterpret_cast<const Int*>(job.code[1]) + time * markets;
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

// A thread for each strip counts the bits that are set before each of its lines, and in all.
// bits: [strip, word]; ranks: [strip, line].
KERNEL rank_lines(const Word* bits, Int* ranks, Int* totals, Int strips, Int words, Int lines) {
    Int strip = thread_number(), total = 0;
    if (strip >= strips) return;
    for (Int line = 0; line < lines; ++line) {
        ranks[strip * lines + line] = total;
        Int stop = python_min(LINE * (line + 1), words);
        for (Int word = LINE * line; word < stop; ++word) total += count_bits(bits[strip * words + word]);
    }
    totals[strip] = total;
}

// A thread for each word of bits[strip, word], where a strip has all of a candidate's markets.
// The first two are those of `Clauses`; bounds: [strip, (its first term, its last + 1)].
KERNEL combine_bits(const Int* rows, const Int* ends_clause, const Int* bounds, Word* bits, Int strips, Int length) {
    Int word = thread_number() % length, strip = thread_number() / length;
    if (strip >= strips) return;
    Int first = bounds[2 * strip], stop = bounds[2 * strip + 1];
    Word all = first < stop ? ~0ULL : 0ULL, clause = 0;
    for (Int term = first; term < stop; ++term) {
        clause |= reinterpret_cast<const Word*>(rows[term])[word];
        if (ends_clause[term]) {
            all &= clause;
            clause = 0;
        }
    }
    bits[thread_number()] = all;
}
