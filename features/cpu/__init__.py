"""Features on the CPU, with Numba.

Formulas are interpreted, so a strategy needs no compilation, and the loops are vectorized once.
"""
