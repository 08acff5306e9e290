"""The directory joins a graph's ids, its numbering and a worker's layout, so that it can go between ids and slots."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.arrays import Array, Ranks, Slots
from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import NO_SLOT, Layout
from vertexflow.engine.directory.numbering import Numbering
from vertexflow.engine.directory.searching import IntegerIndex
from vertexflow.engine.directory.sorted_ids import Keep


class SlotIndex(NamedTuple):
    """The vertex with a key has the slot `slots[keys.find(key)]`, if that index is not -1."""

    keys: IntegerIndex
    slots: Slots


class Directory:
    """A directory builds each of its arrays on first use, and stores it through `keep`."""

    def __init__(self, ids: Ids, numbering: Numbering, layout: Layout, keep: Keep) -> None:
        self.ids = ids
        self.numbering = numbering
        self.layout = layout
        self._keep = keep
        self._is_alone = len(numbering.starts) == 2
        self._program_ids = np.zeros(0, np.int64)

    def program_ids(self, slots: int) -> NDArray[np.int64]:
        """Returns what a program holds for the id in each slot, for at least the first so many."""
        if len(self._program_ids) < slots:
            self._program_ids = self._keep(self.ids.as_held(self.layout.ranks[:slots]))
        return self._program_ids

    def id_at(self, slot: int) -> object:
        """Returns the user's id of the vertex in a slot."""
        return self.ids.original(int(self.layout.ranks[slot]))

    def own_by_rank(self) -> Slots:
        """Returns the slots of the worker's own vertices, in the order of their ids."""
        return self._by_rank if self._is_alone else np.argsort(self.numbering.ranks.own, kind="stable")

    @cached_property
    def _by_rank(self) -> Slots:
        if self._is_alone:
            return self.numbering.numbers.own
        return self._keep(np.argsort(self.layout.ranks, kind="stable").astype(np.int32))

    @cached_property
    def _rank_index(self) -> SlotIndex:
        ranks = np.arange(self.layout.size) if self._is_alone else self.layout.ranks[self._by_rank].astype(np.int64)
        return SlotIndex(IntegerIndex(ranks), self._by_rank)

    @cached_property
    def id_index(self) -> SlotIndex:
        """The index that finds a slot by what a program holds for its id."""
        if self.ids.opaque:
            return self._rank_index
        if self._is_alone:
            return SlotIndex(self.ids.sides[0].shard.index, self._by_rank)
        return SlotIndex(IntegerIndex(self._keep(self.ids.as_held(self.layout.ranks[self._by_rank]))), self._by_rank)

    def slots_of(self, ranks: Ranks) -> Slots:
        """Returns the slots of these ranks, or `NO_SLOT`. It asks no peer, but first builds an index of all slots."""
        if self._is_alone:
            return self._by_rank.take(ranks)
        indices = self._rank_index.keys.find_all(ranks)
        found = np.flatnonzero(indices >= 0)
        slots = np.full(len(ranks), NO_SLOT, np.int32)
        slots[found] = self._by_rank[indices[found]]
        return slots

    def arrays(self) -> list[Array]:
        """Returns the arrays of numbers that it holds so far."""
        numbering, layout = self.numbering, self.layout
        arrays: list[Array] = [numbering.ranks.own, numbering.numbers.own, layout.ranks, layout.mirrors]
        for index in filter(None, (vars(self).get("_rank_index"), vars(self).get("id_index"))):
            arrays += [index.slots, *index.keys.arrays()]
        return [*arrays, self._program_ids]
