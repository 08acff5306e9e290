"""`vertexflow partition FILE` prints the table of `compare_partitioners`."""

import argparse
from typing import TextIO

from vertexflow.cli.inputs import open_graph
from vertexflow.cli.options import add_input_options
from vertexflow.comparison import compare_partitioners

_FORMATS = {"edge_cut": "{:.2%}", "replication": "{:.2f}", "balance": "{:.2f}", "records": "{:,}", "seconds": "{:.3f}"}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments of `partition`."""
    add_input_options(parser)
    add = parser.add_argument_group("comparing").add_argument
    add("--parts", type=int, default=None, metavar="N", help="the number of workers to plan for")
    add("--workers", dest="read.workers", type=int, metavar="N", help="Ray actors that read the file")
    add("--partitioners", nargs="+", default=None, metavar="NAME", help="default: all; column:NAME is one too")


def print_table(arguments: argparse.Namespace, output: TextIO) -> None:
    """Loads the graph, and prints a row per partitioner."""
    with open_graph(arguments) as graph:
        table = compare_partitioners(graph, arguments.parts, arguments.partitioners).reset_index()
    print(table.to_string(index=False, formatters={name: form.format for name, form in _FORMATS.items()}), file=output)
