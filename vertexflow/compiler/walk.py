"""Describes code and all that it can read, by content, as a list from which a digest is made.

The description holds no address and no order that depends on a hash seed, and it is the same for a copy that was
pickled by value. Whatever has no content that can be read is reported, and never described by its type alone.

Stored checkpoints hold such digests, so any change in what is recorded here makes them fail to match their programs.
"""

import contextlib
import copyreg
import enum
import functools
import hashlib
import inspect
import marshal
import sys
import types
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler import origins
from vertexflow.compiler.numba.jitted import Jitted, as_jitted, is_number_or_array_type
from vertexflow.compiler.origins import Namespace
from vertexflow.compiler.references import Import, references_of
from vertexflow.model.program import Program

ATOMS = frozenset({bool, int, float, complex, str, bytes, type(None), type(...)})

# What Python keeps about a class. It says nothing that the other members don't, and a copy may differ in it.
BOOKKEEPING = frozenset({
    "__abstractmethods__", "__annotate_func__", "__annotations__", "__annotations_cache__", "__classcell__",
    "__classdictcell__", "__dataclass_fields__", "__dataclass_params__", "__dict__", "__doc__", "__firstlineno__",
    "__match_args__", "__module__", "__non_callable_proto_members__", "__orig_bases__", "__parameters__",
    "__protocol_attrs__", "__qualname__", "__slotnames__", "__slots__", "__static_attributes__", "__type_params__",
    "__weakref__", "_abc_impl",
})  # fmt: skip
# These have done their work when a run starts, and what they did is in the program's parameters.
CONSTRUCTORS = frozenset({"__init__", "__post_init__", "__replace__"})

_CALLING_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_MARSHAL_VERSION = 2  # the last that writes equal values alike, whether or not they are one object
_PICKLE_PROTOCOL = 4  # the last that gives an object's buffers as bytes
_CachedFunction = type(functools.cache(len))
_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


def _marshal(parts: Any) -> bytes:
    return marshal.dumps(parts, _MARSHAL_VERSION)


def digest_of(parts: object) -> str:
    """Returns a digest of nested lists and tuples of `ATOMS`."""
    return hashlib.blake2b(_marshal(parts), digest_size=16).hexdigest()


def digest_items(array: NDArray[np.generic]) -> bytes:
    """Returns a digest of the items of an array that holds no Python objects, without any padding between them."""
    if array.dtype.names:
        records = cast(NDArray[np.void], array)
        return b"".join(digest_items(records[name]) for name in array.dtype.names)
    return hashlib.blake2b(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data).digest()


def is_dunder(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


class Walk:
    """Visits values, functions with the globals that they read, and classes with their members.

    An atom is described by itself. Every other value is described by a list that says what it is and how many parts
    it has, and then by those parts. A subclass says how the engine's and other packages' code is described.
    """

    def __init__(self) -> None:
        self.names: set[str] = set()  # every attribute and global that the code names
        self.texts: set[str] = set()  # every string that it can reach
        self.any_attribute = False  # whether the code may read attributes that it does not name
        self.unidentified: list[str] = []  # what the description fails to cover, in the user's words
        self._parts: list[object] = []
        self._seen: dict[int, tuple[int, object]] = {}  # each object is kept, so that its id is not used again
        self._waiting: list[dict[str, object]] = []  # members of modules and classes, which count once named
        self._label = ""  # the name through which the current value was reached

    def _visit(self, roots: Collection[object]) -> None:
        """Describes these values and all that they can reach."""
        try:
            for root in roots:
                self._add(root)
            self._add_named_members()
        except RecursionError:
            self._give_up("is nested too deeply")

    def _add_named_members(self) -> None:
        """Adds the waiting members that some code names, as in `config.LIMIT`, until those name no others."""
        while due := [
            (number, name)
            for number, members in enumerate(self._waiting)
            for name in sorted(members if self.any_attribute else self.names & members.keys())
        ]:
            for number, name in due:
                self._parts.append(["member of", number])
                self._add_binding(name, self._waiting[number].pop(name))

    def _give_up(self, reason: str) -> None:
        """Records that the current value cannot be described. The reason completes a clause after "which"."""
        self.unidentified.append(f"`{self._label}`, which {reason}" if self._label else f"a value that {reason}")

    def _add_binding(self, name: str, value: object) -> None:
        """Adds a global, a closure's variable, or a member of a class or a module."""
        self._parts.append(["name", name])
        outer, self._label = self._label, name
        if isinstance(value, types.ModuleType):
            self._add_module(value, whole=False)
        else:
            self._add(value)
        self._label = outer

    def _add(self, value: Any) -> None:
        """Adds any value."""
        cls = type(value)
        if cls in ATOMS:
            self._parts.append(value)
            if cls is str:
                self.texts.add(value)
        elif cls is tuple:
            self._add_items("tuple", value)
        elif cls is types.FunctionType:
            if self._is_new(value):
                self._add_function(value)
        elif isinstance(value, type):
            if self._is_new(value):
                self._add_class(value)
        elif cls is property:
            self._add_items("property", (value.fget, value.fset, value.fdel))
        elif isinstance(value, types.ModuleType):
            self._add_module(value, whole=True)  # it is passed around as data, so anything may read any of it
        else:
            self._add_object(value)

    def _is_new(self, value: object) -> bool:
        """Returns whether an object is met for the first time. If it is not, adds a reference to it."""
        if known := self._seen.get(id(value)):
            self._parts.append(["again", known[0]])
            return False
        self._seen[id(value)] = len(self._seen), value
        return True

    def _add_items(self, kind: str, items: Collection[object]) -> None:
        """Adds a labelled sequence of values, as one part if they are all atoms."""
        classes = set(map(type, items))
        if classes <= ATOMS:
            self._parts.append([kind, tuple(items)])
            if str in classes:
                self.texts.update([item for item in items if isinstance(item, str)])
        else:
            self._parts.append([kind, len(items)])
            for item in items:
                self._add(item)

    # Code

    def _add_function(self, function: types.FunctionType) -> None:
        namespace = function.__globals__
        module = namespace.get("__name__")
        if origins.is_vertexflows(module):
            self._add_engine_function(function)
        elif origins.is_platform(namespace):
            self._add_platform_function(function)
        else:
            self._add_users_function(function)

    def _add_platform_function(self, function: types.FunctionType) -> None:
        self._add_name(function.__globals__["__name__"], function.__code__.co_qualname)
        if function.__code__.co_qualname == "singledispatch.<locals>.wrapper":
            self._add(dict(vars(function)["registry"]))  # its closure also holds a cache, which fills as it is used
        elif not origins.is_platform_function(function):  # a decorator has made it, round a function of the user's
            self._add_closure(function)

    def _add_users_function(self, function: types.FunctionType) -> None:
        """Adds a function's code, defaults and attributes, and the variables and modules that it reads."""
        namespace, references = function.__globals__, references_of(function.__code__)
        self.names |= references.names
        self.any_attribute |= references.any_attribute
        self._add_code(function.__code__)
        self._add_closure(function)
        self._add_items("defaults", function.__defaults__ or ())
        self._add_members(function.__kwdefaults__ or {})
        self._add_members(vars(function))
        for name in _public(namespace) if references.any_global else references.globals:
            if name in namespace and name != "__name__":
                self._add_binding(name, namespace[name])
        for statement in references.imports:
            self._add_import(statement, namespace)
        if references.any_module:
            self.unidentified.append(f"a module that `{function.__name__}` finds by its name as it runs")

    def _add_code(self, code: types.CodeType) -> None:
        arguments = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _CALLING_FLAGS
        variables = code.co_names, code.co_varnames, code.co_freevars, code.co_cellvars
        self._parts.append(["code", code.co_name, code.co_code, code.co_exceptiontable, arguments, variables])
        self._add_items("constants", code.co_consts)

    def _add_closure(self, function: types.FunctionType) -> None:
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # the variable has no value yet
                continue
            self._add_binding(name, value)

    def _add_members(self, members: Mapping[str, object]) -> None:
        self._parts.append(["members", len(members)])
        for name in sorted(members):
            self._add_binding(name, members[name])

    def _add_module(self, module: types.ModuleType, whole: bool) -> None:
        """Adds a module. Unless it is added `whole`, only the members that some code names will count."""
        namespace = vars(module)
        if module.__name__ != "vertexflow" and origins.is_vertexflows(module.__name__):
            self._parts.append(["engine"])
        elif origins.is_platform(namespace):
            self._add_name(module.__name__, "")
        elif module.__name__ == "vertexflow":
            self._parts.append(["vertexflow"])
            if "programs" in self.names and "programs" in namespace:
                self._add_module(module.programs, whole=False)
        else:
            if self._is_new(module):
                self._add_foreign_module(module)
            if whole and self._is_new(namespace):
                self._add_members({name: namespace[name] for name in _public(namespace)})

    def _add_foreign_module(self, module: types.ModuleType) -> None:
        """Adds a module of the user's or a library's, whose members then wait to be named."""
        members = dict(vars(module))
        self._parts.append(["module", module.__name__.removeprefix("vertexflow.")])
        self._waiting.append({name: members[name] for name in _public(members)})
        if "__getattr__" in members:
            self._add(members["__getattr__"])

    def _add_class(self, cls: type) -> None:
        if origins.is_vertexflows(cls.__module__) and "_generated" not in vars(cls):
            self._add_engine_class(cls)
        elif origins.is_platform_class(cls):
            self._add_name(cls.__module__, cls.__qualname__)
        elif origins.is_extension(cls):
            self._add_extension(cls.__module__, cls.__qualname__)
        else:
            self._add_users_class(cls)

    def _add_users_class(self, cls: type) -> None:
        self._parts.append(["class", cls.__name__])
        self._add_items("bases", (type(cls), *cls.__bases__))
        members = _own_members(cls)
        later = {name: members.pop(name) for name in list(members) if self._waits_to_be_named(cls, name, members[name])}
        if later:
            self._waiting.append(later)
        self._add_members(members)
        if issubclass(cls, enum.Enum):
            self._add_items("enum", [*cls.__members__, *cls.__members__.values()])

    def _waits_to_be_named(self, cls: type, name: str, member: object) -> bool:
        """Returns whether a member of a class is of no account unless some code names it."""
        is_generated_repr = name == "__repr__" and hasattr(member, "__wrapped__")
        return (name in CONSTRUCTORS or is_generated_repr) and issubclass(cls, Program)

    # Data

    def _add_object(self, value: object) -> None:
        """Adds a value that is no atom, plain tuple, function, class or module."""
        cls = type(value)
        if isinstance(value, np.dtype):
            self._parts.append(["dtype", str(value)])
        elif isinstance(value, np.generic):
            self._parts.append(["scalar", str(value.dtype)])
            self._add(value.item() if value.dtype.hasobject else digest_items(np.asarray(value)))
        elif isinstance(value, types.CodeType):
            self._add_code(value)
        elif isinstance(value, _METHODS):
            self._add_method(value)
        elif isinstance(value, staticmethod | classmethod):
            self._add_items("wrapped", (cls, value.__func__))
        elif isinstance(value, tuple):
            self._add_items("tuple", (cls, tuple(value), getattr(value, "__dict__", None) or None))
        elif isinstance(value, enum.Enum):
            self._add_items("enum member", (cls, value._name_, value._value_))
            if self._is_new(value):
                self._add_members({name: member for name, member in vars(value).items() if not name.endswith("_")})
        elif _is_plain_value(value) or self._is_new(value):
            self._add_instance(value)

    def _add_method(self, method: Any) -> None:
        owner = method.__self__
        if isinstance(method, types.MethodType) and isinstance(method.__func__, types.FunctionType):
            if self._is_new(method):
                self._add_items("method of", (owner,))
                self._add_function(method.__func__)  # in full, as a copy of it is no longer its class's function
        elif isinstance(method, types.MethodType):
            self._add_items("method", (method.__func__, owner))
        elif owner is not None and not isinstance(owner, types.ModuleType):
            self._add_items("method", (method.__name__, owner))
        elif origins.is_platform(origins.namespace_of(method.__module__ or "builtins")):
            self._add_name(method.__module__ or "builtins", method.__qualname__)
        else:
            self._add_extension(method.__module__, method.__qualname__)

    def _add_instance(self, value: Any) -> None:
        """Adds the content of a container, an array or another object."""
        cls = type(value)
        package = origins.package_of(cls.__module__)
        if cls is list or cls in _VIEWS:
            self._add_items(cls.__name__, value)
        elif cls is dict or cls is types.MappingProxyType:
            self._add_items("keys", value.keys())
            self._add_items("values", value.values())
        elif isinstance(value, set | frozenset):
            self._add((cls, getattr(value, "__dict__", None) or None))
            self._add_items("set", self._in_order(value))
        elif isinstance(value, np.ndarray):
            self._add_array(value)
        elif isinstance(value, _CachedFunction):
            self._add_items("cached", (value.__wrapped__, *value.cache_parameters().values()))
        elif isinstance(value, functools.cached_property):
            self._add_items("cached property", (value.func,))
        elif isinstance(value, property):
            self._add_items("property", (cls, value.fget, value.fset, value.fdel))
        elif value is sys.stdout or value is sys.stderr:
            self._parts.append(["output"])
        elif origins.is_vertexflows(cls.__module__):
            self._add_engine_object(value)
        elif package == "numba":
            self._add_numba_object(value)
        elif package in origins.DEPENDENCIES and origins.is_platform_function(value):  # such as `np.sum`
            self._add_name(value.__module__, value.__qualname__)
        else:
            self._add_pickled(value)

    def _in_order(self, items: Collection[object]) -> list[object]:
        """Returns the items of a set, sorted by their descriptions."""
        if set(map(type, items)) <= ATOMS:
            return sorted(items, key=_marshal)

        def description(item: object) -> str:
            with self._on_trial() as parts:
                self._add(item)
                return digest_of(parts)

        return sorted(items, key=description)

    @contextlib.contextmanager
    def _on_trial(self) -> Iterator[list[object]]:
        """Collects the parts that are added meanwhile, and then forgets that they were."""
        kept, seen, waiting = self._parts, len(self._seen), len(self._waiting)
        self._parts = []
        try:
            yield self._parts
        finally:
            self._parts = kept
            del self._waiting[waiting:]
            while len(self._seen) > seen:
                self._seen.popitem()

    def _add_array(self, array: NDArray[np.generic]) -> None:
        plain = np.asarray(array)
        self._parts.append(["array", str(plain.dtype), plain.shape])
        if plain.dtype.hasobject:
            self._add_items("objects", plain.ravel().tolist())
        else:
            self._add_numbers(plain)
        if type(array) not in (np.ndarray, np.memmap):
            is_masked = hasattr(array, "_mask")
            self._add((type(array), np.ma.getmaskarray(array) if is_masked else getattr(array, "__dict__", None)))

    def _add_numba_object(self, value: object) -> None:
        if jitted := as_jitted(value):
            self._add_jitted(jitted)
        elif is_number_or_array_type(value):
            self._add_name("numba", repr(value))
        else:
            self._give_up(f"is Numba's {type(value).__name__}")

    def _add_jitted(self, jitted: Jitted) -> None:
        self._add_name("numba", jitted.options)
        self._add(jitted.function)

    def _add_pickled(self, value: object) -> None:
        """Adds what `pickle` would make a copy of an object from."""
        cls = type(value)
        try:
            reducer = self._reducer_of(cls)
            reduced = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
        except RecursionError:
            raise
        except Exception:  # a class may refuse with any error
            self._give_up(f"holds a {cls.__name__}")
            return
        if isinstance(reduced, str):
            self._add_singleton(value, reduced)
            return
        make, arguments, state, items, entries = (*reduced, None, None, None)[:5]  # the last three are optional
        if type(state) is tuple and not hasattr(cls, "__setstate__"):  # a copy of the class may have no slots
            state = {**(state[0] or {}), **state[1]}
        if type(state) is dict and not state:
            state = None
        self._add_items("object", (cls, make, arguments, state))
        self._add_items("items", list(items or ()))
        self._add_items("entries", list(entries or ()))

    def _reducer_of(self, cls: type) -> Callable[[Any], Any] | None:
        """Returns the function that `pickle` has been told to use for a class's instances, if there is one."""
        return copyreg.dispatch_table.get(cls)

    def _add_singleton(self, value: object, name: str) -> None:
        """Adds an object that `pickle` would only look up by its name."""
        cls = type(value)
        if isinstance(value, np.ufunc):
            if home := origins.home_of_ufunc(value):
                self._add_name(home, name)
            else:
                self._give_up("is a ufunc that was made as the program ran")
        elif origins.is_extension(cls) and not origins.is_platform_class(cls):  # such as a function of Cython's
            self._add_extension(getattr(value, "__module__", None), name)
        else:
            self._add_items("singleton", (cls, name))
            if not origins.is_platform_class(cls):
                self._add(object.__getstate__(value))

    # What a subclass decides

    def _add_name(self, module: str, name: str) -> None:
        """Adds something of the platform's."""
        raise NotImplementedError

    def _add_extension(self, module: str | None, name: str) -> None:
        """Adds a function or a class that is neither the platform's nor written in Python."""
        raise NotImplementedError

    def _add_import(self, statement: Import, namespace: Namespace) -> None:
        """Adds what a function with these globals imports as it runs."""
        raise NotImplementedError

    def _add_numbers(self, array: NDArray[np.generic]) -> None:
        """Adds the items of an array that holds no Python objects."""
        raise NotImplementedError

    def _add_engine_function(self, function: types.FunctionType) -> None:
        """Adds a function of Vertexflow's."""
        raise NotImplementedError

    def _add_engine_class(self, cls: type) -> None:
        """Adds a class of Vertexflow's."""
        raise NotImplementedError

    def _add_engine_object(self, value: object) -> None:
        """Adds an instance of a class of Vertexflow's."""
        raise NotImplementedError


def _public(namespace: Namespace) -> list[str]:
    return sorted(name for name in namespace if not is_dunder(name))


def _is_plain_value(value: object) -> bool:
    """Returns whether an object is like a date or a decimal, in that only its value matters and not its identity."""
    cls = type(value)
    return cls.__hash__ not in (None, object.__hash__) and origins.is_platform_class(cls)


def _own_members(cls: type) -> dict[str, object]:
    """Returns the members that a class adds to its bases or changes, without those that Python keeps for itself."""
    members = {name: member for name, member in vars(cls).items() if name not in BOOKKEEPING}
    if issubclass(cls, enum.Enum):
        return {name: member for name, member in members.items() if _is_written_in_enum(cls, name, member)}
    for name, member in list(members.items()):
        inherited = [vars(base)[name] for base in cls.__mro__[1:] if name in base.__dict__]
        if isinstance(member, _SLOTS) or (inherited and inherited[0] is member):
            del members[name]
    return members


def _is_written_in_enum(cls: type[enum.Enum], name: str, member: object) -> bool:
    """Returns whether the user wrote this method or attribute. An enum's own tables fill as it is used."""
    if name in cls.__members__:
        return False
    if name.startswith("_") and name.endswith("_"):
        function = getattr(member, "__func__", member)
        return isinstance(function, types.FunctionType) and not origins.is_platform(function.__globals__)
    return True
