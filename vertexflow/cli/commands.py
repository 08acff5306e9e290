"""Declares the subcommands, and calls the one that the arguments name."""

import argparse
import importlib.metadata
from typing import TextIO

from vertexflow.cli import partition, programs, run, storage
from vertexflow.cli.options import add_input_options, add_worker_options


def dispatch(argv: list[str], output: TextIO) -> None:
    """Parses the arguments and runs their subcommand."""
    parser, subcommands = _build_parsers()
    name, rest = argv[0] if argv else None, argv[1:]
    # A subcommand's own parser reads its arguments, so that a mistake in them shows that subcommand's usage.
    if name == "run" and rest and not rest[0].startswith("-"):
        run.run_program(subcommands["run"], rest, output)
    elif name == "partition":
        partition.print_table(subcommands["partition"].parse_args(rest), output)
    elif name == "convert":
        storage.convert(subcommands["convert"].parse_args(rest), output)
    elif name == "info":
        storage.describe(subcommands["info"].parse_args(rest), output)
    elif (arguments := parser.parse_args(argv)).command == "run":
        subcommands["run"].error("name the program first, before any option")
    elif arguments.graphs:
        storage.print_published(output)
    else:
        programs.print_library()


def _build_parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Returns the command's parser, and that of each subcommand by name."""
    parser = argparse.ArgumentParser(prog="vertexflow", description="Runs graph programs on a file.")
    version = importlib.metadata.version("vertexflow")
    parser.add_argument("--version", action="version", version=f"vertexflow {version}")
    commands = parser.add_subparsers(dest="command", required=True)
    listing = commands.add_parser("list", help="list the library's programs, or the published graphs")
    listing.add_argument("--graphs", action="store_true", help="list the graphs on the Ray cluster at RAY_ADDRESS")

    # With SUPPRESS, an option that is not given stays out of the arguments, and the API's own default applies.
    running = commands.add_parser(
        "run",
        help="run a program on a graph",
        usage="vertexflow run PROGRAM FILE [options]",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    run.add_options(running)

    compare = commands.add_parser("partition", help="compare the partitioners", argument_default=argparse.SUPPRESS)
    partition.add_options(compare)

    convert = commands.add_parser("convert", help="save a graph, to open it faster", argument_default=argparse.SUPPRESS)
    add_input_options(convert)
    add_worker_options(convert)
    convert.add_argument("folder", metavar="FOLDER", help="where to save it")

    info = commands.add_parser(
        "info", help="describe a graph or a run's checkpoints", argument_default=argparse.SUPPRESS
    )
    add_input_options(info)
    return parser, commands.choices
