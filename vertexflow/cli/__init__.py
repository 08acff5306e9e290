"""The `vertexflow` command."""

import argparse
import importlib.metadata
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from io import TextIOWrapper
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from vertexflow.cli import partition, storage
from vertexflow.cli.options import add_input_options, add_run_options, add_worker_options
from vertexflow.cli.parameters import Parameter, ParseId, add_parameters, parsed
from vertexflow.cli.programs import find_program, library, summary
from vertexflow.engine.columns.objects import in_arrow_types
from vertexflow.engine.pickled import pickled
from vertexflow.errors import Error, InputError
from vertexflow.io import Output, csv_text
from vertexflow.io.output import path_beside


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
    add_run_options(run)
    compare = commands.add_parser("partition", help="compare the partitioners", argument_default=argparse.SUPPRESS)
    add_input_options(compare)
    partition.add_options(compare)
    convert = commands.add_parser("convert", help="save a graph, to open it faster", argument_default=argparse.SUPPRESS)
    add_input_options(convert)
    add_worker_options(convert)
    convert.add_argument("folder", metavar="FOLDER", help="where to save it")
    info = commands.add_parser(
        "info", help="describe a graph or a run's checkpoints", argument_default=argparse.SUPPRESS
    )
    add_input_options(info)
    if argv[:1] == ["run"] and argv[1:] and not argv[1].startswith("-"):
        with redirect_stdout(sys.stderr):  # what a program prints must not end up in the CSV
            program = find_program(argv[1])
        run.description = summary(program)
        parameters = add_parameters(run, program)
        arguments = vars(run.parse_args(argv[1:]))
        with redirect_stdout(sys.stderr):
            _run(program, parameters, arguments, output)
    elif argv[:1] == ["partition"]:
        partition.print_table(vars(compare.parse_args(argv[1:])), output)
    elif argv[:1] == ["convert"]:
        storage.convert(vars(convert.parse_args(argv[1:])), output)
    elif argv[:1] == ["info"]:
        storage.describe(vars(info.parse_args(argv[1:])), output)
    elif parser.parse_args(argv).command == "run":
        run.error("name the program first, before any option")
    else:
        for name, function in library().items():
            print(f"{name:32}{summary(function)}")


def _run(program: Any, parameters: list[Parameter], arguments: dict[str, Any], output: TextIO) -> None:
    def options(call: str) -> dict[str, Any]:
        return {key.partition(".")[2]: v for key, v in arguments.items() if key.startswith(f"{call}.")}

    def values(parse_id: ParseId) -> dict[str, Any]:
        given = options("program")
        return {p.name: parsed(p, given[p.name], parse_id) for p in parameters if p.name in given}

    # Mistakes that can be found without the graph are found before it is loaded.
    values(str)
    top, path = options("top"), arguments["output"]
    if top and "k" not in top:
        raise InputError("--by and --ascending need --top")
    if path:
        Output(path, 1).abort()

    with storage.open_graph(arguments) as graph:
        if isinstance(program, type):
            result = graph.run(program(**values(graph.parse_id)), **options("run"))
        else:
            result = program(graph, **values(graph.parse_id), **options("run"))
        if path:
            result.write(path)
        for name in result._schema.tables:
            if path:
                result.table(name).write(path_beside(path, name))
            else:
                warnings.warn(f"the table {name} is not printed: -o PATH writes it too", stacklevel=1)
        if top:
            _print_csv([_as_arrow(result.top(**top).reset_index())], output)
        elif not path:
            _print_csv(map(pa.table, result.iter_batches()), output)


def _as_arrow(frame: pd.DataFrame) -> pa.Table:
    """Converts rows of a result, with Python objects as `Result.write` has them."""
    columns = {name: pickled(column) if column.dtype == object else pa.array(column) for name, column in frame.items()}
    return in_arrow_types(pa.table(columns))


def _print_csv(tables: Iterable[pa.Table], output: TextIO) -> None:
    for position, table in enumerate(tables):
        header = csv_text(table.slice(0, 0)) if position else ""
        output.write(csv_text(table).removeprefix(header))
