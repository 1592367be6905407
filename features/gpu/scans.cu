// Kernels that must walk in order. The first two do what features/cpu/scans.py does, in the same order of arithmetic.
// A thread uses every byte of each cache line that it walks through.

// One cache line. Rows are aligned and padded to whole lines.
struct alignas(16) Line { double at[LINE]; };

DEVICE double advance(double& state, double value, double weight) {
    bool present = fabs(value) < UNBOUNDED;
    state = present ? (value - state) * weight + state : state;
    return present ? state : MISSING;
}

// A thread for each job. rows: [job, (source, target)]; constants: [job, (length, weight)].
KERNEL smooth(const Int* rows, const double* constants, Int jobs, Int bars) {
    Int job = thread_number();
    if (job >= jobs) return;
    const double* x = row_at(rows[2 * job]);
    double* out = row_at(rows[2 * job + 1]);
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
DEVICE double fold(Int kind, double total, double origin, const double* __restrict__ x, double* __restrict__ out,
                   Int first, Int stop, int step) {
    Int count = (stop - first) * step;
#pragma unroll 8
    for (Int i = 0; i < count; ++i) out[first + i * step] = total = py_fold(kind, total, x[first + i * step], origin);
    return total;
}

// A thread for each job, direction and anchor. rows: [job, (source, ahead, near, far)]; blocks: [job].
KERNEL tables(const Int* rows, const double* blocks, Int jobs, Int bars, Int kind, Int most_anchors) {
    Int walk = thread_number() / most_anchors, job = walk / 2;
    if (job >= jobs) return;
    Int block = Int(blocks[job]), anchor = thread_number() % most_anchors * block;
    if (anchor >= bars) return;
    rows += 4 * job;
    const double* x = row_at(rows[0]);
    double origin = x[anchor], empty = kind <= SQUARES ? 0.0 : origin;
    if (walk % 2) {
        fold(kind, empty, origin, x, row_at(rows[1]), anchor, python_min(anchor + block, bars), 1);
    } else {
        double total = fold(kind, empty, origin, x, row_at(rows[2]), anchor, python_max(anchor - block, -1LL), -1);
        fold(kind, total, origin, x, row_at(rows[3]), anchor - block, python_max(anchor - 2 * block, -1LL), -1);
    }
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
