"""`vertexflow run PROGRAM FILE` runs a program on a graph, and prints or writes its result."""

import argparse
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from typing import TextIO

import pandas as pd
import pyarrow as pa

from vertexflow.cli.inputs import open_graph
from vertexflow.cli.options import add_input_options, add_worker_options, options_for
from vertexflow.cli.parameters import Parameter, add_parameters, parse_parameters
from vertexflow.cli.programs import Runnable, find_program, summary
from vertexflow.engine.columns.objects import in_arrow_types
from vertexflow.engine.pickled import pickled
from vertexflow.errors import InputError
from vertexflow.io import Output, csv_text
from vertexflow.io.writers.output import path_beside
from vertexflow.result import Result, result_handle


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `run` has for every program."""
    parser.add_argument("program", metavar="PROGRAM", help="a name from `vertexflow list`, or my.py:MyProgram")
    add_input_options(parser)
    add_worker_options(parser)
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
    add("-o", "--output", default=None, metavar="PATH", help="write all rows there, and any tables beside it")


def run_program(parser: argparse.ArgumentParser, argv: Sequence[str], output: TextIO) -> None:
    """Runs the program that `argv` names first. The rest is parsed once its parameters have been added as options."""
    with redirect_stdout(sys.stderr):  # what a program prints must not end up in the CSV
        program = find_program(argv[0])
    parser.description = summary(program)
    parameters = add_parameters(parser, program)
    arguments = parser.parse_args(argv)
    with redirect_stdout(sys.stderr):
        _check_without_graph(parameters, arguments)
        _load_and_run(program, parameters, arguments, output)


def _check_without_graph(parameters: Sequence[Parameter], arguments: argparse.Namespace) -> None:
    """Finds the mistakes that can be found before the graph is loaded, which may take long."""
    parse_parameters(parameters, options_for("program", arguments), parse_id=str)
    top = options_for("top", arguments)
    if top and "k" not in top:
        raise InputError("--by and --ascending need --top")
    if arguments.output:
        Output(arguments.output, 1).abort()  # which raises now if the path cannot be written


def _load_and_run(
    program: Runnable, parameters: Sequence[Parameter], arguments: argparse.Namespace, output: TextIO
) -> None:
    with open_graph(arguments) as graph:
        values = parse_parameters(parameters, options_for("program", arguments), graph.parse_id)
        if isinstance(program, type):
            result = graph.run(program(**values), **options_for("run", arguments))
        else:
            result = program(graph, **values, **options_for("run", arguments))
        _write_or_print(result, arguments, output)


def _write_or_print(result: Result, arguments: argparse.Namespace, output: TextIO) -> None:
    """Writes the result and its tables if there is a path. Prints the top rows if asked, or all without a path."""
    path, top = arguments.output, options_for("top", arguments)
    if path:
        result.write(path)
    for name in result_handle(result).schema.tables:
        if path:
            result.table(name).write(path_beside(path, name))
        else:
            warnings.warn(f"the table {name} is not printed: -o PATH writes it too", stacklevel=1)
    if top:
        _print_csv([_to_arrow(result.top(**top).reset_index())], output)
    elif not path:
        _print_csv(map(pa.table, result.iter_batches()), output)


def _to_arrow(frame: pd.DataFrame) -> pa.Table:
    """Converts rows of a result, with Python objects as `Result.write` has them."""
    columns = {name: pickled(column) if column.dtype == object else pa.array(column) for name, column in frame.items()}
    return in_arrow_types(pa.table(columns))


def _print_csv(tables: Iterable[pa.Table], output: TextIO) -> None:
    """Prints the tables as one CSV text, with one header."""
    for number, table in enumerate(tables):
        repeated_header = csv_text(table.slice(0, 0)) if number else ""
        output.write(csv_text(table).removeprefix(repeated_header))
