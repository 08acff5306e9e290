"""Finds what a program reads that the digests of Vertexflow 0.1 left out, where an edit could have gone unseen."""

import collections
import dataclasses
import dis
import enum
import logging
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler import origins
from vertexflow.compiler.references import instructions, nested_code, references_of
from vertexflow.compiler.walk import BOOKKEEPING, CONSTRUCTORS
from vertexflow.model.kinds import Record, nested_kinds
from vertexflow.model.outputs import Table
from vertexflow.model.program import Program
from vertexflow.model.schema import Schema

# These have no content that an answer could depend on, beyond the class or the name that holds them.
_WITHOUT_CONTENT = (Table, logging.Logger, types.MemberDescriptorType, types.GetSetDescriptorType)
_WITHOUT_CONTENT_BY_NAME = ("_tuplegetter", "_abc_data")
_PLAIN_CONTAINERS = (list, set, dict, collections.Counter, collections.OrderedDict)
# These instructions push a value, and take none from the stack.
_PUSHES = ("LOAD_FAST", "LOAD_CONST", "LOAD_GLOBAL", "LOAD_DEREF", "PUSH_NULL")
_LEAST_INT_THAT_LOOKS_LIKE_A_FLOAT = 2**52  # the bits of a smaller one would be those of a subnormal float


@dataclasses.dataclass
class Reading:
    """Records a value that the digest came to, and how it got there."""

    value: object
    name: str | None  # of the variable, member or parameter whose value it is
    holder: "Reading | None"  # the value that it was reached through
    by_name: bool = False  # whether the digest took only its name, or that of its type

    def path(self) -> Iterator["Reading"]:
        """Yields this reading, and then each that it was reached through."""
        reading: Reading | None = self
        while reading:
            yield reading
            reading = reading.holder


def gaps_in(readings: Sequence[Reading], schema: Schema) -> list[str]:
    """Returns what the digests left out, each as a phrase that names it."""
    readings = [reading for reading in readings if _is_read_by_program(reading)]
    functions = [r.value for r in readings if isinstance(r.value, types.FunctionType) and _is_users(r.value)]
    classes = {reading.value for reading in readings if isinstance(reading.value, type)}
    gaps = []
    for reading in readings:
        if what := _gap_in_value(reading, functions):
            gaps.append(f"{what} `{next(step.name for step in reading.path() if step.name)}`")
    for function in functions:
        if what := _gap_in_function(function, readings):
            gaps.append(f"{what} `{function.__name__}`")
    kinds = [schema.message, *(field.kind for field in (*schema.fields, *schema.edge_fields))]
    used: list[type] = [part.cls for kind in kinds for part in nested_kinds(kind) if isinstance(part, Record)]
    used += [type(reading.value) for reading in readings if not reading.by_name]
    for cls in dict.fromkeys(base for reached in (*classes, *used) for base in reached.__mro__ if _is_users(base)):
        gaps += [f"`{cls.__name__}.{name}`" for name in _members_left_out(cls, was_walked=cls in classes)]
    declared = {"combine": schema.combiner, "gather_edges": schema.gather_edges}
    gaps += [f"`{name}`" for name, value in declared.items() if getattr(schema.cls, name, None) != value]
    return gaps + [f"`{aggregate.name}`" for aggregate in schema.aggregates if not hasattr(schema.cls, aggregate.name)]


def _is_users(code: type | types.FunctionType) -> bool:
    """Returns whether a function or a class is neither the platform's nor the engine's."""
    if isinstance(code, type):
        return not (origins.is_platform_class(code) or origins.is_vertexflows(code.__module__))
    return not (origins.is_platform(code.__globals__) or origins.is_vertexflows(code.__globals__.get("__name__")))


def _is_read_by_program(reading: Reading) -> bool:
    """Returns whether the program itself can read a value.

    The digest also took in Python's own workings, and any global that has the name of an attribute.
    """
    for step in reading.path():
        holder = step.holder.value if step.holder else None
        name = step.name or ""
        if isinstance(holder, type) and (not _is_users(holder) or _is_enum_table(holder, name)):
            return False
        if isinstance(holder, types.FunctionType) and name not in holder.__code__.co_freevars:
            is_unread = name and name not in references_of(holder.__code__).globals
            if is_unread or not _is_users(holder):
                return False
    return True


def _is_enum_table(cls: type, name: str) -> bool:
    """Returns whether a member is one that an enum makes for itself."""
    return issubclass(cls, enum.Enum) and name.startswith("_") and name.endswith("_")


def _gap_in_value(reading: Reading, functions: Sequence[types.FunctionType]) -> str | None:
    """Returns what the digest left out of a value, as the words before its name, or None if it left out nothing."""
    value = reading.value
    if reading.by_name:
        return None if _is_known_by_name(value) else "the content of"
    if isinstance(value, types.ModuleType):
        is_parameter = reading.holder is None or reading.name is None
        return "the content of" if is_parameter and not _is_known_by_name(value) else None
    if isinstance(value, np.ndarray | np.generic):
        return None if _has_evident_type(value) else "the type of"
    if isinstance(value, list | set | dict) and type(value) not in _PLAIN_CONTAINERS:
        return "the type of"
    if isinstance(value, dict) and len(value) > 1 and not _is_only_looked_up(reading.name, functions):
        return "the order of"
    if origins.package_of(type(value).__module__) == "numba":
        return "the options of"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name for field in dataclasses.fields(value)}
        return "all attributes of" if getattr(value, "__dict__", {}).keys() - fields else None
    return None


def _is_known_by_name(value: object) -> bool:
    """Returns whether the name of a value, or that of its type, says all that an answer could depend on."""
    if isinstance(value, types.ModuleType):
        return origins.is_platform(vars(value)) or origins.is_vertexflows(value.__name__)
    if isinstance(value, type):
        return not _is_users(value)
    if isinstance(value, types.FunctionType):
        is_named_tuples = value.__code__.co_qualname.startswith("namedtuple.")
        return is_named_tuples or (not _is_users(value) and origins.is_platform_function(value))
    if isinstance(value, types.BuiltinFunctionType):
        return origins.is_platform_function(value) or isinstance(value.__self__, type)
    if isinstance(value, np.ufunc):
        return origins.home_of_ufunc(value) is not None
    return isinstance(value, (np.dtype, *_WITHOUT_CONTENT)) or type(value).__name__ in _WITHOUT_CONTENT_BY_NAME


def _has_evident_type(array: NDArray[Any] | np.generic) -> bool:
    """Returns whether an array's bytes and shape, which the digest has, settle its items without their type."""
    if isinstance(array, np.generic):
        return array.dtype.kind in "biufcSU"
    if type(array) is not np.ndarray or array.dtype.kind not in "biufcOSU":
        return False
    if array.dtype.kind == "f":  # small integers look like the tiniest floats
        return not ((array != 0) & (abs(array) < np.finfo(array.dtype).tiny)).any()
    return array.dtype.kind not in "iu" or not (abs(array.astype(float)) >= _LEAST_INT_THAT_LOOKS_LIKE_A_FLOAT).any()


def _is_only_looked_up(name: str | None, functions: Sequence[types.FunctionType]) -> bool:
    """Returns whether all that the code does with this name is `name[key]`, `name.get(key)` or `key in name`."""
    if name is None or any(references_of(function.__code__).any_attribute for function in functions):
        return False
    for code in (code for function in functions for code in nested_code(function.__code__)):
        steps = instructions(code)
        for position, step in enumerate(steps):
            is_load = step.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR") and step.argval == name
            if is_load and not _goes_to_lookup(steps[position + 1 :]):
                return False
    return True


def _goes_to_lookup(steps: Sequence[dis.Instruction]) -> bool:
    """Returns whether the first of these instructions to use the value on top of the stack looks up a key in it."""
    if not steps[0].opname.startswith(_PUSHES):
        return steps[0].opname == "CONTAINS_OP" or steps[0].argval == "get"
    above = 0
    for step in steps:
        if above == 1 and step.opname == "BINARY_SUBSCR":
            return True
        above += dis.stack_effect(step.opcode, step.arg)
        if above <= 0:
            break
    return False


def _gap_in_function(function: types.FunctionType, readings: Sequence[Reading]) -> str | None:
    """Returns what the digest left out of a function, as the words before its name, or None."""
    references = references_of(function.__code__)
    imports_users = any(
        statement.level
        or not (origins.is_platform(origins.namespace_of(statement.module)) or origins.is_vertexflows(statement.module))
        for statement in references.imports
    )
    if imports_users or references.any_module:
        return "the imports of"
    if references.any_global or (references.any_attribute and any(map(_is_users_module, readings))):
        return "what is read under a computed name by"
    if not references.names.isdisjoint({"argv", "environ", "getenv"}):
        return "the environment of"
    if vars(function).keys() - {"__wrapped__", "__isabstractmethod__"}:
        return "the attributes of"
    if any(map(_has_long_try, nested_code(function.__code__))):
        return "which statements `try` guards in"
    return None


def _is_users_module(reading: Reading) -> bool:
    return isinstance(reading.value, types.ModuleType) and not _is_known_by_name(reading.value)


def _has_long_try(code: types.CodeType) -> bool:
    """Returns whether a statement could move between a `try` and its `else`, which leaves the bytecode as it is."""
    steps = instructions(code)
    positions = {step.offset: position for position, step in enumerate(steps)}
    for entry in dis.Bytecode(code).exception_entries:  # type: ignore[attr-defined]
        handler = positions.get(entry.target, 0)
        if steps[handler].opname == "PUSH_EXC_INFO" and steps[handler + 1].opname != "WITH_EXCEPT_START":
            before = [step for step in steps[:handler] if step.offset >= entry.start]
            if len({step.positions.lineno for step in before if step.positions} - {None}) > 1:
                return True
    return False


def _members_left_out(cls: type, was_walked: bool) -> Iterator[str]:
    """Yields the members that the user wrote and the digest left out: all, or those that start with two underscores."""
    fields = {*getattr(cls, "__dataclass_fields__", ()), *getattr(cls, "_fields", ()), *getattr(cls, "__members__", ())}
    ignored = BOOKKEEPING | fields | (CONSTRUCTORS if issubclass(cls, Program) else set())
    for name, member in vars(cls).items():
        if name in ignored or (was_walked and not name.startswith("__")):
            continue
        function = getattr(member, "__func__", member)
        if isinstance(function, types.FunctionType):
            is_generated = getattr(function, "__wrapped__", function).__code__.co_filename == "<string>"
            is_written = _is_users(function) and not (is_generated and name.startswith("__") and fields)
        else:
            is_table = _is_enum_table(cls, name) or name in ("_fields", "_field_defaults")
            is_written = not (is_table or member is None or isinstance(member, types.WrapperDescriptorType))
        if is_written:
            yield name
