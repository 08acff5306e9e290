"""Turns Python functions into machine code. Only the folder `numba/` imports Numba or knows its internals."""
