"""Sums up the columns of a result in a few values each, on its workers."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vertexflow.engine.pickled import whole
from vertexflow.engine.results import ResultPart
from vertexflow.engine.worker import Job, Worker, exchange


def count_distinct(worker: Worker, key: int, name: str) -> Job[int]:
    """Returns the worker's part of the number of distinct values of a field. Missing ones don't count."""
    result: ResultPart = worker.held[key]
    values = whole(result.fields[name].take(result.partition.own)).drop_null().unique()
    holders = values.to_numpy() % worker.count if pa.types.is_integer(values.type) else np.zeros(len(values))
    received = yield from exchange([values.filter(holders == peer) for peer in range(worker.count)])
    return len(pa.concat_arrays(received).unique())


def extremes(worker: Worker, key: int, names: Sequence[str]) -> dict[str, list[float]]:
    """Returns the least and the greatest value of each of these fields of numbers, unless the worker has none."""
    result: ResultPart = worker.held[key]
    found = {name: pc.min_max(result.fields[name].take(result.partition.own)).as_py() for name in names}
    return {name: [] if ends["min"] is None else [ends["min"], ends["max"]] for name, ends in found.items()}
