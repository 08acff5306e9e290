"""Finds the program that a command names: a function of the library, or a class in the user's file."""

import importlib.util
import inspect
import sys
import traceback
import typing
from collections.abc import Callable
from pathlib import Path

from vertexflow.errors import InputError, ProgramError
from vertexflow.model.program import Program
from vertexflow.result import Result

Runnable = type[Program] | Callable[..., Result]


def library() -> dict[str, Callable[..., Result]]:
    """Returns, in order of their names, the library's functions that return a `Result`."""
    programs = importlib.import_module("vertexflow.programs")
    exported = {name: getattr(programs, name) for name in sorted(programs.__all__)}
    return {
        name: function
        for name, function in exported.items()
        if inspect.isfunction(function) and typing.get_type_hints(function).get("return") is Result
    }


def print_library() -> None:
    """Prints a line for each function of the library, which is what `vertexflow list` does."""
    for name, function in library().items():
        print(f"{name:32}{summary(function)}")


def summary(program: Runnable) -> str:
    """Returns the first line of the program's docstring."""
    return (program.__doc__ or "").strip().partition("\n")[0]


def find_program(text: str) -> Runnable:
    """Returns the class that "my.py:MyProgram" names, or the library's function of that name."""
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        if function := library().get(text.replace("-", "_")):
            return function
        raise InputError(f"no program {text!r}. Give my.py:MyProgram, or one of: {', '.join(library())}")
    members = _import_file(Path(file).resolve())
    classes = {key: value for key, value in members.items() if isinstance(value, type) and issubclass(value, Program)}
    if name not in classes:
        raise InputError(f"{file} has no program {name!r}. It has: {', '.join(classes) or 'none'}")
    return classes[name]


def _import_file(path: Path) -> dict[str, object]:
    """Runs the user's file as a module, and returns its globals. What it raises becomes a `ProgramError`."""
    spec = importlib.util.spec_from_file_location(f"_program_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"no such file: {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # so that it can import the modules beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [call.lineno for call in traceback.extract_tb(error.__traceback__) if call.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise ProgramError(f"{where}: {type(error).__name__}: {error}") from error
    return vars(module)
