"""Pickles the user's code for workers that cannot import it, or would import an older version."""

import enum
import functools
import inspect
import io
import marshal
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, ForwardRef, Generic, TypeAlias, TypeVar

from cloudpickle import cloudpickle

from vertexflow.engine import classes, libraries
from vertexflow.errors import ProgramError
from vertexflow.model.annotations import annotations_of
from vertexflow.runtime.borrowing import Call, folder_of, sent_or_borrowed
from vertexflow.runtime.inner_imports import Needed, install, needed_by

T = TypeVar("T")

_Members: TypeAlias = dict[str, object]
_Reduction: TypeAlias = tuple[object, ...]
"""Tells pickle how to make an object again, in the form of `__reduce__`."""

_CachedFunction = type(functools.cache(len))
# An enum makes these for itself from its members.
_ENUM_TABLES = {"_generate_next_value_", "_member_names_", "_member_map_", "_member_type_", "_value2member_map_"}
# These say how this process imported a module, and a copy of it does without them.
_IMPORT_DETAILS = ("__builtins__", "__loader__", "__spec__")
_THIS_PROCESS = uuid.uuid4().hex  # tells a pickle that it is loaded where it was made

_copied_before: set[str] = set()  # the modules that may be a library's, and of which a copy has been loaded


def by_value(obj: object) -> bytes:
    """Returns a pickle of `obj`, with the user's code and its globals as they are now.

    Each load makes new functions and new classes of programs. Other classes, which values may be instances of, exist
    once in each process: a load brings a worker's copy up to date, and leaves the driver's original alone. So do
    the modules that functions import as they run.
    """
    borrows, left_out = False, set[Needed]()
    while True:
        pickler = _Pickler(borrows, left_out)
        try:
            pickled = pickler.dumps(obj)
        except Exception as error:
            if not borrows:
                borrows = True  # which is slower, as it tries each global of a library apart
            elif pickler.current_import:
                left_out.add(pickler.current_import)  # the workers may have that module, or never come to import it
            elif not pickler.give_up_a_library():
                raise ProgramError(f"{pickler.culprit()} cannot be sent to the workers: {error}") from error
        else:
            if pickler.is_sound(pickled) or not pickler.give_up_a_library():
                return pickled


class Shipped(Generic[T]):
    """Holds a value as `by_value` pickles it now. A worker that unpickles this gets the value itself."""

    def __init__(self, value: T) -> None:
        self.pickled = by_value(value)

    @staticmethod
    def of_pickle(pickled: bytes) -> "Shipped[Any]":
        """Returns the shipment of what another process has pickled, without opening that."""
        shipment: Shipped[Any] = object.__new__(Shipped)
        shipment.pickled = pickled
        return shipment

    def __reduce__(self) -> _Reduction:
        return _arrive, (self.pickled, _THIS_PROCESS)

    def open(self) -> T:
        """Returns a new copy of the value, as a worker would get it."""
        value: T = pickle.loads(self.pickled)
        return value


def _arrive(pickled: bytes, maker: str) -> object:
    """Unpickles a `Shipped`. Ray Client's server unpickles all that it passes on, so there it stays a shipment.

    That server loads the value all the same, as it needs the user's classes for the answers that come back through it.
    """
    value = pickle.loads(pickled)
    if classes.is_worker() or maker == _THIS_PROCESS:
        return value
    return Call(_arrive, pickled, maker)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles by value all that the user wrote, even where cloudpickle would only name it.

    The folder of the first of the user's modules that it meets is its `home`, and any from elsewhere may be a library.
    One that `borrows` only names those globals of such modules that cannot be pickled.
    """

    def __init__(self, borrows: bool, imports_left_out: Collection[Needed] = (), home: Path | None = None) -> None:
        self._file = io.BytesIO()
        super().__init__(self._file)
        self.current_import: Needed | None = None  # the one that is being pickled
        self._borrows, self._imports_left_out, self._home = borrows, imports_left_out, home
        self._seen: list[object] = []  # every object so far, for `culprit`
        self._imports: list[Needed] = []  # by the functions so far
        self._from_elsewhere: dict[str, None] = {}  # the value's modules that are not from home, in order

    def dumps(self, obj: object) -> bytes:
        """Returns a pickle of the object, and of the user's modules that its functions import."""
        self.dump(obj)
        apart = []
        for needed in self._imports:  # a list that grows meanwhile
            self.current_import = needed
            module = needed.module, needed.content(), folder_of(needed.module) in (self._home, None)
            self.dump(module)
            apart.append(self._pickle_alone(module))
        together = self._file.getvalue()
        return pickle.dumps(Call(_load_with_imports, together, apart, _THIS_PROCESS)) if apart else together

    def _pickle_alone(self, obj: object) -> bytes:
        """Returns a pickle of the object that refers to no other, without what its functions import."""
        pickler = _Pickler(self._borrows, home=self._home)
        pickler.dump(obj)
        return pickler._file.getvalue()

    def is_sound(self, pickled: bytes) -> bool:
        """Tells whether this pickler's result can be loaded. It is tried only if it has a new module from elsewhere."""
        if self._from_elsewhere.keys() <= _copied_before:
            return True
        if is_sound := _copy_can_be_loaded(lambda: pickled):
            _copied_before.update(self._from_elsewhere)
        return is_sound

    def give_up_a_library(self) -> bool:
        """Finds a package from elsewhere of which no copy can be made, and has it go by name from now on.

        Returns whether there was one. It begins with those that were met last, as the earlier ones may only use them.
        """
        self._borrows = True
        for module in reversed(self._from_elsewhere):
            if not _copy_can_be_loaded(functools.partial(self._pickle_alone, sys.modules[module])):
                return libraries.declare(module)
        return False

    def reducer_override(self, obj: object) -> object:
        self._seen.append(obj)
        if obj is os.environ:
            return getattr, (os, "environ")  # a copy would carry the driver's secrets to the cluster
        if isinstance(obj, CodeType):
            return marshal.loads, (marshal.dumps(obj),)  # cloudpickle drops the file's name, which errors need
        if isinstance(obj, ModuleType) and classes.is_users(obj):
            # The contents are state and not arguments, as modules may refer to each other.
            contents = {name: value for name, value in vars(obj).items() if name not in _IMPORT_DETAILS}
            return ModuleType, (obj.__name__,), self._sendable(contents, obj.__name__)
        if isinstance(obj, type) and classes.travels_by_value(obj):
            members = cloudpickle._class_getstate(obj)[0]
            return _reduce_class(obj, self._sendable(members, obj.__module__, obj.__qualname__))
        if isinstance(obj, enum.Enum):
            return classes.reduce_member(obj)
        if isinstance(obj, FunctionType) and _is_users(obj):
            return self._dynamic_function_reduce(obj)
        if isinstance(obj, TypeVar) and _is_users(obj):
            return cloudpickle._make_typevar, cloudpickle._decompose_typevar(obj)
        if isinstance(obj, ForwardRef):  # which from Python 3.14 holds all the globals of its module
            return functools.partial(ForwardRef, module=obj.__forward_module__), (obj.__forward_arg__,)
        if isinstance(obj, _CachedFunction) and _is_users(obj):
            return _cached, (obj.cache_parameters(), obj.__wrapped__)
        return super().reducer_override(obj)

    def _dynamic_function_reduce(self, function: FunctionType) -> _Reduction:
        """Reduces a function by value, as cloudpickle does, and notes what it imports."""
        try:
            inspect.get_annotations(function)
        except NameError:  # from Python 3.14 an annotation may name something undefined, and then travels as text
            function.__annotations__ = annotations_of(function)
        reduction: tuple[Any, ...] = super()._dynamic_function_reduce(function)
        _, slots = reduction[2]
        slots["__globals__"] = self._sendable(slots["__globals__"], function.__globals__.get("__name__", ""))
        for needed in needed_by(function):
            if needed not in self._imports and needed not in self._imports_left_out:
                self._imports.append(needed)
        return reduction

    def _sendable(self, members: _Members, module: str, *owner: str) -> _Members:
        """Returns the members of a module, or of the class `owner` in it, with stand-ins for those to be borrowed."""
        folder = folder_of(module)
        self._home = self._home or folder
        if folder in (self._home, None) or module == "__main__":
            return members
        if not self.current_import:
            self._from_elsewhere[module] = None
        if not self._borrows:
            return members
        return {name: sent_or_borrowed(value, module, ".".join([*owner, name])) for name, value in members.items()}

    def culprit(self) -> str:
        """Describes the object that pickling stopped at, by the nearest name that refers to it."""
        last = self._seen[-1]
        for holder in reversed(self._seen):
            names = holder.__globals__ if isinstance(holder, FunctionType) else getattr(holder, "__dict__", {})
            for name, value in names.items():
                if value is last:
                    return f"`{name}` (a {type(last).__name__})"
        return f"a {type(last).__name__}"


def _load_with_imports(together: bytes, apart: Sequence[bytes], maker: str) -> object:
    """Returns a value, and installs the modules that its functions import, unless this process has pickled them.

    `together` holds the value and then the modules, which so share their objects. If one cannot be loaded, as for lack
    of a package on this node, the rest cannot be read, and the later modules come from their own pickles in `apart`.
    """
    unpickler = pickle.Unpickler(io.BytesIO(together))
    value = unpickler.load()
    if maker == _THIS_PROCESS:
        return value
    is_readable = True
    for own_pickle in apart:
        try:
            install(*(unpickler.load() if is_readable else pickle.loads(own_pickle)))
        except Exception:  # a function that comes to import that module will look for it on this node
            is_readable = False
    return value


def _copy_can_be_loaded(pickled: Callable[[], bytes]) -> bool:
    """Tells whether the function makes a pickle, and whether this process can load that."""
    try:
        pickle.loads(pickled())
    except Exception:  # the code that is loaded may raise anything
        return False
    return True


def _reduce_class(cls: type, members: _Members) -> _Reduction:
    """Reduces a class to an empty one that is filled afterwards, as its members may refer back to it."""
    # From Python 3.14, cloudpickle leaves out the annotations that have not been read yet.
    members = members | {"__annotations__": annotations_of(cls)}
    enum_attributes = {}
    if issubclass(cls, enum.Enum):
        values = {name: member._value_ for name, member in cls.__members__.items()}
        make = cloudpickle._make_skeleton_enum
        arguments = cls.__bases__, cls.__name__, cls.__qualname__, values, cls.__module__
        members = {name: value for name, value in members.items() if name not in values and name not in _ENUM_TABLES}
        enum_attributes = {name: _own_attributes(member) for name, member in cls.__members__.items()}
    else:
        make = cloudpickle._make_skeleton_class
        arguments = cloudpickle._class_getnewargs(cls)[:-2]  # `_empty_class` supplies the last two
    empty = make, arguments, classes.token_of(cls), cls.__qualname__
    # Pickle calls `_fill_class(_empty_class(*empty), contents)`. A class has no list items and no dict items.
    contents = members, enum_attributes
    return _empty_class, empty, contents, None, None, _fill_class


def _own_attributes(member: enum.Enum) -> _Members:
    """Returns what the enum's `__init__` has stored on a member."""
    return {name: value for name, value in vars(member).items() if not (name.startswith("_") and name.endswith("_"))}


def _empty_class(make: Callable[..., type], arguments: tuple[object, ...], token: str | None, qualname: str) -> type:
    """Returns a new class without members, or the class that this process already has for the token."""
    cls = make(*arguments, None, None)  # without the id by which cloudpickle would find and overwrite another
    cls.__qualname__ = qualname
    return classes.adopt(token, cls) if token else cls


def _fill_class(cls: Any, contents: tuple[_Members, dict[str, _Members]]) -> None:
    """Gives a class its members, and those of an enum their attributes. The user's original is left alone."""
    members, enum_attributes = contents
    if not classes.is_original(cls):
        cloudpickle._class_setstate(cls, (members, {}))
        for name, attributes in enum_attributes.items():
            vars(cls[name]).update(attributes)


def _cached(parameters: Mapping[str, Any], function: Callable[..., T]) -> Callable[..., T]:
    """Returns the function behind a new and empty cache."""
    cached: Callable[..., T] = functools.lru_cache(**parameters)(function)
    return cached


def _is_users(obj: object) -> bool:
    """Tells whether a function or a type variable was defined in one of the user's own modules."""
    return classes.is_users(sys.modules.get(obj.__module__))
