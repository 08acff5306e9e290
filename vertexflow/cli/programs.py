"""The program that a command names: one of the library's, or a class in a file."""

import importlib.metadata
import importlib.util
import inspect
import sys
import traceback
import typing
from pathlib import Path
from typing import Any

from vertexflow.errors import InputError, ProgramError
from vertexflow.model.program import Program
from vertexflow.result import Result


def library() -> dict[str, Any]:
    programs = importlib.import_module("vertexflow.programs")
    exported = {name: getattr(programs, name) for name in sorted(programs.__all__)}
    functions = {name: function for name, function in exported.items() if inspect.isfunction(function)}
    return {name: f for name, f in functions.items() if typing.get_type_hints(f).get("return") is Result}


def summary(program: Any) -> str:
    return (program.__doc__ or "").strip().partition("\n")[0]


def find_program(text: str) -> Any:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        if function := library().get(text.replace("-", "_")):
            return function
        raise InputError(f"no program {text!r}. Give my.py:MyProgram, or one of: {', '.join(library())}")
    members = _execute(Path(file).resolve())
    classes = {k: v for k, v in members.items() if isinstance(v, type) and issubclass(v, Program)}
    if name not in classes:
        raise InputError(f"{file} has no program {name!r}. It has: {', '.join(classes) or 'none'}")
    return classes[name]


def _execute(path: Path) -> dict[str, Any]:
    spec = importlib.util.spec_from_file_location(f"_program_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"no such file: {path}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # for the modules beside it
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise ProgramError(f"{where}: {type(error).__name__}: {error}") from error
    return vars(module)
