"""`vertexflow partition FILE`: the table of `compare_partitioners`."""

import argparse
from typing import Any, TextIO

from vertexflow.cli.storage import open_graph
from vertexflow.comparing import compare_partitioners

_FORMATS = {"edge_cut": "{:.2%}", "replication": "{:.2f}", "balance": "{:.2f}", "records": "{:,}", "seconds": "{:.3f}"}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("comparing").add_argument
    add("--parts", type=int, default=None, metavar="N", help="the number of workers to plan for")
    add("--workers", dest="read.workers", type=int, metavar="N", help="Ray actors that read the file")
    add("--partitioners", nargs="+", default=None, metavar="NAME", help="default: all; column:NAME is one too")


def print_table(arguments: dict[str, Any], output: TextIO) -> None:
    with open_graph(arguments) as graph:
        table = compare_partitioners(graph, arguments["parts"], arguments["partitioners"]).reset_index()
    print(table.to_string(index=False, formatters={name: form.format for name, form in _FORMATS.items()}), file=output)
