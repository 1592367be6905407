// Runs the bytecode of codegen.py at one bar. All threads of a block have one job, so they take the same branches.
// A line is its operator, the register that it writes, and four arguments.
DEVICE double evaluate(const Int* line, const Int* rows, const double* constants, Int bar) {
    double v[$registers];
    for (;; line += 6) {
        Int a = line[2], b = line[3], c = line[4];
        double value;
        switch (line[0]) {
            $cases
            default: value = window(line[0], rows[a], constants[b], rows + c, rows + line[5], bar);
        }
        if (line[1] >= 0) v[line[1]] = value;
        else if (line[1] == $result) return value;
        else if (value != 1.0) return 0.0;
    }
}
