"""Keeps the order of ordered categories, such as low < medium < high.

They are held as Arrow dictionary arrays whose dictionary lists the categories from the lowest. All pieces of one
column, on all workers, have the same dictionary, so comparing their codes compares their values.
"""

import graphlib
import itertools
from collections.abc import Iterable

import pandas as pd
import pyarrow as pa

from vertexflow.errors import InputError

# pandas teaches Arrow its intervals, the categories of `pd.cut`, when it first converts one. Until then a file's
# intervals would be read as plain pairs.
pa.array(pd.arrays.IntervalArray.from_breaks([0, 1]))


def is_ordered(typ: pa.DataType) -> bool:
    """Tells whether a column of this type holds ordered categories."""
    return bool(pa.types.is_dictionary(typ) and typ.ordered)


def decoded(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Returns categories as their plain values, and any other column as it is."""
    if not pa.types.is_dictionary(values.type):
        return values
    if isinstance(values, pa.ChunkedArray):
        return pa.chunked_array(map(decoded, values.chunks), values.type.value_type)
    return values.dictionary.take(values.indices)


def from_codes(codes: pa.Array, categories: pa.Array) -> pa.Array:
    """Builds a column of ordered categories from each value's position among them."""
    return pa.DictionaryArray.from_arrays(codes.cast(pa.int32()), categories, ordered=True, safe=False)


def recoded(values: pa.Array, categories: pa.Array) -> pa.Array:
    """Returns the same values over `categories`, which include their own. `values` may also be all missing."""
    if values.null_count == len(values):
        return from_codes(pa.nulls(len(values)), categories)
    if values.dictionary.equals(categories):
        return from_codes(values.indices, categories)
    positions = {key: position for position, key in enumerate(_keys(categories))}
    codes = pa.array([positions[key] for key in _keys(values.dictionary)], pa.int32())
    return from_codes(codes.take(values.indices), categories)


def distinct_orders(dictionaries: Iterable[pa.Array]) -> list[pa.Array]:
    """Drops the lists of categories that repeat an earlier one."""
    distinct: list[pa.Array] = []
    for dictionary in dictionaries:
        if not any(map(dictionary.equals, distinct)):
            distinct.append(dictionary)
    return distinct


def common_order(dictionaries: Iterable[pa.Array], name: str) -> pa.Array:
    """Merges the categories of the parts of the column `name`, and refuses parts that don't settle one order."""
    orders = distinct_orders(dictionaries)
    orders = [order for order in orders if len(order)] or orders[:1]
    if len(orders) == 1:
        return orders[0]
    chains = [_keys(order) for order in orders]
    problem = f"the parts of the column {name!r} don't settle one order of its categories"
    advice = "Give all parts the same categories"
    sorter = graphlib.TopologicalSorter[str]({key: [] for chain in chains for key in chain})
    for chain in chains:
        for lower, higher in itertools.pairwise(chain):
            sorter.add(higher, lower)
    try:
        merged = list(sorter.static_order())
    except graphlib.CycleError as error:
        raise InputError(f"{problem}: {' < '.join(error.args[1])}. {advice}") from None
    neighbors = {pair for chain in chains for pair in itertools.pairwise(chain)}
    for pair in itertools.pairwise(merged):
        if pair not in neighbors:
            raise InputError(f"{problem}: none has both {' and '.join(sorted(pair))}. {advice}")
    positions = {key: position for position, key in enumerate(itertools.chain(*chains))}
    listed = pa.concat_arrays([order.cast(orders[0].type) for order in orders])
    return listed.take([positions[key] for key in merged])


def in_one_order(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Gives all chunks of an ordered column one dictionary. Arrow would merge theirs in order of appearance."""
    if not is_ordered(column.type):
        return column
    chunks = column.chunks or [column.combine_chunks()]
    categories = common_order((chunk.dictionary for chunk in chunks), name)
    return pa.chunked_array([recoded(chunk, categories) for chunk in chunks])


def stacked(tables: Iterable[pa.Table]) -> pa.Table:
    """Puts tables below one another, in types that hold the values of all, and keeps the order of categories."""
    table = pa.concat_tables(tables, promote_options="permissive")
    return pa.table([in_one_order(table[name], name) for name in table.column_names], table.column_names)


def _keys(categories: pa.Array) -> list[str]:
    """Names each category by its text, which errors show and which, unlike some categories, can be hashed."""
    return [repr(category) for category in categories.to_pylist()]
