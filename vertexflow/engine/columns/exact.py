"""Writes functions that tell at once whether the interpreter's value is exactly what was declared, as most are.

Each is a single expression, compiled from text as the methods of a dataclass are. For `tuple[vf.Id, float]` it is

    type(value) is tuple and len(value) == 2 and type(value[0]) is int and ... and type(value[1]) is float

which takes a tenth of the time of a walk through the kind.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from vertexflow.engine.columns.column import Column
from vertexflow.model.identity import HIGHEST, LOWEST, Id, TextId
from vertexflow.model.kinds import BOOL, FLOAT, INT, Anything, Ident, Kind, Nullable, Record, Text
from vertexflow.model.shapes import Atom, Choice, Entries, Items, Members, Shape, is_frozen, is_mutable, member_names

Copy = Callable[[Any], Any]

_compile = functools.lru_cache(compile)


class _Writer:
    """This writes expressions about a value, and keeps the objects that they name."""

    def __init__(self) -> None:
        self._names: dict[str, object] = {"__name__": __name__, "new": object.__new__}

    def name(self, value: object) -> str:
        name = f"_{len(self._names)}"
        self._names[name] = value
        return name

    def function(self, *lines: str) -> Copy:
        source = "\n    ".join(["def function(value):", *lines])
        exec(_compile(source, "<exact>", "exec"), self._names)
        function: Any = self._names.pop("function")
        return function  # type: ignore[no-any-return]

    def is_of_kind(self, value: str, kind: Kind, has_opaque_ids: bool) -> str:
        """Returns a test for what `Column.check` would leave as it is."""
        match kind:
            case Ident() if has_opaque_ids:
                return f"type({value}) in {self.name((TextId, Id))}"
            case Nullable(inner):
                return f"({value} is None or {self.is_of_kind(value, inner, has_opaque_ids)})"
            case Record(members, cls):
                tests = [self.is_of_kind(f"{value}[{i}]", each, has_opaque_ids) for i, each in enumerate(members)]
                return self._is_tuple(value, cls, tests)
            case Anything():
                return "True"
        if kind in (INT, Ident()):
            return f"type({value}) is int and {LOWEST} <= {value} <= {HIGHEST}"
        exact = {FLOAT: "float", BOOL: "bool", Text(): "str"}.get(kind)
        return f"type({value}) is {exact}" if exact else "False"

    def is_unchanging(self, value: str, shape: Shape) -> str:
        """Returns a test for a value of this very shape, of which no part can be changed."""
        match shape:
            case Atom():
                return f"type({value}) in {self.name(classes_of(shape))}"
            case Choice(options):
                return f"({' or '.join(self.is_unchanging(value, option) for option in options)})"
            case Members() | Items() if not is_mutable(shape):
                return self.has_unchanging_parts(value, shape)
        return "False"

    def has_unchanging_parts(self, value: str, shape: Members | Items | Entries) -> str:
        """Returns a test for a record or a container of this very shape, of which a shallow copy is a whole one."""
        is_of_class = f"type({value}) is {self.name(shape.cls)}"
        if isinstance(shape, Items):
            return f"{is_of_class} and {self._are_unchanging(value, shape.item)}"
        if isinstance(shape, Entries):
            keys = self._are_unchanging(value, shape.key)
            values = self._are_unchanging(f"{value}.values()", shape.value)
            return f"{is_of_class} and {keys} and {values}"
        if issubclass(shape.cls, tuple):
            tests = [self.is_unchanging(f"{value}[{i}]", member) for i, member in enumerate(shape.members)]
            return self._is_tuple(value, shape.cls, tests)
        names = member_names(shape.cls)
        has_no_others = f"len(getattr({value}, '__dict__', ())) in (0, {len(names)})"
        tests = list(map(self.is_unchanging, [f"{value}.{name}" for name in names], shape.members))
        return " and ".join([is_of_class, has_no_others, *tests])

    def _are_unchanging(self, items: str, shape: Shape) -> str:
        if isinstance(shape, Atom):
            return f"{self.name(classes_of(shape).issuperset)}(map(type, {items}))"
        inner = _Writer()
        return f"all(map({self.name(inner.function('return ' + inner.is_unchanging('value', shape)))}, {items}))"

    def _is_tuple(self, value: str, cls: type, tests: Sequence[str]) -> str:
        return " and ".join([f"type({value}) is {self.name(cls)}", f"len({value}) == {len(tests)}", *tests])


def classes_of(atom: Atom) -> frozenset[type]:
    """Returns the classes of the values that an atom takes as they are."""
    return frozenset({Id: (int, str, TextId, Id), str: (str, TextId)}.get(atom.cls, (atom.cls,)))


def quick_check(column: Column) -> Copy:
    """Returns a function that does what the column's `check` does."""
    writer = _Writer()
    test = writer.is_of_kind("value", column.kind, column.codec.ids.opaque)
    return writer.function(f"return value if {test} else {writer.name(column.check)}(value)")


def exact_first(shape: Shape, otherwise: Copy) -> Copy:
    """Returns a function with a quick path for flat values of exactly this shape, which calls `otherwise` for the rest.

    The quick path makes a shallow copy of a value that can be changed, and returns any other as it is.
    """
    writer, copy = _Writer(), "value"
    if not is_mutable(shape):
        test = writer.is_unchanging("value", shape)
    elif isinstance(shape, Members) and not is_frozen(shape.cls):
        test, copy = writer.has_unchanging_parts("value", shape), f"{writer.name(record_copier(shape.cls))}(value)"
    elif isinstance(shape, Entries) or (isinstance(shape, Items) and shape.cls in (list, set)):
        test, copy = writer.has_unchanging_parts("value", shape), "value.copy()"
    else:
        return otherwise
    return writer.function(f"return {copy} if {test} else {writer.name(otherwise)}(value)")


def record_copier(cls: type) -> Copy:
    """Returns a function that makes a shallow copy of a dataclass that is not frozen, without its constructor."""
    writer = _Writer()
    assignments = [f"copy.{name} = value.{name}" for name in member_names(cls)]
    return writer.function(f"copy = new({writer.name(cls)})", *assignments, "return copy")
