"""An arc set is the arcs that one worker folds at one time, in each form that a fold may want them."""

import itertools
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Array, Degrees, Offsets, Slots
from vertexflow.engine.messages.tiles import Tiles, tiles_pay
from vertexflow.engine.partition.adjacency import Adjacency, MarkedArcs
from vertexflow.engine.partition.partition import Partition

MIXED_MESSAGES = "sending both broadcasts and other messages without a combiner"  # for the error of a small budget
_TRANSPOSING_BYTES = 16  # the memory that transposing takes for each arc


class ArcSet:
    """An arc set starts with its `push` form, its `pull` form or both, and builds any other on first use.

    The forms keep their arc numbers only `with_arcs`. `pull` may be given as marked arcs, which a run of dense folds
    over tiles then never copies.
    """

    def __init__(
        self,
        partition: Partition,
        with_arcs: bool = False,
        push: Adjacency | None = None,
        pull: Adjacency | MarkedArcs | None = None,
    ) -> None:
        # It must not refer to the partition, whose cache holds it: the cycle would delay the freeing of a graph.
        self._worker, self._memory, self._degrees = partition.worker, partition.memory, partition.topology.degrees
        self._with_arcs, self._push, self._pull = with_arcs, push, pull
        self.must_pull = push is None and self._memory.on_disk  # as a transposed copy would lie in memory

    @property
    def push(self) -> Adjacency:
        """The arcs with a row for each sender."""
        if self._push is None:
            self._memory.require(_TRANSPOSING_BYTES * self.pull.count, MIXED_MESSAGES)
            self._push = self.pull.transposed(len(self._degrees), self._with_arcs)
        return self._push

    @property
    def pull(self) -> Adjacency:
        """The arcs with a row for each receiver."""
        if self._pull is None:
            self._pull = self.push.transposed(len(self._degrees), self._with_arcs)
        elif isinstance(self._pull, MarkedArcs):
            self._pull = self._pull.copied(self._with_arcs)
        return self._pull

    @cached_property
    def unweighted_pull(self) -> Adjacency:
        """`pull` without its weights, so that one compiled loop serves for any type of them."""
        return self.pull.with_weights(None)

    @cached_property
    def narrow_offsets(self) -> NDArray[np.uint32]:
        """The offsets of `pull` in half the memory, for a set of fewer than 2**32 arcs."""
        return self.pull.offsets.astype(np.uint32)

    @cached_property
    def suits_tiles(self) -> bool:
        """Whether tiles would speed up a pull."""
        return tiles_pay(self._pull or self.pull, len(self._degrees))

    @cached_property
    def tiles(self) -> Tiles | None:
        """The arcs in tiles that fit the cache, where those pay."""
        return Tiles(self._worker, self._pull or self.pull, self._degrees, self._memory) if self.suits_tiles else None

    @cached_property
    def top_neighbors(self) -> NDArray[np.int32]:
        """For each receiver, the slot of its neighbour of highest degree, which a search tends to reach first.

        A receiver without neighbours has the slot after the last. The sign bit marks those with fewer than two.
        """
        arcs, top = self.pull, np.zeros(self.pull.rows.stop, np.int32)

        def find(rows: tuple[int, int]) -> None:
            _find_top_neighbors(arcs.offsets, arcs.neighbors, rows, self._degrees, top)

        for cuts in self.pull_cuts():
            self._worker.map(find, list(itertools.pairwise(cuts.tolist())))
        return top

    def pull_cuts(self) -> Iterator[Offsets]:
        """Yields the slots that cut `pull` into pieces for the threads, for each block in turn."""
        return self._memory.cuts_by_block(self.pull, self._worker.threads)

    def arrays(self) -> list[Array]:
        """Returns the arrays of all that has been built."""
        arrays = [vars(self)[name] for name in ("top_neighbors", "narrow_offsets") if name in vars(self)]
        for form in filter(None, (self._push, self._pull, vars(self).get("tiles"))):
            arrays += [form.marks, form.offsets] if isinstance(form, MarkedArcs) else form.arrays()
        return arrays


@Kernel
@engine_code
def _find_top_neighbors(
    offsets: Offsets, neighbors: Slots, rows: tuple[int, int], degrees: Degrees, top: Slots
) -> None:
    for row in range(rows[0], rows[1]):
        best = len(degrees)  # a degree, plus 1, in the upper half and a slot in the lower
        for position in range(offsets[row], offsets[row + 1]):
            best = max(best, degrees[neighbors[position]] + 1 << 32 | neighbors[position])
        top[row] = best & 0xFFFFFFFF | (offsets[row + 1] - offsets[row] < 2) << 31
