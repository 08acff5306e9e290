"""A number that tells one graph from another, whatever their layouts."""

import hashlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.partition.edges import Columns, widened
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import python_values, whole
from vertexflow.engine.worker import Worker

_BATCH = 2**18


def digest_part(worker: Worker, key: int) -> int:
    """The workers' parts add up, modulo 2**64. Checkpoints store the sum, so its definition must not change."""
    partition: Partition = worker.held[key]
    topology, ranks, out = partition.topology, partition.topology.layout.ranks, partition.topology.out
    if "digest" not in vars(topology):

        def arcs(start: int) -> int:
            columns = {name: whole(c[start : start + _BATCH]) for name, c in topology.out_columns.items()}
            if topology.budget:
                topology.budget.release()
            neighbors = out.neighbors[start : start + _BATCH]
            row = (
                out.rows.start
                + int(np.searchsorted(out.offsets[out.rows.start : out.rows.stop + 1], start, "right"))
                - 1
            )
            return _sum_arcs(out.offsets, neighbors, start, row, ranks, _words(widened(columns), len(neighbors)))

        vars(topology)["digest"] = sum(worker.map(arcs, range(0, len(out.neighbors), _BATCH)))
    total: int = vars(topology)["digest"]
    for start in range(0, len(out.rows), _BATCH):
        own = ranks[out.rows.start : out.rows.stop][start : start + _BATCH]
        columns = {name: column[start : start + _BATCH] for name, column in partition.columns.items()}
        words = _words({**columns, "\0id": topology.ids.decode(own), "\0rank": pa.array(own)}, len(own))
        total += int(words.sum())
    return total % 2**64


def _words(columns: Columns, rows: int) -> NDArray[Any]:
    """A hash of each row."""
    words = np.zeros(rows, np.int64)
    for name, values in sorted(columns.items()):
        if pa.types.is_integer(values.type) and not values.null_count:
            column = values.to_numpy().astype(np.int64)
        elif pa.types.is_floating(values.type):
            column = values.cast(pa.float64()).to_numpy(zero_copy_only=False).view(np.int64)
        else:
            column = np.array(
                [v if type(v) is int and abs(v) < 2**63 else _word(repr(v)) for v in python_values(values)], np.int64
            )
        _mix_in(words, column, _word(name))
    return words


def _word(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="backslashreplace"), digest_size=8).digest(), signed=True)


def _mix(state: int, word: int) -> int:
    state = (state ^ word) * -0x61C8864680B583EB + 1
    return (state ^ (state >> 32 & 0xFFFFFFFF)) * -0x40A7B892E31B1A47


@Kernel
@engine_code
def _mix_in(words: NDArray[Any], column: NDArray[Any], name: int) -> None:
    for row in range(len(words)):
        words[row] = _mix(_mix(words[row], name), column[row])


@Kernel
@engine_code
def _sum_arcs(
    offsets: NDArray[Any], neighbors: NDArray[Any], start: int, row: int, ranks: NDArray[Any], words: NDArray[Any]
) -> int:
    total = 0
    for index in range(len(neighbors)):
        while offsets[row + 1] <= start + index:
            row += 1
        total += _mix(_mix(words[index], ranks[row]), ranks[neighbors[index]])
    return total
