"""Names the columns that the engine puts beside the user's in a table.

Such a column travels with its rows when they are sorted, sent or stored, and is dropped before the user sees them.
Its name begins with a NUL character, which keeps it apart from the user's names.
"""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

PREFIX = "\0"

ORDER = "\0order"  # the integers by which the workers' rows are merged into one table
KEY = "\0key"  # the values by which `top` sorts a result's rows
DEPTH = "\0depth"  # the number of hops from a neighbourhood's sources
TAIL = "\0tail"  # the rank of an edge's source
HEAD = "\0head"  # the rank of an edge's target
GONE = "\0gone"  # whether a run removed the vertex

# These two names are hashed into the digest that checkpoints store, so they must not change.
ID = "\0id"  # the vertex's id
RANK = "\0rank"  # the vertex's rank

# Checkpoints store the edges of a run with these. The space keeps them apart from the columns that carry fields.
SNAPSHOT_SOURCE, SNAPSHOT_TARGET = "\0 source", "\0 target"  # ranks
PARALLEL_ORDER = "\0 order"  # tells parallel edges apart in the same way at both of their ends

# A graph has these for a run that starts from an earlier result. The last two are followed by the name of a field.
IS_NEW = "\0is new"  # whether that result lacks the vertex
IS_ACTIVE = "\0is active"  # whether it runs in superstep 0, unless all do
START_PREFIX = "\0start "  # the field's first values
HELD_START_PREFIX = "\0held start "  # the same for a field of ids, as a program holds those

# In a copy of a result, each of these is followed by the name of a field.
FIELD_PREFIX = "\0field "  # its values
SORT_KEY_PREFIX = "\0sort key "  # its values with ranks for ids


def hidden(name: str) -> str:
    """Returns the name of the hidden column that carries the field `name`."""
    return PREFIX + name


def is_hidden(name: str) -> bool:
    """Tells whether a column is the engine's and not the user's."""
    return name.startswith(PREFIX)


def without_hidden(columns: Mapping[str, T]) -> dict[str, T]:
    """Returns the user's columns among these."""
    return {name: column for name, column in columns.items() if not is_hidden(name)}
