"""Compiled arithmetic on arrays: the only code that imports Numba."""
