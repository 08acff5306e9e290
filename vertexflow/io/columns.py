"""Which columns are the ids and the weight, and the types that they reach the loader in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.errors import InputError
from vertexflow.io.categories import decoded, in_one_order
from vertexflow.io.encoding import TEXT as TEXT
from vertexflow.io.encoding import marked_as_dicts
from vertexflow.io.ends import check_one_id_space, find_ends
from vertexflow.io.names import named, placeholder, spelling
from vertexflow.io.samples import Rows, Sample
from vertexflow.io.source import EdgeOptions

TABLE_ROWS = 1 << 18


class BadValue(Exception):
    """A fault in one cell. Whoever knows where the table came from turns it into an `InputError`."""

    def __init__(self, row: int, position: int, problem: str) -> None:
        self.row, self.position, self.problem = row, position, problem


@dataclass(frozen=True)
class Roles:
    """The columns to keep: each one's name for the loader, and its position in the input. Ids are first."""

    positions: dict[str, int]
    id_count: int

    @property
    def ids(self) -> list[int]:
        return list(self.positions.values())[: self.id_count]

    def among(self, names: Sequence[str], reordered: Sequence[str]) -> "Roles":
        """These roles of the columns `names`, for a table that has them in another order."""
        if list(names) == list(reordered):
            return self
        return Roles({role: reordered.index(names[at]) for role, at in self.positions.items()}, self.id_count)

    def apply(self, table: pa.Table, where: Callable[[int], str]) -> pa.Table:
        """The loader's table from one whose columns have types already. `where` names a row."""
        columns = {}
        for name, position in self.positions.items():
            column = plain(table.column(position), name)
            try:
                if position in self.ids:
                    column = _ids(decoded(column), position)
                elif name == "weight" and self.id_count == 2:
                    column = _weights(decoded(column), position)
            except BadValue as bad:
                label = table.column_names[position]
                raise InputError(f"{where(bad.row)}, column {label!r}: {bad.problem}") from None
            columns[name] = column
        return pa.table(columns)


def default_names(width: int, given: Sequence[str] | None, origin: str, usual: Sequence[str]) -> list[str]:
    """Names for columns that came without any."""
    if given is None:
        return [usual[i] if i < len(usual) else placeholder(i) for i in range(width)]
    if isinstance(given, str) or len(given) != width:
        raise InputError(f"{origin} has {width} columns, so columns= must list {width} names, not {given!r}")
    return [str(name) for name in given]


def edge_names(width: int, options: EdgeOptions, origin: str) -> list[str]:
    """Names columns that came without names. The third is the weight only if the first two are the ends."""
    names = default_names(width, options.columns, origin, ())
    if options.columns is None:
        chosen = {"source": options.source, "target": options.target, "weight": options.weight}
        taken = {role: _find(names, at, role, origin) for role, at in chosen.items() if isinstance(at, int)}
        free = (i for i in range(width) if i not in taken.values())
        for role in chosen:
            if (position := taken[role] if role in taken else next(free, None)) is not None:
                names[position] = role if role != "weight" or role in taken or position == 2 else names[position]
    return names


def edge_roles(names: Sequence[str], options: EdgeOptions, origin: str, sample: Sample | None = None) -> Roles:
    """Finds the ends and the weight. An input whose columns may be in any order needs a `sample`."""
    sample = sample or Sample(names, lambda: Rows([], True))
    chosen = {"source": options.source, "target": options.target, "weight": options.weight}
    found = {role: _find(names, at, role, origin) for role, at in chosen.items() if at is not None}
    if len(set(found.values())) < len(found):
        raise InputError(f"{origin}: source=, target= and weight= must name different columns")
    free = [i for i in named(names) if i not in found.values()]
    weights = [i for i in free if spelling(names[i]) in ("weight", "weights") and "weight" not in found]
    weight = min(weights, key=lambda i: names[i] != "weight", default=None)
    if weight is not None and sample.names[weight] == names[weight]:  # the input itself calls it so
        found["weight"], weight = free.pop(free.index(weight)), None
    given = {role: position for role, position in found.items() if role != "weight"}
    ends = find_ends(sample, given, free, weight, origin, bool(options.bipartite))
    if options.bipartite is None:
        check_one_id_space(sample, ends, origin)
    weight = found.get("weight", weight)
    positions = {"source": ends[0], "target": ends[1]} | ({} if weight is None else {"weight": weight})
    return _roles(positions, names, 2, origin)


def vertex_roles(names: Sequence[str], origin: str) -> Roles:
    if not names:
        raise InputError(f"{origin} has no columns")
    ids = [i for i, name in enumerate(names) if spelling(name) == "id"]
    first = min(ids, key=lambda i: names[i] != "id") if ids else (named(names) or [0])[0]
    return _roles({"id": first}, names, 1, origin)


def _roles(positions: dict[str, int], names: Sequence[str], id_count: int, origin: str) -> Roles:
    others = [i for i in named(names) if i not in positions.values()]
    for i in others:
        name = names[i]
        if sum(names[j] == name for j in others) > 1 or name in [names[j] for j in positions.values()]:
            raise InputError(f"{origin} has two columns named {name!r}")
        while name in positions:
            name += "_"
        positions[name] = i
    return Roles(positions, id_count)


def _find(names: Sequence[str], wanted: str | int, option: str, origin: str) -> int:
    if isinstance(wanted, str):
        matches = [i for i, name in enumerate(names) if name == wanted]
        matches = matches or [i for i, name in enumerate(names) if name.lower() == wanted.lower()]
        if len(matches) == 1:
            return matches[0]
    elif isinstance(wanted, int | np.integer) and -len(names) <= wanted < len(names):
        return int(wanted) % len(names)
    raise InputError(f"{origin}: {option}={wanted!r} is not one of the columns {list(names)}")


def plain(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Returns an input's column with categories as their values unless they are ordered, and all strings as `TEXT`."""
    kind = column.type
    if pa.types.is_decimal(kind) and kind.bit_width < 128:  # for which Arrow has few functions
        return column.cast(pa.decimal128(kind.precision, kind.scale))
    if not pa.types.is_dictionary(kind):
        is_text = pa.types.is_string(kind) or pa.types.is_string_view(kind)
        return column.cast(TEXT) if is_text else marked_as_dicts(column)
    chunks = [
        pa.DictionaryArray.from_arrays(
            chunk.indices, plain(pa.chunked_array([chunk.dictionary]), name).combine_chunks(), ordered=kind.ordered
        )
        for chunk in column.chunks or [column.combine_chunks()]
    ]
    column = pa.chunked_array(chunks)
    if kind.ordered and isinstance(kind.value_type, pa.BaseExtensionType):
        # Arrow can't send a dictionary of intervals or periods, but these have an order of their own.
        if not all(pd.Index(chunk.dictionary.to_pandas()).is_monotonic_increasing for chunk in chunks):
            raise InputError(f"The categories of {name!r} are not in their natural order: rename them to text")
        return decoded(column)
    return in_one_order(column, name) if kind.ordered else decoded(column)


def first_true(mask: pa.ChunkedArray) -> int:
    """-1 if there is none."""
    return int(pc.index(mask, True).as_py())


def _ids(column: pa.ChunkedArray, position: int) -> pa.ChunkedArray:
    kind = column.type
    if column.null_count:
        raise BadValue(first_true(column.is_null()), position, "the id is missing")
    if pa.types.is_integer(kind) or kind == TEXT:
        return column
    if not len(column):
        return pa.chunked_array([], pa.int64())
    if pa.types.is_floating(kind):
        values = column.to_numpy()
        exact = (np.abs(values) < 2.0 ** (np.finfo(values.dtype).nmant + 1)) & (values == np.floor(values))
        if exact.all():
            return pa.chunked_array([values.astype(np.int64)])
        row = int(exact.argmin())
        problem = f"{values[row]} is not a whole number that a float holds exactly. Use integer or string ids"
        raise BadValue(row, position, "the id is missing" if np.isnan(values[row]) else problem)
    if kind == pa.uuid():
        return column
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind):
        return column.cast(pa.large_binary())
    if pa.types.is_decimal(kind) and kind.scale == 0:
        return ids_from_text(column.cast(TEXT))
    raise BadValue(0, position, f"ids must be integers or strings, bytes or UUIDs, not {kind}")


def _weights(column: pa.ChunkedArray, position: int) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return column
    if pa.types.is_decimal(kind) or pa.types.is_boolean(kind) or column.null_count == len(column):
        return column.cast(pa.float64())
    row = first_true(column.is_valid())
    raise BadValue(row, position, f"a weight must be a number, not {column[row].as_py()!r} ({kind})")


def ids_from_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Integers if every value prints back as it was written, else the text as it is."""
    if all(_written_plainly(chunk) for chunk in column.chunks if len(chunk)):
        for kind in pa.int64(), pa.uint64():
            try:
                return column.cast(kind)
            except pa.ArrowInvalid:
                continue
    return column


def whole_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Returns the integers that text such as `2.0` and `1e+05` stands for, or None unless all of it is such text."""
    spelling = r"^(0|-?[1-9]\d{0,19})(\.\d{1,18})?([eE]\+?[01]?\d)?$"
    if column.type == TEXT and not pc.all(pc.match_substring_regex(column, spelling), min_count=0).as_py():
        return None
    try:
        return column.cast(pa.decimal256(60, 0)).cast(pa.int64()) if column.type == TEXT else column
    except pa.ArrowInvalid:
        return None


def _written_plainly(chunk: pa.Array) -> bool:
    """Rules out what a cast to integers would forgive: `007`, `+7`, `-0` and `0x7`."""
    _, offsets, data = chunk.buffers()
    offsets = np.frombuffer(offsets, np.int64)[chunk.offset : chunk.offset + len(chunk) + 1]
    data = np.frombuffer(data, np.uint8)
    lengths = np.diff(offsets)
    if not lengths.all() or data[offsets[0] : offsets[-1]].max() > ord("9"):
        return False
    odd = np.flatnonzero(data[offsets[:-1]] <= ord("0"))
    return bool(pc.all(pc.match_substring_regex(chunk.take(odd), r"^(0$|-[1-9])"), min_count=0).as_py())
