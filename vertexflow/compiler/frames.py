"""Objects that Python and native code share, so that each of the engine's loops is written once.

A method of a `Frame` or a `View` is compiled when native code calls it, and is ordinary Python otherwise.
Nothing here imports Numba.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from vertexflow.model.kinds import Kind


class Counter:
    """Declares an integer member of a frame that native code may change."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, frame: "Frame", owner: type | None = None) -> int:
        return self if frame is None else frame._words[frame._index[self.name]]  # type: ignore[no-any-return]

    def __set__(self, frame: "Frame", value: int) -> None:
        frame._words[frame._index[self.name]] = value


class Frame:
    """Named members, mirrored in a table of 64-bit words whose address is all that native code is given.

    An int, an array or another frame may be replaced between calls by one of the same type. Native code
    sees an array as a bare pointer, without bounds, whose items it reads as 64-bit numbers. Any other
    member (a bool, a function, a class) is a constant of the compiled code, and `if self.flag:` is
    decided at compile time. Word 0 receives the site of a failure, and the word after the members is the table's
    address.
    """

    moves = False  # whether native code must expect the arrays to be replaced while it runs

    _index: dict[str, int]
    _words: Any
    _twin: Any
    address: int

    def __init__(self, **members: Any) -> None:
        words = (ctypes.c_int64 * (len(members) + 17))()  # padded, as threads must not share a cache line
        index = dict(zip(members, itertools.count(1)))
        words[1 : len(members) + 2] = [*map(_word, members.values()), address := ctypes.addressof(words)]
        vars(self).update(
            members, _index=index, _words=memoryview(words).cast("B").cast("q"), _twin=None, address=address
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if word := self._index.get(name):
            self._words[word] = value if type(value) is int else _word(value)
        self.__dict__[name] = value
        if self._twin is not None:
            self._twin.__dict__[name] = _for_python(value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def members(self) -> Iterator[tuple[str, Any]]:
        return ((name, self.__dict__[name]) for name in self._index)

    def twin(self) -> Any:
        """The frame for interpreted loops: its arrays are memoryviews, which give Python's own numbers."""
        if self._twin is None:
            twin = object.__new__(type(self))
            vars(twin).update({name: _for_python(value) for name, value in vars(self).items()})
            self.__dict__["_twin"] = twin
        return self._twin


def _word(member: Any) -> int:
    if type(member) is int:
        return member
    if isinstance(member, np.ndarray):
        assert member.flags.c_contiguous
        return int(member.ctypes.data)
    return member.address if isinstance(member, Frame) else 0


def _for_python(value: Any) -> Any:
    return value.data if isinstance(value, np.ndarray) else value.twin() if isinstance(value, Frame) else value


class Cells(Frame):
    """A column of values of one kind, which native code reads and writes by index.

    Members by kind. Scalar and Ident: `data`. Text: `data`, two words of hash a row. Vector: `data`, three
    words a row (owner, address, length). Nullable: `valid` and `inner`. Record: a column per member.
    """

    kind: Kind
    opaque: bool  # whether ids are ranks
    writable: bool  # whether the arrays that it hands out are
    label: str  # what it holds, for messages
    single: bool  # in a column of numbers: whether it has one row, which native code never writes

    def check(self, value: Any) -> Any:
        """The value as this column holds it, with arrays copied. Raises if it is of another type."""
        raise NotImplementedError

    def __getitem__(self, row: int) -> Any:
        raise NotImplementedError

    def __setitem__(self, row: int, value: Any) -> None:
        raise NotImplementedError

    def twin(self) -> Any:
        return self


class View:
    """A few values passed by value. `__match_args__` names them, in the constructor's order."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()
    stands_in: ClassVar[bool] = False  # for a Python object, whose other attributes are left to the interpreter

    @classmethod
    def unknown(cls, name: str) -> str:
        """The message for an attribute that does not exist or cannot be set."""
        return f"{cls.__name__} has no attribute {name!r}"


class SequenceView(View):
    """A view that works with `len`, `for`, `in` and indexing."""

    __slots__ = ()

    def __len__(self) -> int:
        raise NotImplementedError

    def _at(self, position: int) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[Any]:
        return map(self._at, range(len(self)))

    def __getitem__(self, position: Any) -> Any:
        return list(self)[position] if isinstance(position, slice) else item_of(self, position)

    def __repr__(self) -> str:
        return repr(list(self))


def item_of(items: SequenceView, position: int) -> Any:
    count = len(items)
    if position < -count or position >= count:
        raise IndexError("index out of range")
    return items._at(position + count if position < 0 else position)


Callback = ctypes.CFUNCTYPE(ctypes.c_int64)


def call_back(address: int) -> int:
    """Calls the `Callback` at this address. Native code takes the GIL for it."""
    function: Callable[[], int] = Callback(address)
    return function()


def no_array(column: Cells) -> Any:
    """In native code, an empty row for a column of vectors, which owns nothing."""


def prefetch(array: Any, index: int) -> None:
    """In native code, starts to load an item of an array. The index may be out of bounds."""


def prefetch_to_write(array: Any, index: int) -> None:
    """Likewise, and takes the item from the caches of other cores."""


def replace(array: Any, index: int, old: int, new: int) -> bool:
    """Sets an item of an array of int64 if it is `old`. In native code this is atomic, and orders other accesses."""
    if found := bool(array[index] == old):
        array[index] = new
    return found


def eight_at(array: Any, base: int, offsets: Any, position: int) -> Any:
    """In native code, a vector of the items at `base` plus each of the eight 16-bit offsets from `position` on."""


def eight_floats(array: Any, position: int) -> Any:
    """In native code, a vector of the eight items from `position` on."""


def lesser(a: Any, b: Any) -> Any:
    """Of numbers or vectors that hold no NaN."""
    return b if b < a else a


def greater(a: Any, b: Any) -> Any:
    return b if b > a else a


def heed_interrupts() -> None:
    """In native code, raises if Ctrl-C was pressed. The interpreter does that of itself."""


def can_hold(column: Cells, key: Any) -> bool:
    """In native code, tells whether a column of keys could have one that equals this."""
    raise NotImplementedError


def rank_of(opaque: Any) -> int:
    return opaque.rank  # type: ignore[no-any-return]


def digest(value: Any) -> int:
    """A hash that is not negative. It differs between native code and Python."""
    return hash((value, 0)) & 0x7FFFFFFFFFFFFFFF
