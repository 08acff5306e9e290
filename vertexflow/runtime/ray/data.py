"""Reads and makes Ray Datasets. Their blocks go through Ray's object store, and the driver holds only references."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import ray

from vertexflow.engine.worker import Worker
from vertexflow.errors import ClusterError, InputError
from vertexflow.io import DatasetBlocks
from vertexflow.runtime.ray import connection

if TYPE_CHECKING:
    from ray.data import Dataset  # it needs packages that are optional

BLOCK_BYTES = 64 << 20  # a worker's rows are cut into blocks of about this size at most


def from_dataset(dataset: Any) -> DatasetBlocks:
    """Runs the dataset once, and returns its blocks. They are kept, to be read again after a worker is lost."""
    try:
        dataset = dataset.materialize()
        schema, references = dataset.schema(), dataset.to_arrow_refs()
    except ray.exceptions.RayError as error:
        raise InputError(f"The Ray Dataset could not be computed: {error}") from error
    return DatasetBlocks(schema.names if schema else [], [partial(_fetch, reference) for reference in references])


def _fetch(reference: ray.ObjectRef[pa.Table]) -> pa.Table:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        raise ClusterError(f"A block of the Ray Dataset is lost: {error}") from None


def to_dataset(run: Callable[..., list[list[Any]]], key: int, in_process: bool) -> Dataset:
    """Returns a Dataset of the tables that the workers hold under this key, in order. `run` is their `Cluster.run`."""
    connection.connect()
    try:
        from ray.data import from_arrow_refs
    except ImportError as error:
        raise ClusterError(f"to_ray needs Ray Data, from `pip install 'ray[data]'`: {error}") from None
    stored = [block for blocks in run(_store, key) for block in blocks]
    if not in_process:
        # An object dies with the actor that stored it. A task's result belongs to the driver, wherever it lies.
        keep = ray.remote(num_cpus=0)(_same)
        stored = [keep.remote(block) for block in stored]
    return from_arrow_refs(stored)  # it waits for every block


def _store(worker: Worker, key: int) -> list[Any]:
    """Puts a worker's table into the object store in blocks, and returns their references."""
    table = worker.held[key].table
    blocks = table.nbytes // BLOCK_BYTES + 1
    rows = len(table) // blocks + 1
    starts = list(range(0, len(table), rows))
    if not starts and worker.index == 0:
        starts = [0]  # some block must carry the schema, even if there are no rows
    return [ray.put(table.slice(start, rows)) for start in starts]


def _same(block: pa.Table) -> pa.Table:
    """Returns the block. Run as a task, this passes its ownership to the driver."""
    return block
