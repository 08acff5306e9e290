"""Names the user's classes by tokens that mean the same on the driver and on its workers.

A worker holds one copy of each class that was shipped to it. A pickled value names its class by token, so it is an
instance of that copy on any worker, and of the user's own class on the driver.
"""

import copyreg
import enum
import io
import pickle
import re
import sys
import uuid
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from cloudpickle import cloudpickle

from vertexflow.engine.libraries import is_declared, is_library
from vertexflow.errors import StorageError
from vertexflow.model.partitioner import Partitioner
from vertexflow.model.program import Program
from vertexflow.model.state import Edge, Vertex

_TOKEN_PREFIX = "vertexflow-class-"
_TOKEN = re.compile(_TOKEN_PREFIX.encode() + rb"[0-9a-f]{32}")
_WHOLE_CLASS = b"_make_skeleton_"  # is in every pickle into which cloudpickle has put a class by value

_by_token: dict[str, type] = {}
_tokens: dict[type, str] = {}
# The latest class of each name, with and without its module, for the checkpoints of an earlier process.
_by_name: dict[tuple[str | None, str], type] = {}
_on_worker = False


def become_worker() -> None:
    """Marks this process as an actor, which takes its tokens from the driver and makes none."""
    global _on_worker
    _on_worker = True


def is_worker() -> bool:
    """Returns whether this process is an actor."""
    return _on_worker


def is_users(module: ModuleType | None) -> bool:
    """Returns whether a module is the user's own, which workers may not be able to import."""
    if module is None:
        return False
    if file := getattr(module, "__file__", None):
        return file.endswith(".py") and not is_library(module.__name__, file)
    folders = list(getattr(module, "__path__", ()))  # a package without an __init__.py
    return bool(folders) and not any(is_library(module.__name__, folder) for folder in folders)


def travels_by_value(cls: type) -> bool:
    """Returns whether workers must be sent the class, as they cannot import it."""
    if cls in cloudpickle._BUILTIN_TYPE_NAMES:
        return False
    return is_users(sys.modules.get(cls.__module__)) or not cloudpickle._should_pickle_by_reference(cls)


def token_of(cls: type) -> str | None:
    """Returns the token of a user's class. A program's own classes have none, as each run gets new copies of them."""
    if is_declared(str(cls.__module__)) and not travels_by_value(cls):
        return None  # it may have got one while its package still passed for the user's
    if cls not in _tokens:
        if _on_worker or issubclass(cls, Program | Vertex | Edge | Partitioner) or not travels_by_value(cls):
            return None
        token = _tokens.setdefault(cls, _TOKEN_PREFIX + uuid.uuid4().hex)  # another thread may have been first
        _by_token[token] = cls
    _remember_name(cls)
    return _tokens[cls]


def adopt(token: str, copy: type) -> type:
    """Returns the class that this process has for the token. If it has none, the copy becomes that class."""
    cls = _by_token.setdefault(token, copy)
    if cls is copy:
        _tokens[cls] = token
        copyreg.pickle(cls, _reduce_by_token)  # so that Ray's pickler names the class by token too
    _remember_name(cls)
    return cls


def _remember_name(cls: type) -> None:
    _by_name[cls.__module__, cls.__qualname__] = cls
    _by_name[None, cls.__qualname__] = cls


def is_original(cls: type) -> bool:
    """Returns whether the class is the user's own object, which no shipment may change."""
    return cls in _tokens and not is_adopted(cls)


def is_adopted(cls: type) -> bool:
    """Returns whether the class is a copy that was shipped here, whose instances every pickler names by token."""
    return copyreg.dispatch_table.get(cls) is _reduce_by_token


def tokens_in(data: bytes) -> set[bytes]:
    """Returns the tokens in these pickles, whether or not this process has their classes."""
    return set(_TOKEN.findall(data))


def named_in(data: bytes) -> set[type]:
    """Returns the classes whose tokens are in these pickles."""
    tokens = {token.decode() for token in tokens_in(data)}
    return {_by_token[token] for token in tokens & _by_token.keys()}


def find(token: str | None, module: str, qualname: str) -> type:
    """Returns the class that a pickle names. Checkpoints refer to this function, so it must keep its name."""
    cls = _by_token.get(token or "") or _by_name.get((module, qualname)) or _by_name.get((None, qualname))
    if cls is None:
        raise StorageError(f"a stored value is of the class {module}.{qualname}, which the program no longer uses")
    return cls


def reduce_member(member: enum.Enum) -> tuple[Callable[..., object], tuple[object, ...]]:
    """Reduces a member of an enum to its name, and a combination of flags, which has none, to its value."""
    cls = type(member)
    return (getattr, (cls, member._name_)) if member._name_ in cls.__members__ else (cls, (member._value_,))


def dumps(value: object) -> bytes:
    """Pickles a value, with the user's classes as tokens."""
    file = io.BytesIO()
    TokenPickler(file).dump(value)
    return file.getvalue()


def dumps_each(values: Iterable[object]) -> list[bytes]:
    """Does what `dumps` does for each value, with one pickler, which takes longer to make than a small pickle."""
    file, pickles = io.BytesIO(), []
    pickler = TokenPickler(file)
    for value in values:
        pickler.dump(value)
        pickles.append(file.getvalue())
        pickler.clear_memo()
        file.seek(0)
        file.truncate()
    return pickles


def loads(data: bytes) -> Any:
    """Unpickles a value, which a checkpoint of version 0.1 may hold together with a copy of its class."""
    value = pickle.loads(data)
    return with_known_classes(value) if _WHOLE_CLASS in data else value


def with_known_classes(value: object) -> Any:
    """Returns a copy of the value in which each class is the one that this process knows by that name."""
    file = io.BytesIO()
    _ByName(file).dump(value)
    return pickle.loads(file.getvalue())


class ByToken:
    """Makes any pickler treat a value as `dumps` does. It is unpickled as that value."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _reduce_by_token(self._value)


def _reduce_by_token(value: object) -> tuple[Callable[..., object], tuple[object, ...]]:
    return pickle.loads, (dumps(value),)


class TokenPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the user's classes as their tokens."""

    def reducer_override(self, obj: object) -> object:
        if isinstance(obj, type) and (token := token_of(obj)):
            return find, (token, obj.__module__, obj.__qualname__)
        if isinstance(obj, enum.Enum):
            return reduce_member(obj)
        if is_adopted(type(obj)):
            return obj.__reduce_ex__(self.proto)
        return super().reducer_override(obj)


class _ByName(TokenPickler):
    """Also replaces each class that has no token by the known class of the same name."""

    def reducer_override(self, obj: object) -> object:
        if isinstance(obj, type) and obj not in _tokens and travels_by_value(obj):
            for module, qualname in list(_by_name):
                # A class that cloudpickle has rebuilt has lost the scopes in front of its name.
                if module == obj.__module__ and qualname.rpartition(".")[2] == obj.__name__:
                    return find, (None, module, qualname)
        return super().reducer_override(obj)
