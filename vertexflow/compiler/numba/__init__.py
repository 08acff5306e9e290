"""The compiler proper, and all that depends on Numba's internals. Numba is imported only when code must be made."""
