"""Finds what a function's bytecode refers to outside itself."""

import dis
import functools
import types
from collections.abc import Iterator, Sequence
from typing import NamedTuple

# Each of these can read an attribute whose name is nowhere in the code.
_REFLECTIVE_FUNCTIONS = frozenset({"dir", "getattr", "hasattr", "locals", "vars"})
_REFLECTIVE_NAMES = frozenset(
    {"__dict__", "__getattribute__", "attrgetter", "getattr_static", "getmembers", "methodcaller"}
)
_EVALUATORS = frozenset({"eval", "exec", "globals"})
_IMPORTERS = frozenset({"__import__", "import_module"})
_CALLS = ("PRECALL", "CALL")
_LOCAL_LOADS = ("LOAD_FAST", "LOAD_FAST_BORROW")
_GLOBAL_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_SIMPLE_DEFAULTS = ("LOAD_CONST", "LOAD_SMALL_INT", *_LOCAL_LOADS, "BUILD_LIST", "BUILD_MAP")
_REMEMBERED_FUNCTIONS = 4096  # disassembling a function takes longer than all else that a fingerprint does with it


class Import(NamedTuple):
    """This is an import statement, as the arguments of `__import__`."""

    module: str
    members: tuple[str, ...]
    level: int


class References(NamedTuple):
    """This is what a function and the functions inside it refer to."""

    names: frozenset[str]  # of attributes and globals
    assigned: frozenset[str]  # the attributes that it sets
    globals: tuple[str, ...]
    imports: tuple[Import, ...]
    any_attribute: bool  # whether it may read attributes by names that it computes
    any_global: bool  # likewise for globals
    any_module: bool  # likewise for modules


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yields a function's code, and that of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)


def instructions(code: types.CodeType) -> list[dis.Instruction]:
    """Returns a function's instructions, without the prefixes that only widen an argument."""
    return [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]


@functools.lru_cache(_REMEMBERED_FUNCTIONS)
def references_of(code: types.CodeType) -> References:
    """Returns the globals, attributes and modules that some code may read."""
    names = {name for part in nested_code(code) for name in part.co_names}
    steps = [step for part in nested_code(code) for step in instructions(part)]
    global_names, imports, computes_names = [], [], False
    for position, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, members = steps[position - 2], steps[position - 1]  # the two constants that are loaded for it
            imports.append(Import(module=step.argval, members=members.argval or (), level=level.argval))
        elif step.opname in _GLOBAL_LOADS:
            global_names.append(step.argval)
            if step.argval in _REFLECTIVE_FUNCTIONS:
                literal = _literal_attribute(steps[position + 1 :])
                computes_names |= literal is None
                names.add(literal or step.argval)
    any_global = not _EVALUATORS.isdisjoint(global_names) or not names.isdisjoint({"__globals__", "f_globals"})
    return References(
        names=frozenset(names),
        assigned=frozenset(step.argval for step in steps if step.opname == "STORE_ATTR"),
        globals=tuple(dict.fromkeys(global_names)),
        imports=tuple(imports),
        any_attribute=computes_names or any_global or not _REFLECTIVE_NAMES.isdisjoint(names),
        any_global=any_global,
        any_module=not _IMPORTERS.isdisjoint(names) or {"sys", "modules"} <= names,
    )


def _literal_attribute(arguments: Sequence[dis.Instruction]) -> str | None:
    """Returns "name" if these instructions go on as in `getattr(a.b, "name")` or `getattr(a, "name", None)`."""
    # The first instruction loads `a`, and any `.b` right after it is skipped.
    steps = (step for step in arguments[1:] if step.opname != "LOAD_ATTR" or step is not arguments[1])
    name, following, last = (next(steps, None) for _ in range(3))
    if not (name and following and last and name.opname == "LOAD_CONST" and isinstance(name.argval, str)):
        return None
    called = following.opname in _CALLS or (following.opname in _SIMPLE_DEFAULTS and last.opname in _CALLS)
    return name.argval if called and arguments[0].opname in (*_LOCAL_LOADS, "LOAD_GLOBAL", "LOAD_DEREF") else None
