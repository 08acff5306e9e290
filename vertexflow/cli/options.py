"""Declares the options that the subcommands share.

A `dest` such as `read.header` names the call that an option is for, and its keyword there.
"""

import argparse
from typing import Any


def options_for(call: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns the options that were given for one call, such as "read", by their keywords there."""
    prefix = f"{call}."
    return {dest.removeprefix(prefix): value for dest, value in vars(arguments).items() if dest.startswith(prefix)}


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Adds the input file, and the options that say what it means."""
    parser.add_argument("file", metavar="FILE", help="a file, folder, glob or URI")

    add = parser.add_argument_group("input").add_argument
    add("--directed", dest="read.directed", action="store_true", help="the default, unless the format says")
    add("--undirected", dest="read.directed", action="store_false", help="edges go both ways")
    for end in ("source", "target", "weight"):
        add(f"--{end}-column", dest=f"read.{end}", type=_column, metavar="C", help="a name, or a position from 0")
    add("--header", dest="read.header", action=argparse.BooleanOptionalAction, help="the first row holds names")
    add("--columns", dest="read.columns", type=_split_names, metavar="A,B,C", help="names for a file without them")
    add("--vertices", dest="read.vertices", metavar="FILE", help="vertices and their columns")
    add("--bipartite", dest="read.bipartite", action=argparse.BooleanOptionalAction, help="two id spaces, or one")
    add("--duplicates", dest="read.duplicates", choices=["keep", "sum", "min", "max"], help="repeated pairs")
    add("--format", dest="read.format", metavar="NAME", help="where the name and the content leave it in doubt")
    for name in ("separator", "comment", "decimal"):
        add(f"--{name}", dest=f"read.{name}", metavar="C", help=f"a text file's {name} character")
    add("--encoding", dest="read.encoding", metavar="NAME", help="of text that is not UTF-8, such as utf-16 or cp1252")


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    """Adds the options that say where the graph lives."""
    add = parser.add_argument_group("workers").add_argument
    add("--workers", dest="read.workers", type=int, metavar="N", help="Ray actors; 0 stays in this process")
    add("--threads", dest="read.threads", type=int, metavar="N", help="threads per worker")
    add("--partitioner", dest="read.partitioner", metavar="NAME", help="how vertices are shared out")
    add("--memory", dest="read.memory", metavar="SIZE", help="a budget for each worker, such as 256MB")


def _column(text: str) -> str | int:
    """Returns a column's position if the text is a number, and else its name."""
    return int(text) if text.isdecimal() else text


def _split_names(text: str) -> list[str]:
    return text.split(",")
