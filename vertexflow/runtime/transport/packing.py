"""Pickles a value for another process, and leaves its large arrays where they are."""

import io
import pickle
from collections.abc import Sequence
from types import FunctionType
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
import pyarrow as pa

LARGE_BYTES = 2**16  # below this, copying a buffer takes less time than keeping track of it
_LEAST_USED_SHARE = 0.9  # an Arrow array that uses less of its buffers than this is copied before it is sent

_ARROW_NUMBERS = {typ.id: typ for typ in map(pa.from_numpy_dtype, "bBhHiIqQfd")}

_importable: set[object] = set()  # the classes and functions that cloudpickle has chosen to pickle by name

Packed: TypeAlias = Sequence[bytes | memoryview]
"""Holds a pickle, and then the buffers of its arrays. Small parts are copies, and large ones are views."""


def pack(value: object) -> Packed:
    """Returns the parts that `unpack` makes a copy from. The value's arrays must not change while these are in use."""
    file = io.BytesIO()
    buffers: list[pickle.PickleBuffer] = []
    _Pickler(file, pickle.HIGHEST_PROTOCOL, buffers.append).dump(value)
    views = [memoryview(file.getvalue()), *map(pickle.PickleBuffer.raw, buffers)]
    return [view if len(view) >= LARGE_BYTES else view.tobytes() for view in views]


def unpack(packed: Packed) -> Any:
    """Returns the value, whose arrays share the memory of the parts, and are read-only if those are."""
    return pickle.loads(packed[0], buffers=packed[1:])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes short cuts for what every superstep sends, as the general way takes longer than a small round's travel.

    Of a slice of an Arrow array it pickles only the slice's values, where Arrow would pickle the whole array's.
    """

    def reducer_override(self, obj: Any) -> object:
        kind = type(obj)
        if kind is type or kind is FunctionType:
            if obj in _importable:
                return NotImplemented
            reduction = super().reducer_override(obj)
            if reduction is NotImplemented:
                _importable.add(obj)
            return reduction
        if kind is np.ndarray and obj.ndim == 1 and obj.dtype.kind in "biuf" and obj.flags.c_contiguous:
            return np.frombuffer, (pickle.PickleBuffer(obj), obj.dtype.str)
        if isinstance(obj, pa.Array):
            return _reduce_arrow(obj)
        return super().reducer_override(obj)


def _reduce_arrow(array: pa.Array) -> object:
    typ = array.type
    if typ.id in _ARROW_NUMBERS and len(array) and not array.null_count:
        values = array.buffers()[1].slice(array.offset * typ.byte_width, len(array) * typ.byte_width)
        return _arrow_numbers, (typ.id, len(array), pickle.PickleBuffer(values))
    return (pa.concat_arrays([array]) if _is_slice(array) else array).__reduce__()


def _arrow_numbers(type_id: int, length: int, values: memoryview) -> pa.Array:
    return pa.Array.from_buffers(_ARROW_NUMBERS[type_id], length, [None, pa.py_buffer(values)])


def _is_slice(array: pa.Array) -> bool:
    """Tells whether so much of an array's buffers lies outside it that a copy is worth its time."""
    held = array.get_total_buffer_size()
    return bool(held >= LARGE_BYTES and array.nbytes < _LEAST_USED_SHARE * held)
