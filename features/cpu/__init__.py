"""Features on the CPU, with Numba."""
