"""The makers that read and store the items of an array, by ints, slices, masks, vectors of indices and fields."""

import operator
from collections.abc import Callable

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.listed import array_library as own
from vertexflow.compiler.numba.listed import elementwise
from vertexflow.compiler.numba.listed.operands import is_array
from vertexflow.compiler.numba.listed.table import Call, Maker, by_numba
from vertexflow.compiler.numba.listed.ufuncs import conversion, item_type
from vertexflow.compiler.numba.rules import (
    Attribute,
    Rule,
    converting,
    discarding,
    identity,
    preparing,
    returning,
    taking,
    then,
)
from vertexflow.compiler.numba.scalars import as_numpy, is_number


def store_by_subscript(call: Call) -> Rule:
    """Compiles a store through ints and slices, of a number or of an array that is broadcast."""
    compilation = call.compilation
    array, index, value = call.given
    view = compilation.required(operator.getitem, (array, index))
    item = item_type(array)
    before = None if is_array(value) else conversion(value, item, assigned=True)
    if isinstance(view.result, types.Array):
        given = value if is_array(value) else item
        store = discarding(elementwise.stored(view.result, [given], [item], identity(item)))
        return preparing([None, None, before], then(taking([0, 1], view), store, keeping=[2]))
    if before is None:
        raise Uncompilable("an array is stored in a single item of another")
    wanted = (array, index, array.dtype)
    return preparing(
        [None, None, before], converting((array, index, item), wanted, compilation.numbas(operator.setitem, wanted))
    )


def by_subscript(call: Call) -> Rule:
    """Compiles the reading of an item or a view through ints and slices."""
    if call.given[1] == types.ellipsis:
        rule = identity(call.given[0])
    else:
        rule = by_numba(lent=True)(call)
        rule = returning(as_numpy(rule.result), rule)
    if isinstance(rule.result, types.Array) and rule.result.ndim == 0:
        raise Uncompilable("an array of no dimensions does not compile")
    return rule


def by_mask(for_rows: Callable[..., object], for_items: Callable[..., object]) -> Maker:
    """Returns a maker that compiles `for_rows` if the mask is a vector, and `for_items` if it has the array's shape."""

    def make(call: Call) -> Rule:
        array, mask = call.given[:2]
        if mask.ndim not in (1, array.ndim):
            raise Uncompilable("a mask compiles if it is a vector, or has the dimensions of the array")
        return call.python(for_rows if mask.ndim == 1 else for_items)

    return make


def by_selection(call: Call) -> Rule:
    """Compiles the reading or the storing of `matrix[rows, columns]`, where either or both are vectors."""
    rows, columns = call.given[1]
    stores = len(call.given) > 2
    if is_array(rows) and is_array(columns):
        return call.python(own.assign_items if stores else own.items_at)
    if is_array(rows):
        return call.written("assign(a[:, b[1]], b[0], c)" if stores else "a[:, b[1]][b[0]]", own)
    if not stores:
        return call.written("a[b[0]].T[b[1]].T")
    if isinstance(rows, types.SliceType) and is_array(call.given[2]):
        shape = "(len(a[b[0]]), len(indices_of(b[1], a.shape[1])))"
        return call.written(f"assign(a[b[0]].T, b[1], filled({shape}, c, a.dtype).T)", own)
    return call.written("assign(a[b[0]].T, b[1], c)", own)


def by_field(call: Call) -> Rule:
    """Compiles the reading of a named field, from one record or from an array of them."""
    owner, name = call.given
    record = owner.dtype if isinstance(owner, types.Array) else owner
    if name.literal_value not in record.fields or not is_number(record.typeof(name.literal_value)):
        raise Uncompilable(f"the field {name.literal_value!r} is not one of the array's numbers")
    rule = taking([0], call.compilation.numbas(Attribute(name.literal_value), (owner,)))
    return returning(as_numpy(rule.result), rule)
