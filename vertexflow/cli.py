"""The `vertexflow` command."""

import argparse
import ast
import importlib.metadata
import importlib.util
import inspect
import os
import sys
import traceback
import typing
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from io import TextIOWrapper
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, TextIO

import pyarrow as pa

from vertexflow import partition_command, storage_command
from vertexflow.errors import Error, InputError, ProgramError
from vertexflow.io import Output, csv_text
from vertexflow.model.identity import Id
from vertexflow.model.program import Program
from vertexflow.result import Result

ParseId = Callable[[str], Any]


class _Parameter(NamedTuple):
    name: str
    types: list[Any]  # the members of its annotation, if that is a union
    default: Any


def main(argv: Sequence[str] | None = None) -> int:
    output = sys.stdout
    if isinstance(output, TextIOWrapper):
        output.reconfigure(encoding="utf-8")  # whatever the locale, as in the files that are read and written
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _dispatch(list(sys.argv[1:] if argv is None else argv), output)
        output.flush()
    except Error as error:
        print(f"vertexflow: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes it again at exit
        return 141
    return 0


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    print("vertexflow: warning:", *str(message).split(), file=sys.stderr)


def _dispatch(argv: list[str], output: TextIO) -> None:
    parser = argparse.ArgumentParser(prog="vertexflow", description="Runs graph programs on a file.")
    version = importlib.metadata.version("vertexflow")
    parser.add_argument("--version", action="version", version=f"vertexflow {version}")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="list the library's programs")
    run = commands.add_parser(
        "run",
        help="run a program on a graph",
        usage="vertexflow run PROGRAM FILE [options]",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    _add_run_options(run)
    compare = commands.add_parser("partition", help="compare the partitioners", argument_default=argparse.SUPPRESS)
    _add_input_options(compare)
    partition_command.add_options(compare)
    convert = commands.add_parser("convert", help="save a graph, to open it faster", argument_default=argparse.SUPPRESS)
    _add_input_options(convert)
    _add_worker_options(convert)
    convert.add_argument("folder", metavar="FOLDER", help="where to save it")
    info = commands.add_parser(
        "info", help="describe a graph or a run's checkpoints", argument_default=argparse.SUPPRESS
    )
    _add_input_options(info)
    if argv[:1] == ["run"] and argv[1:] and not argv[1].startswith("-"):
        with redirect_stdout(sys.stderr):  # what a program prints must not end up in the CSV
            program = _find_program(argv[1])
        run.description = _summary(program)
        parameters = _add_parameters(run, program)
        arguments = vars(run.parse_args(argv[1:]))
        with redirect_stdout(sys.stderr):
            _run(program, parameters, arguments, output)
    elif argv[:1] == ["partition"]:
        partition_command.print_table(vars(compare.parse_args(argv[1:])), output)
    elif argv[:1] == ["convert"]:
        storage_command.convert(vars(convert.parse_args(argv[1:])), output)
    elif argv[:1] == ["info"]:
        storage_command.describe(vars(info.parse_args(argv[1:])), output)
    elif parser.parse_args(argv).command == "run":
        run.error("name the program first, before any option")
    else:
        for name, function in _library().items():
            print(f"{name:32}{_summary(function)}")


def _add_input_options(parser: argparse.ArgumentParser) -> None:
    """A `dest` such as `read.header` names the call that an option is for, and its keyword there."""
    parser.add_argument("file", metavar="FILE", help="a file, folder, glob or URI")

    add = parser.add_argument_group("input").add_argument
    add("--directed", dest="read.directed", action="store_true", help="the default, unless the format says")
    add("--undirected", dest="read.directed", action="store_false", help="edges go both ways")
    for end in ("source", "target", "weight"):
        add(f"--{end}-column", dest=f"read.{end}", type=_column, metavar="C", help="a name, or a position from 0")
    add("--header", dest="read.header", action=argparse.BooleanOptionalAction, help="the first row holds names")
    add("--columns", dest="read.columns", type=_names, metavar="A,B,C", help="names for a file without them")
    add("--vertices", dest="read.vertices", metavar="FILE", help="vertices and their columns")
    add("--bipartite", dest="read.bipartite", action="store_true", help="sources and targets are apart")
    add("--duplicates", dest="read.duplicates", choices=["keep", "sum", "min", "max"], help="repeated pairs")
    add("--format", dest="read.format", metavar="NAME", help="where the name and the content leave it in doubt")
    for name in ("separator", "comment", "decimal"):
        add(f"--{name}", dest=f"read.{name}", metavar="C", help=f"a text file's {name} character")


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workers").add_argument
    add("--workers", dest="read.workers", type=int, metavar="N", help="Ray actors; 0 stays in this process")
    add("--threads", dest="read.threads", type=int, metavar="N", help="threads per worker")
    add("--partitioner", dest="read.partitioner", metavar="NAME", help="how vertices are shared out")
    add("--memory", dest="read.memory", metavar="SIZE", help="a budget for each worker, such as 256MB")


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("program", metavar="PROGRAM", help="a name from `vertexflow list`, or my.py:MyProgram")
    _add_input_options(parser)
    _add_worker_options(parser)
    add = parser.add_argument_group("running").add_argument
    add("--checkpoint", dest="run.checkpoint", metavar="FOLDER", help="write checkpoints there, and resume from them")
    add("--checkpoint-every", dest="run.checkpoint_every", type=int, metavar="N", help="supersteps between them")
    add("--max-supersteps", dest="run.max_supersteps", type=int, metavar="N", help="stop there, and warn")
    add("--seed", dest="run.seed", type=int, metavar="N", help="for vertex.random()")
    add("--no-compile", dest="run.compile", action="store_false", help="run the program interpreted")

    add = parser.add_argument_group("output").add_argument
    add("--top", dest="top.k", type=int, metavar="K", help="print only the K highest rows")
    add("--by", dest="top.by", metavar="COLUMN", help="the column that --top sorts by")
    add("--ascending", dest="top.ascending", action="store_true", help="make --top print the lowest")
    add("-o", "--output", default=None, metavar="PATH", help="write all rows to a file or folder")


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _names(text: str) -> list[str]:
    return text.split(",")


def _run(program: Any, parameters: list[_Parameter], arguments: dict[str, Any], output: TextIO) -> None:
    def options(call: str) -> dict[str, Any]:
        return {key.partition(".")[2]: v for key, v in arguments.items() if key.startswith(f"{call}.")}

    def values(parse_id: ParseId) -> dict[str, Any]:
        given = options("program")
        return {p.name: _value(p, given[p.name], parse_id) for p in parameters if p.name in given}

    # Mistakes that can be found without the graph are found before it is loaded.
    values(str)
    top, path = options("top"), arguments["output"]
    if top and "k" not in top:
        raise InputError("--by and --ascending need --top")
    if path:
        Output(path, 1).abort()

    with storage_command.open_graph(arguments) as graph:
        if isinstance(program, type):
            result = graph.run(program(**values(graph.parse_id)), **options("run"))
        else:
            result = program(graph, **values(graph.parse_id), **options("run"))
        if path:
            result.write(path)
        if top:
            _print_csv([pa.Table.from_pandas(result.top(**top).reset_index(), preserve_index=False)], output)
        elif not path:
            _print_csv(map(pa.table, result.iter_batches()), output)


def _print_csv(tables: Iterable[pa.Table], output: TextIO) -> None:
    for position, table in enumerate(tables):
        header = csv_text(table.slice(0, 0)) if position else ""
        output.write(csv_text(table).removeprefix(header))


def _library() -> dict[str, Any]:
    programs = importlib.import_module("vertexflow.programs")
    exported = {name: getattr(programs, name) for name in sorted(programs.__all__)}
    functions = {name: function for name, function in exported.items() if inspect.isfunction(function)}
    return {name: f for name, f in functions.items() if typing.get_type_hints(f).get("return") is Result}


def _summary(program: Any) -> str:
    return (program.__doc__ or "").strip().partition("\n")[0]


def _find_program(text: str) -> Any:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py"):
        if function := _library().get(text.replace("-", "_")):
            return function
        raise InputError(f"no program {text!r}. Give my.py:MyProgram, or one of: {', '.join(_library())}")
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


def _add_parameters(parser: argparse.ArgumentParser, program: Any) -> list[_Parameter]:
    hints = typing.get_type_hints(program)
    _, *declared = inspect.signature(vars(program).get("__init__", program)).parameters.values()
    parameters = [
        _Parameter(p.name, _members(hints.get(p.name, Any)), p.default)
        for p in declared
        if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    ]
    group = parser.add_argument_group("the program's parameters")
    for name, types, default in parameters:
        required = default is inspect.Parameter.empty
        how: dict[str, Any] = {"metavar": name.upper(), "nargs": "+" if any(map(_items, types)) else None}
        if set(types) <= {bool, NoneType}:
            how = {"action": argparse.BooleanOptionalAction}
        how |= {"dest": f"program.{name}", "required": required}
        how["help"] = "required" if required else f"default: {default}".replace("%", "%%")
        try:
            group.add_argument(f"--{name.replace('_', '-')}", **how)
        except argparse.ArgumentError:  # one of our own options has that name
            group.add_argument(f"--program-{name.replace('_', '-')}", **how)
    return parameters


def _members(hint: Any) -> list[Any]:
    return list(typing.get_args(hint)) if typing.get_origin(hint) in (typing.Union, UnionType) else [hint]


def _items(hint: Any) -> tuple[Any, ...]:
    """What a collection type holds: `(item,)` or `(key, value)`. Empty for any other type."""
    origin = typing.get_origin(hint)
    if not (isinstance(origin, type) and issubclass(origin, Iterable)):
        return ()
    return typing.get_args(hint)[: 2 if issubclass(origin, Mapping) else 1]


def _value(parameter: _Parameter, given: bool | str | list[str], parse_id: ParseId) -> Any:
    """The option's text as the first of the parameter's types that it fits."""
    if isinstance(given, bool):
        return given
    words = [given] if isinstance(given, str) else given
    if words == ["None"] and NoneType in parameter.types:
        return None
    # A lone value before a mapping before a list, since a list of ids would take any text.
    for hint in sorted(parameter.types, key=lambda hint: (0, 2, 1)[len(_items(hint))]):
        try:
            match _items(hint):
                case (key, value):
                    key = Id if key is Any else key  # to a type checker, a dict of names is no dict of ids
                    pairs = (word.rsplit("=", 1) for word in words)
                    return {_scalar(key, k, parse_id): _scalar(value, v, parse_id) for k, v in pairs}
                case (item,):
                    origin: Any = typing.get_origin(hint)
                    collect: Callable[..., Collection[Any]] = list if inspect.isabstract(origin) else origin
                    return collect(_scalar(item, word, parse_id) for word in words)
                case _ if len(words) == 1 and hint is not NoneType:
                    return _scalar(hint, words[0], parse_id)
        except (ValueError, TypeError, SyntaxError, OverflowError):
            continue
    expected = " or ".join(map(inspect.formatannotation, parameter.types))
    raise InputError(f"{parameter.name} must be {expected}, not {' '.join(words)!r}")


def _scalar(hint: Any, text: str, parse_id: ParseId) -> Any:
    if Id in _members(hint):
        return parse_id(text)
    if typing.get_origin(hint) is typing.Literal:
        choices = typing.get_args(hint)
        return choices[list(map(str, choices)).index(text)]
    return ast.literal_eval(text) if hint in (Any, bool, list, tuple, dict, set) else hint(text)
