"""Partitioners by name, and the table that compares them."""

import importlib
import importlib.util
from collections.abc import Iterable, Mapping

import pandas as pd

from vertexflow.engine.tables.survey import Quality, survey
from vertexflow.errors import InputError
from vertexflow.graph import Graph
from vertexflow.model.partitioner import Partitioner
from vertexflow.options import check_count

Choice = str | Partitioner
MOST_PARTS = 1024


def find_partitioner(choice: Choice) -> Partitioner:
    library = importlib.import_module("vertexflow.partitioners")
    if isinstance(choice, Partitioner):
        return choice
    if isinstance(choice, str) and choice.startswith("column:"):
        return library.Column(choice.removeprefix("column:"))  # type: ignore[no-any-return]
    if not isinstance(choice, str) or choice not in library.BY_NAME:
        names = ", ".join(library.BY_NAME)
        raise InputError(f"partitioner is a vf.Partitioner or one of {names}, column:NAME, not {choice!r}")
    return library.BY_NAME[choice]()  # type: ignore[no-any-return]


def compare_partitioners(
    graph: Graph, parts: int | None = None, partitioners: Iterable[Choice] | Mapping[str, Choice] | None = None
) -> pd.DataFrame:
    """A row per partitioner, for `parts` workers: by default the graph's own number, or 4 if it has only one.

    cuts: whether it cuts edges or vertices.
    edge_cut: the fraction of the edges whose ends have different homes.
    replication: the workers that hold a vertex, at home or as a mirror, on average.
    balance: the edges of the fullest worker over the mean.
    records: what crosses between workers in a superstep in which every vertex broadcasts, with a combiner.
    seconds: the time to partition.

    The graph stays as it is. Its edges, without their columns, must fit on one worker.
    """
    if not isinstance(graph, Graph):
        raise InputError(f"compare_partitioners takes a vf.Graph, not {type(graph).__name__}")
    cluster = graph._cluster
    parts = (cluster.size if cluster.size > 1 else 4) if parts is None else check_count("parts", parts, least=1)
    if parts > MOST_PARTS:
        raise InputError(f"parts must be at most {MOST_PARTS}, not {parts}")
    if partitioners is None:
        names = importlib.import_module("vertexflow.partitioners").BY_NAME
        partitioners = [name for name in names if name != "metis" or importlib.util.find_spec("pymetis")]
    if isinstance(partitioners, Mapping):
        labels, choices = list(partitioners), list(partitioners.values())
    else:
        lone = isinstance(partitioners, str) or not isinstance(partitioners, Iterable)
        choices = [partitioners] if lone else list(partitioners)
        labels = [choice if isinstance(choice, str) else type(choice).__name__ for choice in choices]
    rows = graph._gather(survey, cluster.ship(list(map(find_partitioner, choices))), parts)[0]
    return pd.DataFrame(rows, pd.Index(labels, name="partitioner"), Quality._fields)
