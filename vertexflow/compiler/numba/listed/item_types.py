"""The types of the items that a program's containers hold.

A container has one type of item, and must give back just what it was given. Inference often finds that type out too
late for the line that made the container, and there are two ways back.

- An empty container starts with `Unknown` items. Whatever first shows their type, in any function, resolves that, and
  all that was typed meanwhile is outdated.
- If a list of floats is given an int through another name, its items have to be of either type. The types that met
  are noted, and the program is compiled again with containers that hold all of them from the start.
"""

from dataclasses import dataclass, replace

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.either import either_of, members_of
from vertexflow.compiler.numba.native_types import INT, OPAQUE, TEXT, UNKNOWN_NAME
from vertexflow.compiler.numba.rules import Type
from vertexflow.compiler.numba.scalars import is_number
from vertexflow.compiler.numba.value_types import (
    WIDE,
    NamedId,
    Unknown,
    has_identity,
    is_container,
    parts_of,
    with_parts,
)

UNKNOWN_ITEMS = "the type of this container's items is unknown: put one in it"


@dataclass(frozen=True)
class Widenings:
    """Holds what earlier attempts to compile a program have found it to need."""

    mixtures: frozenset[frozenset[Type]] = frozenset()  # the groups of number types that go into containers together
    boxed: frozenset[type] = frozenset()  # the dataclasses whose members it sets
    ids_as_text: bool = False  # whether containers hold a text id as its text


class ItemTypes:
    """Collects what one attempt to compile a program finds out about its containers."""

    def __init__(self, given: Widenings) -> None:
        self._given = self._needed = given
        self._has_given_up = False
        self._resolved: dict[str, Type] = {}  # by the name of the `Unknown`

    @property
    def needed(self) -> Widenings | None:
        """Returns what to try again with if this attempt fails, or None if that would not help."""
        return None if self._has_given_up or self._needed == self._given else self._needed

    @property
    def widens(self) -> bool:
        """Tells whether this attempt has containers that hold several types of number."""
        return bool(self._given.mixtures)

    def give_up(self) -> None:
        """Rules out another attempt."""
        self._has_given_up = True

    def is_boxed(self, cls: type) -> bool:
        return cls in self._given.boxed

    def box(self, cls: type) -> None:
        """Asks the next attempt to hold a dataclass by reference, so that its members can be set."""
        self._needed = replace(self._needed, boxed=self._needed.boxed | {cls})

    def hold_ids_as_text(self) -> None:
        self._needed = replace(self._needed, ids_as_text=True)

    def held(self, typ: Type) -> Type:
        """Returns the type as which a container holds such a value, with the widenings of this attempt."""
        if is_container(typ) or has_identity(typ):
            return typ
        if parts := parts_of(typ):
            return with_parts(typ, list(map(self.held, parts)))
        if isinstance(typ, NamedId):
            return TEXT if self._given.ids_as_text else OPAQUE
        groups = (group for group in self._given.mixtures if not group.isdisjoint(members_of(typ)))
        members = {*members_of(typ)}.union(*groups)
        return WIDE if members == {WIDE, INT} else either_of(members) or types.unliteral(typ)

    def note(self, first: Type, second: Type) -> None:
        """Notes that two types have met in one container, so that the next attempt holds both if it can."""
        if isinstance(first, types.Optional) or isinstance(second, types.Optional):
            self.note(getattr(first, "type", first), getattr(second, "type", second))
        elif parts_of(first) and parts_of(second):
            for pair in zip(parts_of(first), parts_of(second), strict=False):
                self.note(*pair)
        elif {types.unliteral(first), types.unliteral(second)} == {OPAQUE, TEXT}:
            self.hold_ids_as_text()
        else:
            group = frozenset((*members_of(first), *members_of(second)))
            if len(group) > 1 and all(is_number(member) or member == WIDE for member in group):
                mixtures = self._needed.mixtures
                touching = {other for other in mixtures if not other.isdisjoint(group)}  # and so are merged
                self._needed = replace(self._needed, mixtures=(mixtures - touching) | {group.union(*touching)})

    @property
    def resolutions(self) -> int:
        """Returns how many unknown types have been resolved so far."""
        return len(self._resolved)

    def resolve(self, unknown: Type, typ: Type) -> None:
        """Gives an `Unknown` its type, unless it has one already."""
        typ = self.known(typ)
        if unknown.name in UNKNOWN_NAME.findall(str(typ)):
            if typ != unknown:
                raise Uncompilable("a container that holds itself does not compile: keep its items in another")
            return
        self._resolved.setdefault(unknown.name, self.held(typ))

    def known(self, typ: Type) -> Type:
        """Returns the type with each `Unknown` in it replaced, as far as those have been resolved."""
        if isinstance(typ, Unknown):
            return self.known(self._resolved[typ.name]) if typ.name in self._resolved else typ
        return with_parts(typ, list(map(self.known, parts_of(typ)))) if self.is_outdated(typ) else typ

    def is_outdated(self, typ: Type) -> bool:
        """Tells whether a type still has an `Unknown` that has since been resolved."""
        return bool(self._resolved) and not self._resolved.keys().isdisjoint(UNKNOWN_NAME.findall(typ.name))

    def require_known(self, *given: Type) -> None:
        """Raises if any of these types is outdated."""
        if any(map(self.is_outdated, given)):
            raise Uncompilable(UNKNOWN_ITEMS)
