"""Reads and writes sizes of memory as users do, and refuses a graph that is larger than what is free."""

import re

from vertexflow.errors import InputError
from vertexflow.system import available_memory

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_ALWAYS_FITS = 2**28  # bytes. A smaller need is not worth asking the system about.


def parse_size(size: object) -> int:
    """Returns the bytes that a number or a text such as "256MB" stands for."""
    found = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", str(size).strip().lower())
    if not found:
        raise InputError(f'memory is a number of bytes, or a size such as "256MB" or "2 GiB", not {size!r}')
    return int(float(found[1]) * _UNITS[found[2]])


def in_megabytes(size: int) -> str:
    """Writes a number of bytes as a user would, rounded up."""
    return f"{-(-size // 10**6)}MB"


def check_fit(name: str, needed: int) -> None:
    """Raises `InputError` if building a graph without a budget needs more bytes than are free."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{name} does not fit in memory: building it needs at least {in_megabytes(needed)} more, and "
            f'{in_megabytes(free)} are free. Give a budget, such as memory="{in_megabytes(free // 2)}", '
            "or more machines"
        )
