// What the kernels of the features have in common. One launch serves many jobs, which queue.py lays out.
// Each kernel takes the three arrays that hold them, their number, and the slice of every job that it is to do.

struct Job {
    const Int *rows, *code;
    double* constants;
    Int size;  // its bars, or whatever else the kernel has a thread for
};

DEVICE Job job_at(const Int* heads, const Int* ints, double* floats, Int job) {
    heads += 4 * job;
    return {ints + heads[0], ints + heads[1], floats + heads[2], heads[3]};
}

// Neighbouring threads take neighbouring bars, so their reads and writes coalesce. Neighbouring blocks take the same
// bars for different jobs, so the rows that those share are fetched from memory once.
DEVICE Int my_job(Int jobs) { return blockIdx.x % unsigned(jobs); }
DEVICE Int my_place(Int jobs) { return Int(blockIdx.x / unsigned(jobs)) * blockDim.x + threadIdx.x; }

// One step of an average that has its first value.
DEVICE double advance(double& state, double value, double weight) {
    bool present = fabs(value) < UNBOUNDED;
    state = present ? (value - state) * weight + state : state;
    return present ? state : MISSING;
}
