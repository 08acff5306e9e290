"""Turns an allocation that has failed into an error that says what was wanted, what is held and what to do."""

import errno
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from vertexflow.engine.budget.sizes import in_megabytes
from vertexflow.errors import Error, OutOfMemoryError
from vertexflow.system import address_space_limit, available_memory, held_memory

USE_A_COMBINER = "Without a combiner each message is kept until it is read, so give the program one, or send fewer"
_MAKE_ROOM = (
    "Close the graphs and results that you no longer need, keep the edges on disk with memory=, "
    "or use more machines or larger ones"
)


def as_shortage(
    error: BaseException, where: str, hint: str = "", earlier: BaseException | None = None
) -> OutOfMemoryError | None:
    """Returns the error to raise for one that a failed allocation in this process has caused, and else None.

    `where` follows the words "out of memory", and `hint` is a sentence that comes before the usual advice. `earlier`
    is an error that was being handled all along, and so is no cause.
    """
    # Arrow's `MemoryError` is also an `ArrowException`, which readers and conversions blame on the data.
    while isinstance(error, Error) and not _is_shortage(error):
        if error.__context__ is None or error.__context__ is earlier:
            return None
        error = error.__context__
    if isinstance(error, OutOfMemoryError):
        return error
    if not _is_shortage(error):
        return None
    wanted = str(error).removesuffix(".") or "an allocation failed"  # NumPy and Arrow give the size
    sentences = f"out of memory {where}: {wanted}", _memory_in_use(), hint, _MAKE_ROOM
    traceback.clear_frames(error.__traceback__)  # whose arrays would stay for as long as the error is handled
    shortage = OutOfMemoryError(". ".join(filter(None, sentences)))
    shortage.__cause__ = error
    return shortage


@contextmanager
def explaining_shortage(where: str, hint: str = "") -> Iterator[None]:
    """Raises what `as_shortage` makes of an error, if it makes anything."""
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        shortage = as_shortage(error, where, hint, earlier)
        if shortage is None or shortage is error:
            raise
        raise shortage from shortage.__cause__


def _is_shortage(error: BaseException) -> bool:
    """Tells whether an error says that there was no memory to allocate or to map."""
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM)


def _memory_in_use() -> str:
    """Returns a sentence that says what this process holds, and what keeps it from holding more."""
    held = f"The process held {in_megabytes(held_memory())}"
    if limit := address_space_limit():
        return f"{held}, and its address space is limited to {in_megabytes(limit)} (ulimit -v)"
    return f"{held}, and {in_megabytes(available_memory())} were free"
