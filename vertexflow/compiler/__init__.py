"""Turns Python functions into native kernels. The only place that knows Numba's internals."""
