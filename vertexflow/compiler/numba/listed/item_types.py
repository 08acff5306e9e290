"""The types of the items that a program's containers hold.

A container has one type of item, and must give back just what it was given. If a list of floats is given an int,
its items have to be of either type. Inference often finds that out too late for the line that made the list. It
then notes the types that met, and the program is compiled again with containers that hold all of them from the start.
"""

from numba.core import types

from vertexflow.compiler.numba.either import either_of, members_of
from vertexflow.compiler.numba.native_types import TEXT
from vertexflow.compiler.numba.rules import Type
from vertexflow.compiler.numba.scalars import is_number


def held(item: object) -> object:
    """Stands in the IR around each item of a list display, and widens it as `ItemTypes.held` says."""


class ItemTypes:
    """Collects, during one attempt to compile a program, the types of number that meet in its containers."""

    def __init__(self, mixtures: frozenset[frozenset[Type]] = frozenset()) -> None:
        self.mixtures = mixtures  # the groups of number types that go into containers together
        self.needed = mixtures  # those, and the ones that were found since

    def held(self, typ: Type) -> Type:
        """Returns the type that a new container holds such an item as."""
        if isinstance(typ, types.BaseTuple):
            return types.BaseTuple.from_types(
                [self.held(member) for member in typ], getattr(typ, "instance_class", None)
            )
        if isinstance(typ, types.Optional):
            return types.Optional(self.held(typ.type))
        if isinstance(typ, types.StringLiteral):
            return TEXT
        mixed = [member for group in self.mixtures if not group.isdisjoint(members_of(typ)) for member in group]
        return either_of([typ, *mixed]) or types.unliteral(typ)

    def note(self, first: Type, second: Type) -> None:
        """Records that items of these two types go into one container."""
        if isinstance(first, types.BaseTuple) and isinstance(second, types.BaseTuple):
            for pair in zip(first, second, strict=False):
                self.note(*pair)
        elif isinstance(first, types.Optional) or isinstance(second, types.Optional):
            self.note(getattr(first, "type", first), getattr(second, "type", second))
        elif len(group := frozenset((*members_of(first), *members_of(second)))) > 1 and all(map(is_number, group)):
            touching = {other for other in self.needed if not other.isdisjoint(group)}
            self.needed = (self.needed - touching) | {group.union(*touching)}  # groups that share a type merge
