"""NumPy's functions, written in the Python that compiles, where Numba's differ or check too little.

Each is compiled anew for the types of its operands, as a program's own function is, so the annotations are only for
the reader. It may use any listed operation but the one that it implements, for which `by_numba` gives Numba's code.

`result_types.like_numpy` supplies a first parameter by its name: `dtype` is that of NumPy's own result, and `zero` is a
zero of the widest type like it. It also converts the function's result to NumPy's type.
"""

# NumPy's stubs give no type to an array's items, or to most results of its ufuncs.
# mypy: no-warn-return-any

import math
from collections.abc import Callable, Collection, Sequence
from types import EllipsisType
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vertexflow.compiler.library import by_numba, is_int

Array: TypeAlias = NDArray[np.number]  # here a bool counts as a number
Mask: TypeAlias = NDArray[np.bool]
Indices: TypeAlias = NDArray[np.integer]
Selector: TypeAlias = Mask | Indices  # a vector that picks items along one axis
Scalar: TypeAlias = np.number | float  # NumPy's or Python's
Shape: TypeAlias = tuple[int, ...]
Reduction: TypeAlias = Callable[[Array], Scalar]

_RTOL, _ATOL = 1e-5, 1e-8  # the defaults of `np.isclose`
_LINSPACE_COUNT = 50  # the default of `np.linspace`
_EMPTY = "the array is empty, and this reduction has no identity"
_UNALIGNED = "the shapes of the arrays do not match"


def numpys_order(items: Array) -> Indices:
    """Has NumPy itself do `np.argsort`, as its order for equal items varies. The compiler supplies the code."""
    raise NotImplementedError


# Single items


def square(number: np.number) -> np.number:
    return number * number


def integer_magnitude(number: np.integer) -> np.integer:
    return -number if number < 0 else number


def integer_remainder(a: np.integer, b: np.integer) -> np.integer:
    """Returns `a % b`, without dividing by -1: the processor traps if it divides the least integer by that."""
    return a - a if b == -1 else by_numba(np.remainder, a, b)


def integer_fmod(a: np.integer, b: np.integer) -> np.integer:
    """Returns `np.fmod(a, b)`, and avoids the same trap as `integer_remainder`."""
    return a - a if b == -1 else by_numba(np.fmod, a, b)


def integer_quotient(a: np.integer, b: np.integer) -> np.integer:
    """Returns `a // b`, and avoids the same trap as `integer_remainder`."""
    return -a if b == -1 else by_numba(np.floor_divide, a, b)


def integer_power(base: np.integer, exponent: np.integer) -> np.integer:
    """Returns `base ** exponent` by repeated squaring. It wraps round on overflow, as NumPy's does."""
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    power = base - base + 1  # a 1 of the base's own type
    while exponent > 0:
        if exponent & 1:
            power *= base
        base, exponent = base * base, exponent >> 1
    return power


def floor_remainder(a: np.floating, b: np.floating) -> np.floating:
    """Returns `a % b`, which has the sign of `b`."""
    rest = np.fmod(a, b)
    if rest == 0:
        return np.copysign(rest, b)
    return rest + b if (b < 0) != (rest < 0) else rest


def floor_quotient(a: np.floating, b: np.floating) -> np.floating:
    """Returns `a // b`, rounded so that it agrees with `floor_remainder`."""
    if b == 0:
        return a / b
    rest = np.fmod(a, b)
    quotient = (a - rest) / b
    if rest != 0 and (b < 0) != (rest < 0):
        quotient -= 1
    if quotient == 0:
        return np.copysign(quotient, a / b)
    floor = np.floor(quotient)
    return floor + 1 if quotient - floor > 0.5 else floor


def rounded(numbers: Array | np.floating, digits: int) -> Array | np.floating:
    """Rounds by scaling, as `np.round` does, which is less exact than Python's `round`."""
    scale = 10.0**digits
    return np.rint(numbers * scale) / scale


def are_close(a: Array | Scalar, b: Array | Scalar, rtol: float = _RTOL, atol: float = _ATOL) -> Mask | np.bool:
    b = b * 1.0  # as floats, whose difference does not wrap round
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


def all_close(a: Array, b: Array | Scalar, rtol: float = _RTOL, atol: float = _ATOL) -> bool:
    return bool(np.all(are_close(a, b, rtol, atol)))


# New arrays


def filled(shape: Shape | int, value: Array | Scalar, dtype: DTypeLike) -> Array:
    """Does `np.full`. An array as the value is broadcast to the shape."""
    array = np.empty(shape, dtype)
    array[...] = value
    return array


def from_items(items: Collection[Scalar], dtype: DTypeLike) -> Array:
    array = np.empty(len(items), dtype)
    for position, item in enumerate(items):
        array[position] = item
    return array


def from_ints_or_floats(items: Collection[Scalar]) -> Array:
    """Returns a vector of int64 if there are items and all are integers, and otherwise one of float64."""
    for item in items:
        if isinstance(item, (float, np.floating)):
            return from_items(items, np.float64)
    return from_items(items, np.int64) if len(items) else from_items(items, np.float64)


def from_rows(rows: Sequence[Array], dtype: DTypeLike) -> Array:
    """Stacks arrays, lists or tuples of one shape along a new first axis."""
    if not len(rows):
        raise ValueError("an array is made of no rows, so its shape is unknown: test for that first")
    first = np.asarray(rows[0], dtype)
    array = np.empty((len(rows),) + first.shape, dtype)  # noqa: RUF005 (`*` does not compile in a tuple)
    for position, row in enumerate(rows):
        items = np.asarray(row, dtype)
        if items.shape != first.shape:
            raise ValueError("the rows of an array have different shapes")
        array[position] = items
    return array


def float_range(start: Scalar, stop: Scalar, step: Scalar) -> Array:
    """Does `np.arange` for floats, with NumPy's rounding of the length and of the step."""
    span = float(stop - start)
    count = span / float(step)
    if count == 0 and span != 0:  # the quotient was too small to hold
        count = math.copysign(1.0, count)
    array = np.empty(max(math.ceil(count), 0))
    first = float(start)
    stride = float(start + step) - first
    for position in range(len(array)):
        array[position] = first + position * stride if position else first
    return array


def evenly_spaced(start: float, stop: float, count: int = _LINSPACE_COUNT) -> Array:
    """Does `np.linspace`."""
    array, first = np.empty(count), float(start)
    span, steps = float(stop) - first, max(count - 1, 1)
    for position in range(count):
        array[position] = first + (position * (span / steps) if span / steps != 0 else position / steps * span)
    if count > 1:
        array[-1] = stop
    return array


def concatenated(dtype: DTypeLike, arrays: Sequence[Array]) -> Array:
    if not len(arrays):
        raise ValueError("need at least one array to concatenate")
    rest, length = arrays[0].shape[1:], 0
    for array in arrays:
        if array.shape[1:] != rest:
            raise ValueError(_UNALIGNED)
        length += len(array)
    whole, start = np.empty((length,) + rest, dtype), 0  # noqa: RUF005
    for array in arrays:
        whole[start : start + len(array)] = array
        start += len(array)
    return whole


def appended(dtype: DTypeLike, array: Array, more: Array) -> Array:
    whole = np.empty(array.size + more.size, dtype)
    whole[: array.size] = array.ravel()
    whole[array.size :] = more.ravel()
    return whole


def repeated(items: Array, times: int) -> Array:
    if times < 0:
        raise ValueError("negative dimensions are not allowed")
    return filled((len(items), times), items[:, None], items.dtype).ravel()


def tiled(items: Array, times: int) -> Array:
    return filled((times, len(items)), items, items.dtype).ravel()


def reshaped(array: Array, shape: Shape) -> Array:
    """Checks a shape, in which one negative length is to be inferred, and returns a view of that shape."""
    known, unknown, most_bytes = 1, 0, array.itemsize
    for length in shape:
        most_bytes *= max(length, 1)  # which overflows, as in NumPy, even if another length is 0
        if length < 0:
            unknown += 1
        else:
            known *= length
    fits = (known != 0 and array.size % known == 0) if unknown else known == array.size
    if unknown > 1 or not fits:
        raise ValueError("the array cannot have this shape, which is of another size")
    return by_numba(np.reshape, array, shape)


def rolled(items: Array, shift: int) -> Array:
    cut = len(items) - shift % max(len(items), 1)
    return np.concatenate((items[cut:], items[:cut]))


def without(items: Array, index: Indices | int) -> Array:
    """Does `np.delete`."""
    kept = np.ones(len(items), np.bool)
    kept[index] = False
    return items[kept]


# Indexing


def checked_axis(axis: int, ndim: int) -> int:
    """Returns the axis counted from the front, and raises if there is no such axis."""
    if not -ndim <= axis < ndim:
        raise IndexError("the axis is out of bounds for the array")
    return axis % ndim


def checked_indices(indices: Indices, length: int) -> Indices:
    """Returns the indices as a new array in which none is negative, and raises if one is out of bounds."""
    checked = np.empty(len(indices), np.int64)
    for position, item in enumerate(indices):
        index = int(np.int64(item))
        if not -length <= index < length:
            raise IndexError("an index is out of bounds")
        checked[position] = index + length if index < 0 else index
    return checked


def masked_indices(mask: Mask, length: int) -> Indices:
    """Returns the indices at which a mask is true. As in NumPy, an empty mask suits an axis of any length."""
    if len(mask) != length and len(mask):
        raise IndexError("the boolean index is not as long as the array")
    return nonzero_indices(mask)


def nonzero_indices(items: Array | Mask) -> Indices:
    found, count = np.empty(count_nonzero(items), np.int64), 0
    for position, item in enumerate(items):
        if item:
            found[count] = position
            count += 1
    return found


def indices_of(selector: Selector, length: int) -> Indices:
    """Stands for `masked_indices` or `checked_indices`. The compiler picks one by the selector's dtype."""
    raise NotImplementedError


def rows_at(array: Array, selector: Selector) -> Array:
    """Returns `array[selector]`."""
    indices = indices_of(selector, len(array))
    rows = np.empty((len(indices),) + array.shape[1:], array.dtype)  # noqa: RUF005
    for position, index in enumerate(indices):
        rows[position] = array[index]
    return rows


def assign_rows(array: Array, selector: Selector, values: Array | Scalar) -> None:
    """Does `array[selector] = values`. The values are copied first, as they may be a view of the array."""
    indices = indices_of(selector, len(array))
    rows = filled((len(indices),) + array.shape[1:], values, array.dtype)  # noqa: RUF005
    for position, index in enumerate(indices):
        array[index] = rows[position]


def _require_shape(mask: Mask, array: Array) -> None:
    if mask.shape != array.shape:
        raise IndexError("the boolean index does not have the shape of the array")


def items_where(array: Array, mask: Mask) -> Array:
    """Returns `array[mask]` for a mask of the array's whole shape."""
    _require_shape(mask, array)
    return array.ravel()[mask.ravel()]


def assign_where(array: Array, mask: Mask, values: Array | Scalar) -> None:
    """Does `array[mask] = values` for a mask of the array's whole shape."""
    _require_shape(mask, array)
    items = array.flatten()
    items[mask.ravel()] = values
    array[...] = items.reshape(array.shape)


def _pairs(matrix: Array, rows: Selector, columns: Selector) -> tuple[Indices, Indices]:
    """Returns the indices of the rows and of the columns, broadcast to one length."""
    rows, columns = indices_of(rows, len(matrix)), indices_of(columns, matrix.shape[1])
    return rows + 0 * columns, columns + 0 * rows


def items_at(matrix: Array, index: tuple[Selector, Selector]) -> Array:
    """Returns `matrix[rows, columns]` for two vectors."""
    rows, columns = _pairs(matrix, index[0], index[1])
    return from_items([matrix[rows[k], columns[k]] for k in range(len(rows))], matrix.dtype)


def assign_items(matrix: Array, index: tuple[Selector, Selector], values: Array | Scalar) -> None:
    """Does `matrix[rows, columns] = values` for two vectors."""
    rows, columns = _pairs(matrix, index[0], index[1])
    items = filled(len(rows), values, matrix.dtype)
    for k in range(len(rows)):
        matrix[rows[k], columns[k]] = items[k]


def assign(array: Array, index: Selector | int | slice | EllipsisType, values: Array | Scalar) -> None:
    """Does a store for an entry that is written as an expression, which cannot hold a statement."""
    array[index] = values


def fill_diagonal(matrix: Array, value: float) -> None:
    items = filled(1, value, matrix.dtype)
    for position in range(min(matrix.shape)):
        matrix[position, position] = items[0]


def only_item(array: Array) -> np.number:
    if array.size != 1:
        raise ValueError("the array has more than one item, or none: use a.any() or a.all(), or an index")
    return array.ravel()[0]


# Reductions of vectors


def total(zero: np.number, items: Array) -> np.number:
    for item in items:
        zero += item
    return zero


def product(zero: np.number, items: Array) -> np.number:
    so_far = zero + 1
    for item in items:
        so_far *= item
    return so_far


def mean(items: Array) -> np.number:
    return total(np.float64(0), items) / len(items)


def variance(items: Array) -> np.number:
    centre, squares = mean(items), np.float64(0)
    for item in items:
        squares += square(item - centre)
    return squares / len(items)


def deviation(items: Array) -> np.number:
    return np.sqrt(variance(items))


def weighted_mean(items: Array, weights: Array) -> np.number:
    if len(items) != len(weights):
        raise TypeError(_UNALIGNED)
    scale = total(np.float64(0), weights)
    if scale == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return total(np.float64(0), items.astype(np.float64) * weights) / scale


def position_of_least(items: Array) -> int:
    return _position_of_best(np.less, items)


def position_of_greatest(items: Array) -> int:
    return _position_of_best(np.greater, items)


def _position_of_best(better: np.ufunc, items: Array) -> int:
    """Finds the first NaN, or else the first of the best items."""
    if not len(items):
        raise ValueError(_EMPTY)
    best, found = items[0], 0
    for position, item in enumerate(items):
        if item != item:  # NaN
            return position
        if better(item, best):
            best, found = item, position
    return found


def least(items: Array) -> np.number:
    return items[position_of_least(items)]


def greatest(items: Array) -> np.number:
    return items[position_of_greatest(items)]


def count_nonzero(items: Array | Mask) -> int:
    count = 0
    for item in items:
        count += bool(item)
    return count


def running(step: np.ufunc, items: Array) -> Array:
    """Replaces each item in turn by `step(previous result, item)`, and returns the array."""
    for position in range(1, len(items)):
        items[position] = step(items[position - 1], items[position])
    return items


def running_total(dtype: DTypeLike, items: Array) -> Array:
    return running(np.add, items.astype(dtype))


def running_product(dtype: DTypeLike, items: Array) -> Array:
    return running(np.multiply, items.astype(dtype))


def median(items: Array) -> np.number:
    """Returns the median, or NaN if there are no items or one is NaN, which sorts last."""
    ordered, count = np.sort(items), len(items)
    if count == 0 or ordered[-1] != ordered[-1]:
        return np.float64(math.nan)
    return mean(ordered[(count - 1) // 2 : count // 2 + 1])


def quantile(items: Array, share: float) -> np.number:
    """Interpolates between the two items around a share of the sorted ones, from the nearer of them as NumPy does."""
    if not 0 <= share <= 1:
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    ordered, index = np.sort(items), (len(items) - 1) * float(share)
    if ordered[-1] != ordered[-1]:
        return np.float64(math.nan)
    below = math.floor(index)
    if is_int(share):
        return ordered[below]
    low, high, part = ordered[below], ordered[min(below + 1, len(items) - 1)], np.float64(index - below)
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


def norm(items: Array) -> np.number:
    squares = np.float64(0)
    for item in items:
        squares += square(np.float64(item))
    return np.sqrt(squares)


def norm_of_order(items: Array, ord: float) -> np.number:
    sizes = np.abs(items.astype(np.float64))
    if math.isinf(ord):
        return (sizes.max() if len(sizes) else np.float64(0)) if ord > 0 else sizes.min()
    if ord == 0:
        return np.float64(count_nonzero(sizes))
    return (sizes**ord).sum() ** (1 / ord)


def along_matrix(reduce: Reduction, matrix: Array, axis: int, dtype: DTypeLike) -> Array:
    """Reduces each column of a matrix for axis 0, and each row for axis 1."""
    columns = checked_axis(axis, 2) == 0
    results = np.empty(matrix.shape[1 if columns else 0], dtype)
    if not matrix.shape[0 if columns else 1]:
        reduce(np.empty(0, matrix.dtype))  # which raises, if it has no identity
    for position in range(len(results)):
        results[position] = reduce(matrix[:, position] if columns else matrix[position])
    return results


def along_vector(reduce: Reduction, items: Array, axis: int) -> Scalar:
    """Reduces a vector, once the axis is known to be its only one."""
    checked_axis(axis, 1)
    return reduce(items)


# Sorting and searching


def sorting_order(items: Array) -> Indices:
    """Does `np.argsort`. Where items are equal or NaN, only NumPy knows their order, so it is asked."""
    order = np.argsort(items, kind="stable")
    for position in range(1, len(order)):
        if not items[order[position - 1]] < items[order[position]]:
            return numpys_order(items)
    return order


def _before(a: Scalar, b: Scalar) -> np.bool | bool:
    """Tells whether `a` sorts before `b` in NumPy's order, which has NaN last."""
    return a < b or (b != b and a == a)


def insertion_point(items: Array, wanted: Scalar, side: str = "left") -> np.int64:
    """Does `np.searchsorted` for one value, by bisection."""
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if _before(items[middle], wanted) if side == "left" else not _before(wanted, items[middle]):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def insertion_points(items: Array, wanted: Array, side: str = "left") -> Indices:
    points = np.empty(len(wanted), np.int64)
    for position, item in enumerate(wanted):
        points[position] = insertion_point(items, item, side)
    return points


def distinct(items: Array) -> Array:
    """Does `np.unique`, for which all NaNs count as one."""
    ordered = np.sort(items)
    first = np.ones(len(ordered), np.bool)
    first[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return ordered[first]


def are_in(items: Array, others: Array) -> Mask:
    """Does `np.isin`."""
    ordered = np.sort(others)
    found = np.empty(len(items), np.bool)
    for position, item in enumerate(items):
        index = insertion_point(ordered, item)
        found[position] = index < len(ordered) and ordered[index] == item
    return found


def common_items(a: Array, b: Array) -> Array:
    """Does `np.intersect1d`."""
    both = np.sort(np.concatenate((distinct(a), distinct(b))))
    return both[:-1][both[1:] == both[:-1]]


def counts(items: Indices, minlength: int = 0) -> Array:
    """Does `np.bincount`."""
    return _binned(items, np.ones(len(items), np.int64), minlength)


def weighted_counts(items: Indices, weights: Array, minlength: int = 0) -> Array:
    return _binned(items, weights.astype(np.float64), minlength)


def _binned(items: Indices, weights: Array, least_length: int) -> Array:
    """Returns the sum of the weights for each value from 0, in at least `least_length` bins."""
    if len(items) != len(weights) or least_length < 0 or (len(items) and items.min() < 0):
        raise ValueError("bincount takes no negative number, and a weight for each item")
    bins = np.zeros(max(int(items.max()) + 1 if len(items) else 0, least_length), weights.dtype)
    for position, item in enumerate(items):
        bins[item] += weights[position]
    return bins


# Linear algebra


def vector_product(zero: np.number, a: Array, b: Array) -> np.number:
    """Returns the dot product of two vectors."""
    if len(a) != len(b):
        raise ValueError(_UNALIGNED)
    for position in range(len(a)):
        zero += a[position] * b[position]
    return zero


def whole_product(dtype: DTypeLike, a: Array, b: Array) -> Array:
    """Multiplies matrices of integers or bools, which BLAS does not take."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(_UNALIGNED)
    result = np.zeros((a.shape[0], b.shape[1]), dtype)
    for row in range(a.shape[0]):
        for k in range(a.shape[1]):
            for column in range(b.shape[1]):
                result[row, column] += a[row, k] * b[k, column]
    return result


def float_product(dtype: DTypeLike, a: Array, b: Array) -> Array:
    """Has BLAS multiply two matrices of floats, or a matrix and a vector."""
    if a.shape[-1] != b.shape[0]:
        raise ValueError(_UNALIGNED)
    if not (a.size and b.size):
        return np.zeros(a.shape[:-1] + b.shape[1:], dtype)
    return by_numba(np.dot, np.ascontiguousarray(np.asarray(a, dtype)), np.ascontiguousarray(np.asarray(b, dtype)))


def square_matrix(matrix: Array) -> NDArray[np.float64]:
    """Checks that a matrix is square, and returns it as float64, in which NumPy works whatever it is given."""
    if matrix.shape[0] != matrix.shape[1]:
        raise np.linalg.LinAlgError("the matrix must be square")
    return np.asarray(matrix, np.float64)


def solution(matrix: Array, sides: Array) -> Array:
    """Does `np.linalg.solve`."""
    if len(sides) != len(matrix):
        raise ValueError(_UNALIGNED)
    left, right = square_matrix(matrix), sides.astype(np.float64)
    return np.ascontiguousarray(by_numba(np.linalg.solve, left, right)) if right.size else np.ascontiguousarray(right)


def inverse(matrix: Array) -> Array:
    return solution(matrix, np.eye(len(matrix)))


def determinant(matrix: Array) -> float:
    left = square_matrix(matrix)
    return by_numba(np.linalg.det, left) if left.size else 1.0


def cholesky(matrix: Array) -> Array:
    return by_numba(np.linalg.cholesky, square_matrix(matrix))


def product_into(a: Array, b: Array, out: Array) -> Array:
    """Does `np.dot(a, b, out)`."""
    product = np.dot(a, b)
    if product.shape != out.shape:
        raise ValueError(_UNALIGNED)
    out[...] = product
    return out


def diagonal_matrix(items: Array) -> Array:
    matrix = np.zeros((len(items), len(items)), items.dtype)
    for position, item in enumerate(items):
        matrix[position, position] = item
    return matrix
