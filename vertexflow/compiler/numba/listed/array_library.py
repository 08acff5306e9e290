"""NumPy's functions, written in the Python that compiles, where Numba's differ or check too little.

A function whose first parameter is `dtype` is given that of NumPy's own result, and one with `zero` is given a zero of
the widest type like it. Its result is converted to NumPy's type.
"""

import math
from typing import Any

import numpy as np

from vertexflow.compiler.library import is_int, unchecked

_EMPTY = "the array is empty, and this reduction has no identity"
_UNALIGNED = "the shapes of the arrays do not match"


def numpys_order(items: Any) -> Any:
    """Has NumPy itself sort the indices, as its order for equal items varies. The compiler supplies it."""
    raise NotImplementedError


# Single items


def square(number: Any) -> Any:
    return number * number


def integer_magnitude(number: Any) -> Any:
    return -number if number < 0 else number


def integer_remainder(a: Any, b: Any) -> Any:
    return a - a if b == -1 else unchecked(np.remainder, a, b)


def integer_fmod(a: Any, b: Any) -> Any:
    return a - a if b == -1 else unchecked(np.fmod, a, b)


def integer_quotient(a: Any, b: Any) -> Any:
    """Like the two above, it spares the processor the least integer over -1, at which that traps."""
    return -a if b == -1 else unchecked(np.floor_divide, a, b)


def integer_power(base: Any, exponent: Any) -> Any:
    if exponent < 0:
        raise ValueError("Integers to negative integer powers are not allowed.")
    power = base - base + 1
    while exponent > 0:
        if exponent & 1:
            power *= base
        base, exponent = base * base, exponent >> 1
    return power


def floor_remainder(a: Any, b: Any) -> Any:
    rest = np.fmod(a, b)
    if rest == 0:
        return np.copysign(rest, b)
    return rest + b if (b < 0) != (rest < 0) else rest


def floor_quotient(a: Any, b: Any) -> Any:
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


def rounded(numbers: Any, digits: int) -> Any:
    scale = 10.0**digits
    return np.rint(numbers * scale) / scale


def are_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    b = b * 1.0
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


def all_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> bool:
    return bool(np.all(are_close(a, b, rtol, atol)))


# New arrays


def filled(shape: Any, value: Any, dtype: Any) -> Any:
    array = np.empty(shape, dtype)
    array[...] = value
    return array


def from_items(items: Any, dtype: Any) -> Any:
    array = np.empty(len(items), dtype)
    for position, item in enumerate(items):
        array[position] = item
    return array


def from_ints_or_floats(items: Any) -> Any:
    for item in items:
        if isinstance(item, (float, np.floating)):
            return from_items(items, np.float64)
    return from_items(items, np.int64) if len(items) else from_items(items, np.float64)


def from_rows(rows: Any, dtype: Any) -> Any:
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


def float_range(start: Any, stop: Any, step: Any) -> Any:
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


def evenly_spaced(start: Any, stop: Any, count: int = 50) -> Any:
    array, first = np.empty(count), float(start)
    span, steps = float(stop) - first, max(count - 1, 1)
    for position in range(count):
        array[position] = first + (position * (span / steps) if span / steps != 0 else position / steps * span)
    if count > 1:
        array[-1] = stop
    return array


def concatenated(dtype: Any, arrays: Any) -> Any:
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


def appended(dtype: Any, array: Any, more: Any) -> Any:
    whole = np.empty(array.size + more.size, dtype)
    whole[: array.size] = array.ravel()
    whole[array.size :] = more.ravel()
    return whole


def repeated(items: Any, times: int) -> Any:
    if times < 0:
        raise ValueError("negative dimensions are not allowed")
    return filled((len(items), times), items[:, None], items.dtype).ravel()


def tiled(items: Any, times: int) -> Any:
    return filled((times, len(items)), items, items.dtype).ravel()


def reshaped(array: Any, shape: Any) -> Any:
    known, unknown, most_bytes = 1, 0, array.itemsize
    for length in shape:
        most_bytes *= max(length, 1)  # which overflows, as in NumPy, even if another length is 0
        known, unknown = (known, unknown + 1) if length < 0 else (known * length, unknown)
    if unknown > 1 or ((known == 0 or array.size % known != 0) if unknown else known != array.size):
        raise ValueError("the array cannot have this shape, which is of another size")
    return unchecked(np.reshape, array, shape)


def rolled(items: Any, shift: int) -> Any:
    cut = len(items) - shift % max(len(items), 1)
    return np.concatenate((items[cut:], items[:cut]))


def without(items: Any, index: Any) -> Any:
    kept = np.ones(len(items), np.bool)
    kept[index] = False
    return items[kept]


# Indexing


def checked_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise IndexError("the axis is out of bounds for the array")
    return axis % ndim


def checked_indices(indices: Any, length: int) -> Any:
    """Returns the indices as a new array, in which none is negative."""
    checked = np.empty(len(indices), np.int64)
    for position, item in enumerate(indices):
        index = int(np.int64(item))
        if not -length <= index < length:
            raise IndexError("an index is out of bounds")
        checked[position] = index + length if index < 0 else index
    return checked


def masked_indices(mask: Any, length: int) -> Any:
    if len(mask) != length and len(mask):
        raise IndexError("the boolean index is not as long as the array")
    return nonzero_indices(mask)


def nonzero_indices(items: Any) -> Any:
    found, count = np.empty(count_nonzero(items), np.int64), 0
    for position, item in enumerate(items):
        if item:
            found[count] = position
            count += 1
    return found


def indices_of(selector: Any, length: int) -> Any:
    """Checks a mask or a vector of indices for an axis, and returns the indices. The compiler picks the function."""
    raise NotImplementedError


def rows_at(array: Any, selector: Any) -> Any:
    indices = indices_of(selector, len(array))
    rows = np.empty((len(indices),) + array.shape[1:], array.dtype)  # noqa: RUF005
    for position, index in enumerate(indices):
        rows[position] = array[index]
    return rows


def assign_rows(array: Any, selector: Any, values: Any) -> None:
    indices = indices_of(selector, len(array))
    rows = filled((len(indices),) + array.shape[1:], values, array.dtype)  # noqa: RUF005
    for position, index in enumerate(indices):
        array[index] = rows[position]


def _require_shape(mask: Any, array: Any) -> None:
    if mask.shape != array.shape:
        raise IndexError("the boolean index does not have the shape of the array")


def items_where(array: Any, mask: Any) -> Any:
    _require_shape(mask, array)
    return array.ravel()[mask.ravel()]


def assign_where(array: Any, mask: Any, values: Any) -> None:
    _require_shape(mask, array)
    items = array.flatten()
    items[mask.ravel()] = values
    array[...] = items.reshape(array.shape)


def _pairs(matrix: Any, rows: Any, columns: Any) -> Any:
    rows, columns = indices_of(rows, len(matrix)), indices_of(columns, matrix.shape[1])
    return rows + 0 * columns, columns + 0 * rows


def items_at(matrix: Any, index: Any) -> Any:
    rows, columns = _pairs(matrix, index[0], index[1])
    return from_items([matrix[rows[k], columns[k]] for k in range(len(rows))], matrix.dtype)


def assign_items(matrix: Any, index: Any, values: Any) -> None:
    rows, columns = _pairs(matrix, index[0], index[1])
    items = filled(len(rows), values, matrix.dtype)
    for k in range(len(rows)):
        matrix[rows[k], columns[k]] = items[k]


def assign(array: Any, index: Any, values: Any) -> None:
    array[index] = values


def fill_diagonal(matrix: Any, value: Any) -> None:
    items = filled(1, value, matrix.dtype)
    for position in range(min(matrix.shape)):
        matrix[position, position] = items[0]


def only_item(array: Any) -> Any:
    if array.size != 1:
        raise ValueError("the array has more than one item, or none: use a.any() or a.all(), or an index")
    return array.ravel()[0]


# Reductions of vectors


def total(zero: Any, items: Any) -> Any:
    for item in items:
        zero += item
    return zero


def product(zero: Any, items: Any) -> Any:
    so_far = zero + 1
    for item in items:
        so_far *= item
    return so_far


def mean(items: Any) -> Any:
    return total(np.float64(0), items) / len(items)


def variance(items: Any) -> Any:
    centre, squares = mean(items), np.float64(0)
    for item in items:
        squares += square(item - centre)
    return squares / len(items)


def deviation(items: Any) -> Any:
    return np.sqrt(variance(items))


def weighted_mean(items: Any, weights: Any) -> Any:
    if len(items) != len(weights):
        raise TypeError(_UNALIGNED)
    scale = total(np.float64(0), weights)
    if scale == 0:
        raise ZeroDivisionError("Weights sum to zero, can't be normalized")
    return total(np.float64(0), items.astype(np.float64) * weights) / scale


def position_of_least(items: Any) -> int:
    return _position_of_best(np.less, items)


def position_of_greatest(items: Any) -> int:
    return _position_of_best(np.greater, items)


def _position_of_best(better: Any, items: Any) -> int:
    """Finds the first NaN, or else the first of the best items."""
    if not len(items):
        raise ValueError(_EMPTY)
    best, found = items[0], 0
    for position, item in enumerate(items):
        if item != item:
            return position
        if better(item, best):
            best, found = item, position
    return found


def least(items: Any) -> Any:
    return items[position_of_least(items)]


def greatest(items: Any) -> Any:
    return items[position_of_greatest(items)]


def count_nonzero(items: Any) -> int:
    count = 0
    for item in items:
        count += bool(item)
    return count


def running(step: Any, items: Any) -> Any:
    """Replaces each item by `step` of the one before it and itself."""
    for position in range(1, len(items)):
        items[position] = step(items[position - 1], items[position])
    return items


def running_total(dtype: Any, items: Any) -> Any:
    return running(np.add, items.astype(dtype))


def running_product(dtype: Any, items: Any) -> Any:
    return running(np.multiply, items.astype(dtype))


def median(items: Any) -> Any:
    ordered, count = np.sort(items), len(items)
    if count == 0 or ordered[-1] != ordered[-1]:
        return np.float64(math.nan)
    return mean(ordered[(count - 1) // 2 : count // 2 + 1])


def quantile(items: Any, share: Any) -> Any:
    if not 0 <= share <= 1:
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    ordered, place = np.sort(items), (len(items) - 1) * float(share)
    if ordered[-1] != ordered[-1]:
        return np.float64(math.nan)
    below = math.floor(place)
    if is_int(share):
        return ordered[below]
    low, high, part = ordered[below], ordered[min(below + 1, len(items) - 1)], np.float64(place - below)
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


def norm(items: Any) -> Any:
    squares = np.float64(0)
    for item in items:
        squares += square(np.float64(item))
    return np.sqrt(squares)


def norm_of_order(items: Any, ord: Any) -> Any:
    sizes = np.abs(items.astype(np.float64))
    if math.isinf(ord):
        return (sizes.max() if len(sizes) else np.float64(0)) if ord > 0 else sizes.min()
    if ord == 0:
        return np.float64(count_nonzero(sizes))
    return (sizes**ord).sum() ** (1 / ord)


def along_matrix(reduce: Any, matrix: Any, axis: int, dtype: Any) -> Any:
    columns = checked_axis(axis, 2) == 0
    results = np.empty(matrix.shape[1 if columns else 0], dtype)
    if not matrix.shape[0 if columns else 1]:
        reduce(np.empty(0, matrix.dtype))  # which raises, if it has no identity
    for position in range(len(results)):
        results[position] = reduce(matrix[:, position] if columns else matrix[position])
    return results


def along_vector(reduce: Any, items: Any, axis: int) -> Any:
    checked_axis(axis, 1)
    return reduce(items)


# Sorting and searching


def sorting_order(items: Any) -> Any:
    order = np.argsort(items, kind="stable")
    for position in range(1, len(order)):
        if not items[order[position - 1]] < items[order[position]]:
            return numpys_order(items)
    return order


def _before(a: Any, b: Any) -> Any:
    """Orders as NumPy sorts, with NaN last."""
    return a < b or (b != b and a == a)


def insertion_point(items: Any, wanted: Any, side: str = "left") -> Any:
    low, high = 0, len(items)
    while low < high:
        middle = (low + high) >> 1
        if _before(items[middle], wanted) if side == "left" else not _before(wanted, items[middle]):
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


def insertion_points(items: Any, wanted: Any, side: str = "left") -> Any:
    points = np.empty(len(wanted), np.int64)
    for position, item in enumerate(wanted):
        points[position] = insertion_point(items, item, side)
    return points


def distinct(items: Any) -> Any:
    ordered = np.sort(items)
    first = np.ones(len(ordered), np.bool)
    first[1:] = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
    return ordered[first]


def are_in(items: Any, others: Any) -> Any:
    ordered = np.sort(others)
    found = np.empty(len(items), np.bool)
    for position, item in enumerate(items):
        place = insertion_point(ordered, item)
        found[position] = place < len(ordered) and ordered[place] == item
    return found


def common_items(a: Any, b: Any) -> Any:
    both = np.sort(np.concatenate((distinct(a), distinct(b))))
    return both[:-1][both[1:] == both[:-1]]


def counts(items: Any, minlength: int = 0) -> Any:
    return _binned(items, np.ones(len(items), np.int64), minlength)


def weighted_counts(items: Any, weights: Any, minlength: int = 0) -> Any:
    return _binned(items, weights.astype(np.float64), minlength)


def _binned(items: Any, weights: Any, least_length: int) -> Any:
    if len(items) != len(weights) or least_length < 0 or (len(items) and items.min() < 0):
        raise ValueError("bincount takes no negative number, and a weight for each item")
    bins = np.zeros(max(int(items.max()) + 1 if len(items) else 0, least_length), weights.dtype)
    for position, item in enumerate(items):
        bins[item] += weights[position]
    return bins


# Linear algebra


def vector_product(zero: Any, a: Any, b: Any) -> Any:
    if len(a) != len(b):
        raise ValueError(_UNALIGNED)
    for position in range(len(a)):
        zero += a[position] * b[position]
    return zero


def whole_product(dtype: Any, a: Any, b: Any) -> Any:
    """Multiplies matrices of integers or bools, which BLAS does not take."""
    if a.shape[1] != b.shape[0]:
        raise ValueError(_UNALIGNED)
    result = np.zeros((a.shape[0], b.shape[1]), dtype)
    for row in range(a.shape[0]):
        for k in range(a.shape[1]):
            for column in range(b.shape[1]):
                result[row, column] += a[row, k] * b[k, column]
    return result


def float_product(dtype: Any, a: Any, b: Any) -> Any:
    if a.shape[-1] != b.shape[0]:
        raise ValueError(_UNALIGNED)
    if not (a.size and b.size):
        return np.zeros(a.shape[:-1] + b.shape[1:], dtype)
    return unchecked(np.dot, np.ascontiguousarray(np.asarray(a, dtype)), np.ascontiguousarray(np.asarray(b, dtype)))


def square_matrix(matrix: Any) -> Any:
    """Returns it as float64, in which NumPy works whatever it is given."""
    if matrix.shape[0] != matrix.shape[1]:
        raise np.linalg.LinAlgError("the matrix must be square")
    return np.asarray(matrix, np.float64)


def solution(matrix: Any, sides: Any) -> Any:
    if len(sides) != len(matrix):
        raise ValueError(_UNALIGNED)
    left, right = square_matrix(matrix), sides.astype(np.float64)
    return np.ascontiguousarray(unchecked(np.linalg.solve, left, right)) if right.size else np.ascontiguousarray(right)


def inverse(matrix: Any) -> Any:
    return solution(matrix, np.eye(len(matrix)))


def determinant(matrix: Any) -> Any:
    left = square_matrix(matrix)
    return unchecked(np.linalg.det, left) if left.size else 1.0


def cholesky(matrix: Any) -> Any:
    return unchecked(np.linalg.cholesky, square_matrix(matrix))


def product_into(a: Any, b: Any, out: Any) -> Any:
    product = np.dot(a, b)
    if product.shape != out.shape:
        raise ValueError(_UNALIGNED)
    out[...] = product
    return out


def diagonal_matrix(items: Any) -> Any:
    matrix = np.zeros((len(items), len(items)), items.dtype)
    for position, item in enumerate(items):
        matrix[position, position] = item
    return matrix
