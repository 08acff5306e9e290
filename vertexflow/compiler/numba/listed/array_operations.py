"""The listed operations on NumPy's arrays."""

from collections.abc import Callable

import numpy as np
from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.either import members_of
from vertexflow.compiler.numba.listed import array_library as own
from vertexflow.compiler.numba.listed import elementwise, indexing, iteration
from vertexflow.compiler.numba.listed.delegation import delegated
from vertexflow.compiler.numba.listed.number_operations import ARITHMETIC, EQUALITY, ORDER, ufunc
from vertexflow.compiler.numba.listed.operands import is_array, item_types_of
from vertexflow.compiler.numba.listed.result_types import by_numpy, like_numpy, numpys_result, promoted
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, by_numba, each, listed, same_as, written
from vertexflow.compiler.numba.listed.ufuncs import UFUNCS, NoLoop, item_type, loop_for
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, INT
from vertexflow.compiler.numba.rules import (
    Builder,
    Context,
    Rule,
    Type,
    Value,
    failing,
    identity,
    returning,
    taking,
    then,
)
from vertexflow.compiler.numba.scalars import NUMPY_BOOL, dtype_of, is_float, is_number, is_whole

_UNARY_UFUNCS = (
    "negative positive absolute fabs sign square sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin "
    "arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil trunc rint isnan isinf isfinite signbit invert "
    "logical_not deg2rad rad2deg degrees radians"
)
_BINARY_UFUNCS = (
    "add subtract multiply divide floor_divide remainder fmod power minimum maximum fmin fmax hypot arctan2 copysign "
    "logaddexp logaddexp2 equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor "
    "bitwise_and bitwise_or bitwise_xor left_shift right_shift"
)
_REDUCTIONS = "sum prod mean var std min max argmin argmax any all"


def _own(expression: str) -> Maker:
    """Returns a maker for an expression that can use `np` and the functions of `array_library`."""
    return written(expression, own)


def _on_arrays(call: Call) -> Rule:
    """Makes arrays of the lists and tuples among the operands, as NumPy does, and then compiles the call for those."""
    arrays = [
        call.compilation.required(np.array, (typ,)) if operand.kind == "numbers" else None
        for typ, operand in zip(call.given, call.operands, strict=True)
    ]
    return call.prepared(arrays, again)


# Items


def _astype(call: Call) -> Rule:
    """Copies an array as the dtype that is given, or else as its own."""
    return taking([0], elementwise.cast(call.given[0], call.given[-1].dtype))


def _as_array(call: Call) -> Rule:
    """Compiles `np.asarray`, which returns the array itself if it has the dtype already."""
    return identity(call.given[0]) if call.given[0].dtype == call.given[-1].dtype else _astype(call)


def _into(compilation: Compilation, function: np.ufunc, out: Type, given: tuple[Type, ...]) -> Rule:
    """Makes the rule for a ufunc that writes to the array `out`, which it takes first."""
    try:
        wanted, rule = loop_for(compilation, function, list(map(item_type, given)))
    except NoLoop as refusal:
        return failing(out, TypeError, str(refusal))
    if not np.can_cast(dtype_of(rule.result), dtype_of(out), "same_kind"):
        return failing(out, TypeError, f"the result is {dtype_of(rule.result)}, and the array holds {dtype_of(out)}")
    return elementwise.stored(out, given, wanted, returning(item_type(out), rule))


def _in_place(call: Call) -> Rule:
    """Compiles `array += other` and the like, as a ufunc whose `out` is its first operand."""
    function = UFUNCS[call.function]
    return taking([0, 0, 1], _into(call.compilation, function, call.given[0], call.given))


def _with_out(call: Call) -> Rule:
    """Compiles a ufunc whose last operand is `out`."""
    *given, out = call.given
    return taking([len(given), *range(len(given))], _into(call.compilation, call.function, out, tuple(given)))


def _where(call: Call) -> Rule:
    item = promoted(call.given[1:])

    def choose(context: Context, builder: Builder, values: list[Value]) -> Value:
        return builder.select(context.cast(builder, values[0], NUMPY_BOOL, BOOL), *values[1:])

    return elementwise.mapped(call.given, [NUMPY_BOOL, item, item], Rule(item, choose))


def _clip(call: Call) -> Rule:
    """Compiles `np.clip`. As in NumPy, a bound that is a Python int beyond the range of the items is ignored."""
    item = promoted(call.given)
    if isinstance(item, types.Integer) and INT in map(types.unliteral, call.given[1:]):
        low = f"np.{item}(max(b, {item.minval}))" if types.unliteral(call.given[1]) == INT else "b"
        high = f"np.{item}(min(c, {min(item.maxval, INT.maxval)}))" if types.unliteral(call.given[2]) == INT else "c"
        return call.written(f"np.clip(a, {low}, {high})", own)
    clip = call.compilation.written("a, low, high", "np.minimum(np.maximum(a, low), high)", namespace=own)
    return elementwise.mapped(call.given, [item] * 3, call.compilation.call(clip, (item,) * 3))


def _round(call: Call) -> Rule:
    """Compiles `np.round`, to the digits that are given or else to whole numbers."""
    if is_float(item_type(call.given[0])):
        return call.written(f"rounded(a, {'b' if len(call.given) > 1 else 0})", own)
    raise Uncompilable("np.round compiles only for floats")


# New arrays


def _new(start: int | None) -> Maker:
    """Returns a maker for a new array of a shape and perhaps a dtype, whose items are `start` unless that is None."""

    def make(call: Call) -> Rule:
        item = call.given[1].dtype if len(call.given) > 1 else FLOAT
        rule = taking([0], elementwise.allocated(item, call.given[0]))
        return rule if start is None else then(rule, elementwise.filled(rule.result, start))

    return make


def _item_dtypes(typ: Type) -> set[np.dtype[np.generic]]:
    """Returns the dtypes that `np.array` can give a value of this type."""
    if isinstance(typ, types.RangeType):
        return {np.dtype(int)}
    if isinstance(typ, types.BaseTuple):
        found = _item_dtypes(typ[0])
        for member in typ:
            found = {np.promote_types(a, b) for a in found for b in _item_dtypes(member)}
        return found
    if isinstance(typ, types.List):
        found = _item_dtypes(typ.dtype)
        return {np.promote_types(a, b) for a in found for b in found}
    members = members_of(typ)
    return set().union(*map(_item_dtypes, members)) if len(members) > 1 else {dtype_of(typ)}


def _has_rows(typ: Type) -> bool:
    """Tells whether a list or a tuple holds sequences, and not single numbers."""
    items = item_types_of(typ)
    return bool(items) and not is_number(members_of(items[0])[0])


def _from_numbers(call: Call) -> Rule:
    """Compiles `np.array` for a range, a list or a tuple."""
    items = call.given[0]
    function = "from_rows" if _has_rows(items) else "from_items"
    if len(call.given) > 1:
        return call.written(f"{function}(a, b)", own)
    dtypes = _item_dtypes(items)
    if len(dtypes) == 1:
        return call.written(f"{function}(a, np.{dtypes.pop()})", own)
    if dtypes == {np.dtype(int), np.dtype(float)} and not _has_rows(items):
        return call.python(own.from_ints_or_floats)
    raise Uncompilable("the dtype of this array depends on its items: give it a dtype")


def _arange(call: Call) -> Rule:
    start, stop, step = iteration.range_arguments("abc"[: len(call.given)], zero="0", one="1")
    if not all(dtype_of(typ) in (np.int64, np.float64) for typ in call.given):
        raise Uncompilable("np.arange compiles for ints and floats")
    if all(map(is_whole, call.given)):
        return call.written(f"from_items(range({start}, {stop}, {step}), np.int64)", own)
    return call.written(f"float_range({start}, {stop}, {step})", own)


# Shapes and views


def _ravel(call: Call) -> Rule:
    """Compiles `np.ravel`, which gives a view of an array that is contiguous, and a copy of any other."""
    contiguous = call.compilation.required(np.ascontiguousarray, call.given)
    return then(contiguous, call.compilation.numbas(np.ravel, (contiguous.result,), lent=True))


def _contiguous(call: Call) -> Rule:
    return identity(call.given[0]) if call.given[0].layout == "C" else by_numba(lent=True)(call)


def _view(call: Call) -> Rule:
    """Compiles `array.view(dtype)`, which reads the same bytes as other numbers."""
    array, dtype = call.given
    if dtype_of(array).itemsize != dtype_of(dtype.dtype).itemsize or BOOL in (array.dtype, dtype.dtype):
        raise Uncompilable("a view compiles only between types of numbers of one size")
    return elementwise.viewed(array, array.copy(dtype=dtype.dtype), lambda builder, shape, strides: (shape, strides))


def _diagonal(call: Call) -> Rule:
    """Compiles a read-only view of a matrix's diagonal, whose stride is the sum of the matrix's two."""

    def form(builder: Builder, shape: list[Value], strides: list[Value]) -> tuple[list[Value], list[Value]]:
        return [builder.select(builder.icmp_signed("<", *shape), *shape)], [builder.add(*strides)]

    return elementwise.viewed(call.given[0], call.given[0].copy(ndim=1, layout="A", readonly=True), form)


def _reshape(call: Call) -> Rule:
    if call.given[0].layout != "C":
        raise Uncompilable("reshape compiles only for a contiguous array: copy it first")
    return call.written("reshaped(a, b)" if isinstance(call.given[1], types.BaseTuple) else "reshaped(a, (b,))", own)


# Reductions, products and sorting


def _flattening(make: Maker) -> Maker:
    """Returns a maker that flattens the first operand, so that a function of a vector serves any array."""

    def flattening(call: Call) -> Rule:
        if call.given[0].ndim == 1:
            return make(call)
        return call.with_first_prepared(call.compilation.required(np.ravel, call.given[:1]), make)

    return flattening


def _reduction(function: Callable[..., object]) -> Maker:
    """Returns a maker that applies a function of a vector to all the items of an array, with NumPy's type of result."""
    return _flattening(like_numpy(function))


def _along(call: Call) -> Rule:
    """Compiles a reduction along one axis of a vector or a matrix."""
    if call.given[0].ndim == 1:
        return call.python(own.along_vector, first=call.function)
    reduce = call.compilation.written(
        "reduce, a, b", f"along_matrix(reduce, a, b, np.{dtype_of(numpys_result(call))})", namespace=own
    )
    return call.compilation.call(reduce, call.given, first=call.function)


def _differences(call: Call) -> Rule:
    """Compiles `np.diff`, which for bools tells whether neighbours differ."""
    return call.written("a[1:] != a[:-1]" if call.given[0].dtype == BOOL else "a[1:] - a[:-1]")


def _dot(call: Call) -> Rule:
    """Compiles `np.dot` for vectors and matrices. Only a product of floats with a matrix in it goes to BLAS."""
    a, b = call.given
    wanted = numpys_result(call)
    if a.ndim == b.ndim == 1:
        return like_numpy(own.vector_product)(call)
    if dtype_of(wanted).kind == "f":
        return like_numpy(own.float_product)(call)
    left = "a" if a.ndim == 2 else "a[None]"
    right = "b" if b.ndim == 2 else "b[:, None]"
    product = f"whole_product(np.{dtype_of(wanted)}, {left}, {right})"
    return call.written(product if wanted.ndim == 2 else f"{product}.ravel()", own)


def _dot_into(call: Call) -> Rule:
    product, out = call.compilation.required(np.dot, call.given[:2]).result, call.given[2]
    if not is_array(product) or (product.dtype, product.ndim, "C") != (out.dtype, out.ndim, out.layout):
        raise Uncompilable("np.dot compiles only with an `out` that is contiguous and of the product's type")
    return call.python(own.product_into)


def _sorted(call: Call) -> Rule:
    """Compiles Numba's sort, which takes a contiguous vector that it may write to."""
    copy = elementwise.cast(call.given[0], call.given[0].dtype)
    keywords = {"kind": types.literal("mergesort")} if call.function is np.argsort else {}
    return taking([0], then(copy, call.compilation.numbas(call.function, (copy.result,), keywords)))


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies what `array_library` leaves to the compiler."""
    if function is own.indices_of:
        return compilation.call(own.masked_indices if given[0].dtype == BOOL else own.checked_indices, given)
    if function is own.numpys_order:
        return delegated(np.argsort, given, [None], types.Array(INT, 1, "C"))
    return None


OPERATIONS = [
    # Item by item
    *listed(_in_place, each("out {}= numeric", ARITHMETIC)),
    *listed(
        ufunc,
        each("numeric {} numeric", f"{ARITHMETIC} {ORDER} {EQUALITY}"),
        each("scalar {}= array", ARITHMETIC),
        each("{}array", "- + ~"),
        "abs(array)",
        each("np.{}(numeric)", _UNARY_UFUNCS),
        each("np.{}(numeric, numeric)", _BINARY_UFUNCS),
    ),
    *listed(
        _with_out, each("np.{}(numeric, out)", _UNARY_UFUNCS), each("np.{}(numeric, numeric, out)", _BINARY_UFUNCS)
    ),
    *listed(_where, "np.where(array, numeric, numeric)"),
    *listed(_clip, "np.clip(numeric, numeric, numeric)"),
    *listed(_own("np.maximum(a, b)"), "np.clip(numeric, numeric, none)"),
    *listed(_own("np.minimum(a, c)"), "np.clip(numeric, none, numeric)"),
    *listed(same_as(np.clip), "array.clip(numeric, numeric)"),
    *listed(_round, each("np.{}(numeric)", "round around"), each("np.{}(numeric, digits)", "round around")),
    *listed(_round, "array.round()", "array.round(digits)"),
    *listed(
        by(own.are_close), "np.isclose(numeric, numeric)", each("np.isclose(numeric, numeric, {}=number)", "atol rtol")
    ),
    *listed(
        by(own.all_close), "np.allclose(array, numeric)", each("np.allclose(array, numeric, {}=number)", "atol rtol")
    ),
    *listed(written("a.shape == b.shape and bool((a == b).all())"), "np.array_equal(array, array)"),
    # New arrays
    *listed(_new(None), "np.empty(shape)", "np.empty(shape, dtype)"),
    *listed(_new(0), "np.zeros(shape)", "np.zeros(shape, dtype)"),
    *listed(_new(1), "np.ones(shape)", "np.ones(shape, dtype)"),
    *listed(by(own.filled), "np.full(shape, number, dtype)", "np.full(shape, numpy_scalar, dtype)"),
    *listed(by(own.filled), "np.full(shape, large, unsigned_dtype)"),
    *listed(lambda call: call.written(f"filled(a, b, np.{dtype_of(call.given[1])})", own), "np.full(shape, scalar)"),
    *(
        operation
        for name in ("empty", "zeros", "ones")
        for spelling, dtype in ((f"np.{name}_like(array)", "a.dtype"), (f"np.{name}_like(array, dtype)", "b"))
        for operation in listed(_own(f"np.{name}(a.shape, {dtype})"), spelling)
    ),
    *listed(_own("filled(a.shape, b, a.dtype)"), "np.full_like(array, number)"),
    *listed(_own("diagonal_matrix(np.ones(a))"), "np.eye(index)", "np.identity(index)"),
    *listed(_own("diagonal_matrix(np.ones(a, b))"), "np.eye(index, dtype=dtype)", "np.identity(index, dtype)"),
    *listed(_arange, "np.arange(scalar)", "np.arange(scalar, scalar)", "np.arange(scalar, scalar, scalar)"),
    *listed(_own("from_items(range(a), b)"), "np.arange(index, dtype=dtype)"),
    *listed(by(own.evenly_spaced), "np.linspace(number, number)", "np.linspace(number, number, index)"),
    *listed(_from_numbers, each("np.{}(numbers)", "array asarray"), each("np.{}(numbers, dtype)", "array asarray")),
    *listed(_astype, "np.array(array)", "np.array(array, dtype)", "np.copy(array)", "array.astype(dtype)"),
    *listed(_as_array, "np.asarray(array)", "np.asarray(array, dtype)"),
    *listed(lambda call: elementwise.cast(call.given[0], call.given[0].dtype, "C"), "array.copy()"),
    *listed(like_numpy(own.concatenated), "np.concatenate(arrays)"),
    *listed(_flattening(like_numpy(own.appended)), "np.append(array, array)"),
    *listed(_own("np.append(a, np.full(1, b))"), "np.append(array, scalar)"),
    *listed(_own("np.array(a)"), "np.stack(arrays)"),
    *listed(_own("np.array(a)"), "np.vstack(vectors)"),
    *listed(_own("np.concatenate(a)"), "np.vstack(matrices)", "np.hstack(vectors)"),
    *listed(_own("np.array(a).T.copy()"), "np.column_stack(vectors)"),
    *listed(_flattening(by(own.repeated)), "np.repeat(array, index)", "array.repeat(index)"),
    *listed(by(own.tiled), "np.tile(vector, index)"),
    *listed(by(own.rolled), "np.roll(vector, index)"),
    *listed(by(own.without), "np.delete(vector, index)", "np.delete(vector, indices)"),
    # Shapes and views
    *listed(by_numba(lent=True), each("array.{}", "shape size ndim dtype itemsize T"), "len(array)", "len(records)"),
    *listed(written("a.T"), "np.transpose(array)", "array.transpose()"),
    *listed(written("a[::-1]"), "np.flip(vector)"),
    *listed(written("a[::-1]"), "np.flipud(array)"),
    *listed(written("a[:, ::-1]"), "np.fliplr(matrix)"),
    *listed(_view, "array.view(dtype)"),
    *listed(iteration.over_items, "array.flat", "np.ndenumerate(array)"),
    *listed(_contiguous, "np.ascontiguousarray(array)"),
    *listed(_ravel, "np.ravel(array)", "array.ravel()"),
    *listed(written("a.copy().ravel()"), "array.flatten()"),
    *listed(_reshape, "np.reshape(array, shape)", "array.reshape(shape)"),
    *listed(written("a.reshape((b, c))"), "array.reshape(index, index)"),
    *listed(written("a.reshape((b, c, d))"), "array.reshape(index, index, index)"),
    *listed(_own("bool(only_item(a))"), "bool(array)"),
    *listed(_own("only_item(a).item()"), "array.item()"),
    *listed(written("[item.item() for item in a]"), "vector.tolist()"),
    # Indexing
    *listed(indexing.by_subscript, "array[subscript]", "records[index]"),
    *listed(indexing.by_field, "records[field]", "record[field]"),
    *listed(indexing.by_mask(own.rows_at, own.items_where), "array[mask]"),
    *listed(by(own.rows_at), "array[indices]", "np.take(vector, indices)", "vector.take(indices)"),
    *listed(indexing.by_selection, "matrix[selection]", "out_matrix[selection] = numeric"),
    *listed(indexing.store_by_subscript, "out[subscript] = numeric"),
    *listed(indexing.by_mask(own.assign_rows, own.assign_where), "out[mask] = numeric"),
    *listed(by(own.assign_rows), "out[indices] = numeric"),
    *listed(_own("assign(a, b, np.asarray(c, a.dtype))"), "out[subscript] = numbers"),
    *listed(_own("assign(a, ..., b)"), "out.fill(scalar)"),
    *listed(by(own.fill_diagonal), "np.fill_diagonal(out_matrix, number)"),
    *listed(_flattening(by(own.nonzero_indices)), "np.flatnonzero(array)"),
    *listed(_own("(nonzero_indices(a),)"), "np.nonzero(vector)", "np.where(vector)", "vector.nonzero()"),
    *listed(by_numba(lent=True), "np.nonzero(matrix)", "np.where(matrix)", "np.argwhere(linear)"),
    # Reductions
    *listed(_reduction(own.total), "np.sum(array)"),
    *listed(_reduction(own.product), "np.prod(array)"),
    *listed(_reduction(own.mean), "np.mean(array)", "np.average(array)"),
    *listed(_reduction(own.variance), "np.var(array)"),
    *listed(_reduction(own.deviation), "np.std(array)"),
    *listed(_reduction(own.least), "np.min(array)", "np.amin(array)"),
    *listed(_reduction(own.greatest), "np.max(array)", "np.amax(array)"),
    *listed(_reduction(own.position_of_least), "np.argmin(array)"),
    *listed(_reduction(own.position_of_greatest), "np.argmax(array)"),
    *listed(_reduction(library.any_of), "np.any(array)"),
    *listed(_reduction(library.all_of), "np.all(array)"),
    *listed(_reduction(own.count_nonzero), "np.count_nonzero(array)"),
    *listed(_reduction(own.running_total), "np.cumsum(array)"),
    *listed(_reduction(own.running_product), "np.cumprod(array)"),
    *listed(_reduction(own.median), "np.median(array)"),
    *listed(_reduction(own.quantile), "np.quantile(array, number)"),
    *listed(_own("np.quantile(a, b / 100)"), "np.percentile(array, number)"),
    *listed(_reduction(own.norm), "np.linalg.norm(array)"),
    *listed(like_numpy(own.norm_of_order), "np.linalg.norm(vector, number)", "np.linalg.norm(vector, ord=number)"),
    *listed(like_numpy(own.weighted_mean), "np.average(vector, weights=vector)"),
    *listed(_own("np.max(a) - np.min(a)"), "np.ptp(array)"),
    *listed(_own("np.sum(a[a == a])"), "np.nansum(array)"),
    *listed(_own("np.mean(a[a == a])"), "np.nanmean(array)"),
    *listed(_along, each("np.{}(linear, axis)", f"{_REDUCTIONS} median"), "np.linalg.norm(linear, axis=axis)"),
    *(
        operation
        for name in _REDUCTIONS.split()
        for operation in listed(same_as(getattr(np, name)), f"array.{name}()", f"array.{name}(axis)")
    ),
    *listed(same_as(np.cumsum), "array.cumsum()"),
    *listed(same_as(np.cumprod), "array.cumprod()"),
    *listed(_differences, "np.diff(vector)"),
    *listed(_on_arrays, each("np.{}(numbers)", f"{_REDUCTIONS} median cumsum sort argsort unique linalg.norm")),
    *listed(_on_arrays, "np.append(array, numbers)", "np.isin(vector, numbers)"),
    # Sorting and searching
    *listed(_sorted, "np.sort(vector)", "np.argsort(vector, kind=stable)"),
    *listed(by(own.sorting_order), "np.argsort(vector)", "vector.argsort()"),
    *listed(same_as(np.argsort), "vector.argsort(kind=stable)"),
    *listed(_own("assign(a, ..., np.sort(a))"), "out_vector.sort()"),
    *listed(by(own.insertion_point), "np.searchsorted(ascending, scalar)", "np.searchsorted(ascending, scalar, side)"),
    *listed(by(own.insertion_points), "np.searchsorted(ascending, vector)", "np.searchsorted(ascending, vector, side)"),
    *listed(_flattening(by(own.distinct)), "np.unique(array)"),
    *listed(by(own.are_in), "np.isin(vector, vector)"),
    *listed(by(own.common_items), "np.intersect1d(vector, vector)"),
    *listed(_own("distinct(np.concatenate((a, b)))"), "np.union1d(vector, vector)"),
    *listed(_own("distinct(a[~are_in(a, b)])"), "np.setdiff1d(vector, vector)"),
    *listed(by(own.counts), "np.bincount(indices)", "np.bincount(indices, minlength=index)"),
    *listed(by(own.weighted_counts), each("np.bincount(indices, {})", "vector weights=vector")),
    *listed(by(own.weighted_counts), "np.bincount(indices, weights=vector, minlength=index)"),
    # Linear algebra
    *listed(_dot, "np.dot(linear, linear)"),
    *listed(same_as(np.dot), "linear @ linear", "linear.dot(linear)", "np.matmul(linear, linear)"),
    *listed(same_as(np.dot), "np.inner(vector, vector)", "np.vdot(vector, vector)"),
    *listed(written("a.ravel()[:, None] * b.ravel()"), "np.outer(array, array)"),
    *listed(_own("np.sum(np.diag(a))"), "np.trace(matrix)"),
    *listed(by(own.diagonal_matrix), "np.diag(vector)"),
    *listed(_diagonal, "np.diag(matrix)", "np.diagonal(matrix)", "matrix.diagonal()"),
    *listed(_dot_into, "np.dot(linear, linear, out)"),
    *listed(like_numpy(own.solution), "np.linalg.solve(square, linear)"),
    *listed(like_numpy(own.inverse), "np.linalg.inv(square)"),
    *listed(like_numpy(own.determinant), "np.linalg.det(square)"),
    *listed(like_numpy(own.cholesky), "np.linalg.cholesky(square)"),
    # What NumPy itself is called for
    *listed(
        by_numpy,
        each("np.{}(array, axis)", f"{_REDUCTIONS} cumsum cumprod sort argsort nansum nanmean nanmin nanmax"),
        each("np.{}(array)", "sort argsort nanmin nanmax nanargmin nanargmax nanmedian nanstd nanvar nan_to_num"),
        each("np.{}(two_arrays, axis)", "concatenate stack"),
        each("np.{}(vector, index)", "partition argpartition"),
        each("np.{}(vector, vector)", "cross convolve correlate cov corrcoef histogram"),
        each("np.{}(matrix)", "triu tril cov corrcoef"),
        each("np.{}(matrix, counter)", "triu tril"),
        each("np.histogram(vector{})", ",bins=index ,index ,index,pair ,bins=index,range=pair"),
        each("np.linalg.{}(square)", "pinv svd qr eigh eigvalsh slogdet matrix_rank"),
        each("np.linalg.lstsq(square, linear{})", ", ,rcond=none ,rcond=number"),
        "np.linalg.norm(matrix, number)",
        "np.interp(numeric, ascending, vector)",
        "np.digitize(numeric, ascending)",
        "np.kron(linear, linear)",
        each("np.pad(vector, {})", "index shape"),
    ),
]
