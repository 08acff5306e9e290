"""Vertex ids as a program sees them.

Pickles in stored checkpoints name this module and `_same`, so both keep their names.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

T = TypeVar("T")

# The ranks that stand for the identities of Min and Max, above and below every id.
HIGHEST = 2**63 - 1
LOWEST = -(2**63)


def _same(value: T) -> T:
    """Returns its argument. An `Id` is pickled as a call of this on the user's own id."""
    return value


class Id:
    """The type of vertex ids, for annotations. Whatever has this type is translated on the way in and out.

    Inside a program, an id that fits 64 bits is that integer. Any other is opaque: it compares and hashes
    as the original does, and is no number. An interpreted program holds a `TextId` for it if it is text, and else an
    instance of this class, whose `original` is the user's id and whose `rank` is its position among the sorted ids.
    """

    __slots__ = ("original", "rank")

    def __init__(self, rank: int, original: Any) -> None:
        self.rank = rank
        self.original = original

    def __eq__(self, other: object) -> bool:
        return bool(self.rank == other.rank if isinstance(other, _RANKED) else self.original == other)

    def __lt__(self, other: object) -> bool:
        return bool(self.rank < other.rank if isinstance(other, _RANKED) else self.original < other)

    def __le__(self, other: object) -> bool:
        return bool(self.rank <= other.rank if isinstance(other, _RANKED) else self.original <= other)

    def __gt__(self, other: object) -> bool:
        return bool(self.rank > other.rank if isinstance(other, _RANKED) else self.original > other)

    def __ge__(self, other: object) -> bool:
        return bool(self.rank >= other.rank if isinstance(other, _RANKED) else self.original >= other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __repr__(self) -> str:
        return repr(self.original)

    def __str__(self) -> str:
        return str(self.original)

    def __reduce__(self) -> tuple[Callable[[object], object], tuple[object]]:
        # An id inside a set or another object leaves the worker as the user's own id.
        return _same, (self.original,)

    if TYPE_CHECKING:
        # These let a type checker accept a plain id where a field or a parameter is declared as `vf.Id`.
        def __get__(self, instance: object, owner: object) -> "Id": ...
        def __set__(self, instance: object, value: "Id | int | str | tuple[object, ...]") -> None: ...


class TextId(str):
    """An interpreted program holds this for an id that is text. It is that text, and knows its rank."""

    __slots__ = ("rank",)
    rank: int

    def __add__(self, other: str) -> str:
        return str.__add__(self, other) if isinstance(other, str) else _refuse()

    def __radd__(self, other: str) -> str:
        return str.__add__(other, self) if isinstance(other, str) else _refuse()

    def __rmod__(self, other: str) -> str:
        return str.__mod__(other, self) if isinstance(other, str) else _refuse()

    def __mod__(self, other: object) -> NoReturn:
        _refuse()

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


_RANKED = (Id, TextId)


def ranked_id(rank: int, original: object, is_text: bool) -> Id | TextId:
    """Returns what an interpreted program holds for an opaque id."""
    if not is_text:
        return Id(rank, original)
    id = TextId(original)
    id.rank = rank
    return id


NOT_A_NUMBER = "this graph's ids are not 64-bit integers, so an id can be compared but not used as a number"


def _refuse(*operands: object) -> NoReturn:
    raise TypeError(NOT_A_NUMBER)


# Every operation of a number is refused with that message, where Python would only name the types.
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Id, f"__{_name}__", _refuse)
    setattr(Id, f"__r{_name}__", _refuse)
for _name in ("sub", "mul", "truediv", "floordiv", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(TextId, f"__{_name}__", _refuse)
    setattr(TextId, f"__r{_name}__", _refuse)
for _name in ("neg", "abs", "int", "float", "index", "bool"):
    setattr(Id, f"__{_name}__", _refuse)
