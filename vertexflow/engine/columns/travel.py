"""Pickles an interpreted program's values for another process of the same run, so that they arrive as they were."""

import io
import pickle
from collections.abc import Mapping
from typing import Any

from vertexflow.engine.classes import TokenPickler
from vertexflow.engine.columns.copies import Sealed
from vertexflow.model.identity import Id, TextId, ranked_id


def dumps_within_run(value: object, shared: Mapping[int, object] | None = None) -> bytes:
    """Pickles a value, in which opaque ids keep their ranks. Both processes have the `shared` objects, by `id`."""
    file = io.BytesIO()
    _Pickler(file, shared or {}).dump(value)
    return file.getvalue()


def loads_within_run(data: bytes, shared: Mapping[int, object] | None = None) -> Any:
    """Returns the value that `dumps_within_run` has pickled."""
    return _Unpickler(io.BytesIO(data), shared or {}).load()


def _shared_object(number: int) -> object:
    """Stands in a pickle for the look-up of a shared object."""


class _Pickler(TokenPickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[int, object]) -> None:
        super().__init__(file)
        self._shared = shared

    def reducer_override(self, obj: Any) -> object:
        cls = type(obj)
        if cls is Sealed:
            return Sealed, (obj.copy, obj.value)
        if cls is TextId:
            return ranked_id, (obj.rank, str(obj), True)
        if cls is Id:
            return Id, (obj.rank, obj.original)
        if id(obj) in self._shared and not isinstance(obj, type):
            return _shared_object, (id(obj),)
        return super().reducer_override(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: Mapping[int, object]) -> None:
        super().__init__(file)
        self._shared = shared

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return self._shared.__getitem__ if found is _shared_object else found
