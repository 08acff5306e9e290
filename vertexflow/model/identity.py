"""Vertex ids as a program sees them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

# The ranks that stand for the identities of Min and Max, above and below every id.
HIGHEST = 2**63 - 1
LOWEST = -(2**63)


def _same(value: Any) -> Any:
    return value


class Id:
    """The type of vertex ids, for annotations. Whatever has this type is translated on the way in and out.

    Inside a program, an id that fits 64 bits is that integer. Any other is opaque: it compares and hashes
    as the original does, and is no number. An interpreted program holds an instance of this class for it.
    """

    __slots__ = ("original", "rank")

    def __init__(self, rank: int, original: Any) -> None:
        self.rank = rank
        self.original = original

    def __eq__(self, other: object) -> bool:
        return bool(self.rank == other.rank if type(other) is Id else self.original == other)

    def __lt__(self, other: Any) -> bool:
        return bool(self.rank < other.rank if type(other) is Id else self.original < other)

    def __le__(self, other: Any) -> bool:
        return bool(self.rank <= other.rank if type(other) is Id else self.original <= other)

    def __gt__(self, other: Any) -> bool:
        return bool(self.rank > other.rank if type(other) is Id else self.original > other)

    def __ge__(self, other: Any) -> bool:
        return bool(self.rank >= other.rank if type(other) is Id else self.original >= other)

    def __hash__(self) -> int:
        return hash(self.original)

    def __repr__(self) -> str:
        return repr(self.original)

    def __str__(self) -> str:
        return str(self.original)

    def __reduce__(self) -> tuple[Callable[[Any], Any], tuple[Any]]:
        # An id inside a set or another object leaves the worker as the user's own id.
        return _same, (self.original,)

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: object) -> "Id": ...
        def __set__(self, instance: object, value: "Id | int | str | tuple[Any, ...]") -> None: ...


NOT_A_NUMBER = "this graph's ids are not 64-bit integers, so an id can be compared but not used as a number"


def _refuse(*operands: Any) -> NoReturn:
    raise TypeError(NOT_A_NUMBER)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"):
    setattr(Id, f"__{_name}__", _refuse)
    setattr(Id, f"__r{_name}__", _refuse)
for _name in ("neg", "abs", "int", "float", "index", "bool"):
    setattr(Id, f"__{_name}__", _refuse)
