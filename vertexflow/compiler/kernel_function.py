"""Lets the compiler recognise a kernel without importing `kernels.py`, which calls the compiler."""

from collections.abc import Callable


class KernelFunction:
    """The compiler needs only this of a `Kernel`: code that calls one has its `py_func` compiled in."""

    py_func: Callable[..., object]
