// The kernels that run formulas. Above them stands `evaluate`: the interpreter, or the fused code of one shape.
// A job's rows begin with what is named here, and go on with those of its formula.

// A thread for each job and bar. rows: the row to write.
KERNEL fill(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int bar = first + my_place(jobs);
    if (bar < python_min(stop, job.size)) row_at(job.rows[0])[bar] = evaluate(job.code, job.rows + 1, job.constants, bar);
}

// A thread for each job and bit. rows: the strip of bits to write, the first bar to mark, and the one to stop at.
// A warp votes on its 32 bars, and its last thread writes that half of a little-endian word.
KERNEL mark(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int bar = first + my_place(jobs);
    if (bar >= python_min(stop, job.size)) return;  // whole warps, since both are multiples of 64
    bool holds = bar >= job.rows[1] && bar < job.rows[2] && evaluate(job.code, job.rows + 3, job.constants, bar) == 1.0;
    unsigned votes = __ballot_sync(0xffffffffu, holds);
    if (bar % 32 == 31) reinterpret_cast<unsigned*>(job.rows[0])[bar / 32] = votes;
}

// A thread for each job and word of bits writes the values at those that are set.
// rows: the strip, its ranks (see `rank_lines`), where the first value goes, and the step to the next.
KERNEL gather(const Int* heads, const Int* ints, double* floats, Int jobs, Int first, Int stop) {
    Job job = job_at(heads, ints, floats, my_job(jobs));
    Int word = first + my_place(jobs);
    const Word* bits = reinterpret_cast<const Word*>(job.rows[0]);
    if (word >= python_min(stop, job.size) || !bits[word]) return;
    Int rank = reinterpret_cast<const Int*>(job.rows[1])[word / LINE];
    for (Int earlier = word & -LINE; earlier < word; ++earlier) rank += count_bits(bits[earlier]);
    for (Word rest = bits[word]; rest; rest &= rest - 1, ++rank) {
        Int bar = 64 * word + lowest_bit(rest);
        row_at(job.rows[2])[job.rows[3] * rank] = evaluate(job.code, job.rows + 4, job.constants, bar);
    }
}
