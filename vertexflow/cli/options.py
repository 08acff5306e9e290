"""The options that the commands share."""

import argparse


def add_input_options(parser: argparse.ArgumentParser) -> None:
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
    add("--bipartite", dest="read.bipartite", action=argparse.BooleanOptionalAction, help="two id spaces, or one")
    add("--duplicates", dest="read.duplicates", choices=["keep", "sum", "min", "max"], help="repeated pairs")
    add("--format", dest="read.format", metavar="NAME", help="where the name and the content leave it in doubt")
    for name in ("separator", "comment", "decimal"):
        add(f"--{name}", dest=f"read.{name}", metavar="C", help=f"a text file's {name} character")
    add("--encoding", dest="read.encoding", metavar="NAME", help="of text that is not UTF-8, such as utf-16 or cp1252")


def add_worker_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workers").add_argument
    add("--workers", dest="read.workers", type=int, metavar="N", help="Ray actors; 0 stays in this process")
    add("--threads", dest="read.threads", type=int, metavar="N", help="threads per worker")
    add("--partitioner", dest="read.partitioner", metavar="NAME", help="how vertices are shared out")
    add("--memory", dest="read.memory", metavar="SIZE", help="a budget for each worker, such as 256MB")


def add_run_options(parser: argparse.ArgumentParser) -> None:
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


def _column(text: str) -> str | int:
    return int(text) if text.isdecimal() else text


def _names(text: str) -> list[str]:
    return text.split(",")
