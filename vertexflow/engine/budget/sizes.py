"""Sizes of memory as users write them, and how much the machine has free."""

import contextlib
import re
from pathlib import Path

import psutil

from vertexflow.errors import InputError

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


def available_memory() -> int:
    """Returns the bytes that the machine can still give, or the container where that is less."""
    free = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or one without a limit
        group = Path("/sys/fs/cgroup")
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        free = min(free, int((group / "memory.max").read_text()) - int(counts["anon"]))
    return free


def check_fit(name: str, needed: int) -> None:
    """Raises `InputError` if building a graph without a budget needs more bytes than are free."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise InputError(
            f"{name} does not fit in memory: building it needs at least {in_megabytes(needed)} more, and "
            f'{in_megabytes(free)} are free. Give a budget, such as memory="{in_megabytes(free // 2)}", '
            "or more machines"
        )
