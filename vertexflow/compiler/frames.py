"""Defines the objects that Python and compiled code share, so that each of the engine's loops is written once.

A method of a `Frame` or a `View` is compiled when compiled code calls it, and is ordinary Python otherwise.
Nothing here imports Numba.
"""

import ctypes
import inspect
import itertools
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code, program_code
from vertexflow.model.kinds import Kind

T = TypeVar("T")

FAILURE_WORD = 0  # of a frame's table: where compiled code says which of the user's lines failed
FIRST_MEMBER_WORD = 1
BYTE_ROW_WORDS = 4  # a size, and room for an array of three floats or a short name
_PADDING_WORDS = 15  # after a table, so that the tables of two threads never share a cache line


class Counter:
    """Declares an integer member of a frame that compiled code may change."""

    word: int  # its position in the frame's table

    def __init__(self, initial: int = 0) -> None:
        self.initial = initial

    def __get__(self, frame: "Frame", owner: type | None = None) -> int:
        return self if frame is None else frame._words[self.word]

    def __set__(self, frame: "Frame", value: int) -> None:
        frame._words[self.word] = value


class Frame:
    """A frame is a record that compiled code reads through a table of 64-bit words, one for each member.

    A subclass declares its members as `Counter`s and as annotations without a leading underscore. The constructor
    takes all of the annotated ones. Compiled code sees them as follows.

    - An int or another frame is data, which Python may replace between calls by one of the same type.
    - So is an array. It becomes a bare pointer without a length, and its items are widened to 64 bits when read.
    - Anything else, such as a bool, a function or a class, is a constant. So `if self.flag:` costs nothing, and the
      branch that is not taken is not even compiled. A member that only such a branch reads may be given as None.

    The table holds the failure word, the members, and then its own address.
    """

    grows = False  # whether compiled code must expect the arrays to be replaced while it runs
    # A loop whose first frame has private counters may keep them in registers, and store them as it ends. So too for
    # such frames within that one, and for the first row of those of their columns that `private_cells` names.
    has_private_counters: ClassVar[bool] = False
    private_cells: ClassVar[tuple[str, ...]] = ()
    takes_other_members: ClassVar[bool] = False  # whether members may be given that are not declared

    _declared: ClassVar[dict[str, int | None]] = {}  # with the counters' initial values
    _counters: ClassVar[frozenset[str]] = frozenset()
    _index: dict[str, int] = {}  # noqa: RUF012 (each member's word. A frame with other members has its own.)
    _words: memoryview
    _twin: Self | None
    address: int

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        counters = {name: value for name, value in vars(cls).items() if isinstance(value, Counter)}
        annotated = [
            name
            for name, annotation in inspect.get_annotations(cls).items()
            if not name.startswith("_") and not _is_class_variable(annotation)
        ]
        initial_values = {name: counter.initial for name, counter in counters.items()}
        inherited = {name: value for base in cls.__bases__ for name, value in getattr(base, "_declared", {}).items()}
        cls._declared = {**inherited, **initial_values, **dict.fromkeys(annotated)}
        cls._counters = cls._counters.union(counters)
        cls._index = dict(zip(cls._declared, itertools.count(FIRST_MEMBER_WORD)))
        for name, counter in counters.items():
            counter.word = cls._index[name]

    def __init__(self, **given: object) -> None:
        members = self._declared | given
        if len(members) > len(self._declared) and self.takes_other_members:
            vars(self)["_index"] = dict(zip(members, itertools.count(FIRST_MEMBER_WORD)))
        if len(members) != len(self._index) or len(self._counters.union(given)) != len(members):
            wrong = sorted((self._declared.keys() ^ given.keys()) - self._counters)
            raise TypeError(f"{type(self).__name__} must be given just the members that it declares: {wrong}")
        end = FIRST_MEMBER_WORD + len(members) + 1
        table = (ctypes.c_int64 * (end + _PADDING_WORDS))()
        address = ctypes.addressof(table)
        table[FIRST_MEMBER_WORD:end] = [*map(_word_for, members.values()), address]
        vars(self).update(members, _words=memoryview(table).cast("B").cast("q"), _twin=None, address=address)

    if not TYPE_CHECKING:  # mypy would take a `__setattr__` as leave to set members that are not declared

        def __setattr__(self, name: str, value: object) -> None:
            if name in self._counters:
                self._words[self._index[name]] = value
                return
            if name in self._index:
                self._words[self._index[name]] = value if type(value) is int else _word_for(value)
            self.__dict__[name] = value
            if self._twin is not None:
                self._twin.__dict__[name] = _for_python(value)

    def members(self) -> Iterator[tuple[str, object]]:
        """Yields the name and the value of each member, in the table's order. Counters have their initial values."""
        return ((name, self.__dict__[name]) for name in self._index)

    def arrays(self) -> list[NDArray[np.generic]]:
        """Returns those of its own members that are arrays."""
        return [member for _, member in self.members() if isinstance(member, np.ndarray)]

    @property
    def failure_code(self) -> int:
        """Returns the status code of the last compiled loop that failed with this as its first frame."""
        return self._words[FAILURE_WORD]

    def address_of(self, name: str) -> int:
        """Returns the address of an int member, for compiled code that knows nothing else of this frame."""
        return self.address + self._words.itemsize * self._index[name]

    def refresh(self, *names: str) -> None:
        """Has Python see what compiled code has stored at the addresses of these int members."""
        for name in names:
            setattr(self, name, self._words[self._index[name]])

    def counter_view(self, *names: str) -> memoryview:
        """Returns a live view of counters that are declared side by side, for Python that sets them very often."""
        words = [self._index[name] for name in names if name in self._counters]
        assert words == list(range(words[0], words[0] + len(names))), names
        return self._words[words[0] : words[-1] + 1]

    def replace_method(self, name: str, function: Callable[..., object]) -> None:
        """Has Python call a function in the place of a method, on this frame and on its twin."""
        setattr(self, name, function)

    def twin(self) -> Self:
        """Returns this frame for interpreted loops. Its arrays are memoryviews, whose items are Python's numbers."""
        if self._twin is not None:
            return self._twin
        twin = object.__new__(type(self))
        vars(twin).update({name: _for_python(value) for name, value in vars(self).items()})
        vars(self)["_twin"] = twin
        return twin


def _is_class_variable(annotation: object) -> bool:
    origin: object = typing.get_origin(annotation)
    return origin is ClassVar


def _word_for(member: object) -> int:
    """Returns what a frame's table holds for a member. A constant needs nothing there."""
    if type(member) is int:
        return member
    if isinstance(member, np.ndarray):
        assert member.flags.c_contiguous
        return int(member.ctypes.data)
    return member.address if isinstance(member, Frame) else 0


def _for_python(member: object) -> object:
    """Returns a member as the frame's twin holds it."""
    if isinstance(member, np.ndarray):
        return member.data
    return member.twin() if isinstance(member, Frame) else member


class Namespace(Frame, Generic[T]):
    """This frame has a member for each of the user's fields, parameters or aggregators, so it can declare none."""

    takes_other_members = True

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> T: ...

        def __setattr__(self, name: str, value: T) -> None: ...


class NativeColumn(Frame):
    """A column holds values of one kind, which compiled code reads and writes by row.

    The compiler finds the values in further members, which depend on the kind.

    - `Scalar` and `Ident` have `data`, with a number a row, and `single`. That says that there is one row, which
      compiled code never writes.
    - `Vector` has `data`, with three words a row: the array's owner, address and length.
    - `Text`, and a `Vector` that is held `in_place`, have a *byte row* in `data`: a size, and then the bytes if they
      fit the row, and else their address.
    - `Packed` has the words of compiler/packing.py in `data`: as they are if it `is_fixed`, and else in a byte row.
      While a vertex uses a field that can change in place, the row has a negative size and holds the unpacked value.
    - If a column `lends`, what a load gives points into the row, and lasts only until that is next written.
    - `Nullable` has the mask `valid` and the column `inner`.
    - `Record` has a column for each of its members.
    """

    kind: Kind
    opaque: bool  # whether its ids are held as ranks
    writable: bool  # whether the arrays that it hands out may be changed
    label: str  # what error messages call it
    if TYPE_CHECKING:
        data: NDArray[Any]  # which the subclasses that have it declare

    def check(self, value: object) -> Any:
        """Returns the value as this column would hold it, with arrays copied. Raises if it is of another type."""
        raise NotImplementedError

    def __getitem__(self, row: int) -> Any:
        raise NotImplementedError

    def __setitem__(self, row: int, value: Any) -> None:
        raise NotImplementedError

    @engine_code
    def combine_into(self, row: int, value: object, combine: Callable[[Any, Any], object]) -> None:
        """Replaces a row by what a combiner's function makes of it and a value, which has been through `check`."""
        self[row] = self.check(combine(self[row], value))

    def twin(self) -> Self:
        """Returns the column itself, as its methods already give Python's own values."""
        return self


class View:
    """A view is a few values that compiled code passes in registers. `__match_args__` names them, in order."""

    __slots__ = ()
    __match_args__: ClassVar[tuple[str, ...]] = ()
    stands_in: ClassVar[bool] = False  # for a Python object, whose other attributes are left to the interpreter

    @classmethod
    def unknown(cls, name: str) -> str:
        """Returns the message for an attribute that does not exist or cannot be set."""
        return f"{cls.__name__} has no attribute {name!r}"


class SequenceView(View):
    """This view works with `len`, `for`, `in` and indexing."""

    __slots__ = ()
    can_be_listed: ClassVar[bool] = True  # whether the interpreter has a list for it, so that a copy can stand in

    def __len__(self) -> int:
        raise NotImplementedError

    def _at(self, position: int) -> object:
        """Returns the item at a position, which is known to be in range."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[object]:
        return map(self._at, range(len(self)))

    def __getitem__(self, position: int | slice) -> object:
        return list(self)[position] if isinstance(position, slice) else item_of(self, position)

    @program_code
    def _as_container(self) -> Sequence[object]:
        """Returns a copy, for the operations that a view lacks."""
        return list(self)

    def __repr__(self) -> str:
        return repr(list(self))


def item_of(items: SequenceView, position: int) -> object:
    """Returns `items[position]`, with Python's bounds and negative positions."""
    count = len(items)
    if position < -count or position >= count:
        raise IndexError("index out of range")
    return items._at(position + count if position < 0 else position)
