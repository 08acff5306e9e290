"""Finds the user's modules that functions import as they run, and makes copies of them importable on a worker."""

import importlib
import importlib.util
import itertools
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import NamedTuple

from vertexflow.compiler.references import Import, instructions, nested_code, references_of
from vertexflow.engine import classes
from vertexflow.engine.libraries import is_library

_IMPORTERS = ("__import__", "import_module")


class Needed(NamedTuple):
    """Names one of the user's modules that a function imports, and the members that it takes from it."""

    module: str
    members: tuple[str, ...] = ()  # none stands for the module itself

    def content(self) -> ModuleType:
        """Returns the module, or a new one with only those members, so that its other globals stay behind."""
        module = sys.modules[self.module]
        if not self.members:
            return module
        part = ModuleType(self.module)
        names = (*self.members, "__file__", "__package__", "__path__")
        vars(part).update({name: getattr(module, name) for name in names if hasattr(module, name)})
        return part


def needed_by(function: FunctionType) -> Iterator[Needed]:
    """Imports those of the user's modules that a function may import, and yields what it needs of them."""
    for statement in _imports_in(function):
        try:
            relative = "." * statement.level + statement.module
            name = importlib.util.resolve_name(relative, function.__globals__.get("__package__"))
            if not _is_users(name.partition(".")[0]):
                continue
            __import__(name, fromlist=statement.members)
        except (Exception, SystemExit):  # the function may never come to this import, or may catch the error
            continue
        # `import a.b.c` gives `a`, from which the function goes on to `a.b`.
        reached = [name] if statement.members else itertools.accumulate(name.split("."), "{}.{}".format)
        yield from (Needed(each, statement.members) for each in reached if classes.is_users(sys.modules.get(each)))


def install(name: str, copy: ModuleType, is_beside_program: bool) -> None:
    """Makes imports of this name give the copy. It keeps the other members of an earlier one, which a job may need.

    A module from another folder than the program's may be a library, so the node's own is left in place if it has one.
    """
    if not is_beside_program and _is_on_this_node(name.partition(".")[0]):
        return
    for member, value in getattr(sys.modules.get(name), "__dict__", {}).items():
        vars(copy).setdefault(member, value)
    sys.modules[name] = copy


def _is_on_this_node(package: str) -> bool:
    if package in sys.modules:
        return sys.modules[package].__spec__ is not None  # which a copy lacks
    return importlib.util.find_spec(package) is not None


def _imports_in(function: FunctionType) -> Iterator[Import]:
    """Yields a function's import statements, and its calls such as `import_module("name")` in the same form."""
    references = references_of(function.__code__)
    yield from references.imports
    if not references.any_module:
        return
    for code in nested_code(function.__code__):
        steps = [step for step in instructions(code) if step.opname != "PUSH_NULL"]
        for callee, argument in itertools.pairwise(steps):
            if callee.argval in _IMPORTERS and argument.opname == "LOAD_CONST" and isinstance(argument.argval, str):
                name = argument.argval.lstrip(".")
                yield Import(module=name, members=(), level=len(argument.argval) - len(name))


def _is_users(package: str) -> bool:
    """Tells whether a top package or module may be the user's, without importing a library to find out."""
    if package in sys.modules:
        return classes.is_users(sys.modules[package])
    spec = importlib.util.find_spec(package)
    if spec is None:
        return False
    locations = [spec.origin] if spec.has_location and spec.origin else spec.submodule_search_locations or ()
    return any(not is_library(package, location) for location in locations)
