"""Declares the functions that the compiler replaces by a few machine instructions.

The bodies here serve interpreted loops. Those that only compiled code may call raise `NotImplementedError`.
"""

import ctypes
from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.frames import Frame, NativeColumn, SequenceView
from vertexflow.model.identity import Id, TextId

SIMD_WIDTH = 8  # numbers in a vector. LLVM splits it to suit the processor.

Callback = ctypes.CFUNCTYPE(ctypes.c_int64)


class Simd(Protocol):
    """A vector holds `SIMD_WIDTH` numbers that are added, multiplied or compared side by side."""

    def __getitem__(self, index: int) -> float: ...

    def __add__(self, other: Self) -> Self: ...

    def __mul__(self, other: Self) -> Self: ...


Number = TypeVar("Number", bound=float)


def call_back(address: int) -> int:
    """Calls the `Callback` at this address. Compiled code takes the GIL for it."""
    function: Callable[[], int] = Callback(address)
    return function()


def call_compiled(code: int, frame: int, part: int, parts: int) -> int:
    """Calls the loop whose `address` is `code` with the frame at an address, and passes on any failure."""
    raise NotImplementedError


def load_word(address: int) -> int:
    """Returns the member of a frame that has this `address_of`."""
    raise NotImplementedError


def store_word(address: int, value: int) -> None:
    """Sets the frame's member at an address. The next loop sees that at once, and Python after `Frame.refresh`."""
    raise NotImplementedError


def no_array(column: NativeColumn) -> object:
    """Returns an empty row for a column of arrays, which owns no memory."""
    raise NotImplementedError


def array_in(column: NativeColumn, row: int) -> NDArray[Any]:
    """Returns a row of a column that lends its arrays, so that its items can be changed in place."""
    raise NotImplementedError


def settle(fields: Frame, row: int) -> None:
    """Packs the containers in a vertex's fields, once the vertex is done with them."""
    for _, column in fields.members():
        column.settle(row)  # type: ignore[attr-defined]


def pack_row(column: NativeColumn, row: int) -> None:
    """Packs the large container that `settle` has left as it was."""
    raise NotImplementedError


def read_row(data: NDArray[np.int64], row: int, flat: NDArray[np.uint8], start: int) -> None:
    """Copies the bytes of a byte row to a position in an array."""
    raise NotImplementedError


def write_row(data: NDArray[np.int64], row: int, flat: NDArray[np.uint8], start: int, size: int) -> None:
    """Gives a byte row a copy of so many bytes from a position in an array."""
    raise NotImplementedError


def clear_row(data: NDArray[np.int64], row: int) -> None:
    """Frees what a byte row holds."""
    raise NotImplementedError


def as_objects(messages: SequenceView) -> object:
    """Returns a list of the messages if they can be changed in place, so that each is unpacked only once."""
    return list(messages)


def named_id(id: object, texts: Frame, slot: int) -> object:
    """Returns an opaque id that can also be used as its text, which `texts.at(slot)` looks up only if it is."""
    return id


def assume(fact: bool) -> None:
    """Tells LLVM that something holds, so that it can drop tests of that."""


def prefetch(array: object, index: int) -> None:
    """Starts to load an item of an array into the cache. The index may be out of bounds."""


def prefetch_row(columns: object, row: int) -> None:
    """Prefetches a row of a column, or of each column in a frame. An array that the row refers to is not fetched."""


def prefetch_to_write(array: object, index: int) -> None:
    """Starts to load an item, and takes it from the caches of other cores, as a write would have to."""


def compare_and_swap(array: NDArray[np.int64], index: int, old: int, new: int) -> bool:
    """Sets an item to `new` if it is `old`, and returns whether it was.

    In compiled code this is atomic, and no other access is moved across it.
    """
    if found := bool(array[index] == old):
        array[index] = new
    return found


def simd_gather(array: NDArray[np.generic], base: int, offsets: NDArray[np.uint16], position: int) -> Simd:
    """Returns the items `array[base + offset]` for the next `SIMD_WIDTH` offsets from `position`."""
    raise NotImplementedError


def simd_load(array: NDArray[np.generic], position: int) -> Simd:
    """Returns the next `SIMD_WIDTH` items from `position`, as floats."""
    raise NotImplementedError


def lesser(a: Number, b: Number) -> Number:
    """Returns the minimum of two numbers or vectors in one instruction. They must hold no NaN."""
    return b if b < a else a


def greater(a: Number, b: Number) -> Number:
    """Returns the maximum of two numbers or vectors in one instruction. They must hold no NaN."""
    return b if b > a else a


def check_interrupts() -> None:
    """Raises `KeyboardInterrupt` in compiled code if Ctrl-C was pressed. The interpreter does that by itself."""


def can_hold(column: NativeColumn, key: object) -> bool:
    """Tells whether a column of keys could hold one that equals `key`."""
    raise NotImplementedError


def rank_of(opaque: Id | TextId) -> int:
    """Returns the rank that stands for an id which is not an integer."""
    return opaque.rank


def digest(value: object) -> int:
    """Returns a hash that is not negative. Compiled and interpreted code give different ones."""
    return hash((value, 0)) & 0x7FFFFFFFFFFFFFFF
