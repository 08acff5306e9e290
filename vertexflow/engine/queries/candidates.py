"""Tests the candidates for one step of a pattern, at the worker that owns them.

A candidate is a key, `row << RANK_BITS | rank`: a partial match, and a vertex that may come next in it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vertexflow.engine.arrays import Indices, Integers, Mask, Ranks, Slots
from vertexflow.engine.partition.edges import Columns, take
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.queries.arcs import arcs_between, check_types, edge_values
from vertexflow.engine.queries.conditions import Conditions
from vertexflow.engine.queries.lookups import RANK_BITS, RANK_MASK, arcs_along, find_ranks
from vertexflow.engine.queries.patterns import PatternEdge, Reference, Step
from vertexflow.engine.rowwise import RowwiseFunction
from vertexflow.engine.worker import Job


class Matches(NamedTuple):
    """Holds the partial matches that have got as far as some step."""

    ranks: Ranks  # a row for each, with a column for each step so far
    values: Columns  # of the named edges, and those of the vertices that conditions read, by `Reference`

    def at(self, rows: Indices | slice) -> "Matches":
        """Returns the matches in these rows."""
        if isinstance(rows, slice):
            return Matches(self.ranks[rows], {name: column[rows] for name, column in self.values.items()})
        return Matches(self.ranks[rows], take(self.values, rows))


def ranks_in(keys: Integers) -> Ranks:
    """Returns the vertices of some keys."""
    return np.asarray(keys & RANK_MASK, np.int32)


class StepTests:
    """Tests candidates against one step's edges and conditions. Paths are tested elsewhere."""

    def __init__(self, partition: Partition, steps: Sequence[Step], number: int) -> None:
        step = steps[number]
        check_types(partition, filter(None, (edge.type for edge in step.edges)))
        self._partition, self._number, self._variable = partition, number, step.variable
        self._conditions = Conditions(partition, step.where)
        self.pinned = None if step.ids is None else find_ranks(partition, step.ids)
        self.followed = [edge for edge in step.edges if edge.is_direct and edge.other < number]  # to get candidates
        self._named = [edge for edge in step.edges if edge.name]
        # Every candidate has come by a lone untyped edge, which therefore needs no test.
        certain = [edge for edge in self.followed if len(self.followed) == 1 and edge.type is None]
        self._tested = [edge for edge in step.edges if not (edge.name or edge.lengths or edge in certain)]
        later = sum(any(edge.other == number and edge.is_direct for edge in each.edges) for each in steps[number + 1 :])
        # A candidate needs an arc for each other vertex of the pattern that it must be joined to.
        self._least_degree = later + len({edge.other for edge in self.followed})
        self._clauses = [(clause.references, RowwiseFunction("where", clause.test)) for clause in step.clauses]
        read = {reference for each in steps for clause in each.clauses for reference in clause.references}
        self._read = sorted((reference for reference in read if reference.name == step.variable), key=str)

    @property
    def directions(self) -> set[str]:
        """The directions in which it reads the arcs of a candidate."""
        return {edge.along for edge in (*self._tested, *self._named)}

    def suit(self, keys: Integers, slots: Slots) -> Mask:
        """Tells which candidates meet all that the step asks of its vertex alone."""
        kept = self._conditions.hold_for(slots) & (self._partition.topology.degrees[slots] >= self._least_degree)
        return kept if self.pinned is None else kept & np.isin(ranks_in(keys), self.pinned)

    def admit(self, matches: Matches, keys: Integers) -> tuple[Integers, Columns]:
        """Returns the candidates that pass, once for each choice of named edges, and the values that they add."""
        slots = self._partition.directory.slots_of(keys & RANK_MASK)
        for edge in self._tested:
            kept = self._are_joined(edge, slots, self._others(matches, keys, edge)) != edge.is_absent
            keys, slots = keys[kept], slots[kept]
        kept = self.suit(keys, slots) & (matches.ranks[keys >> RANK_BITS] != ranks_in(keys)[:, None]).all(axis=1)
        keys, slots = keys[kept], slots[kept]
        arcs: dict[str, Indices] = {}  # by the edge's name
        for edge in self._named:
            which, numbers = arcs_between(
                self._partition, edge.along, edge.type, slots, self._others(matches, keys, edge)
            )
            is_new = np.ones(len(which), np.bool_)
            for earlier in arcs.values():
                is_new &= earlier[which] != numbers
            which = which[is_new]
            keys, slots = keys[which], slots[which]
            arcs = {name: earlier[which] for name, earlier in arcs.items()} | {str(edge.name): numbers[is_new]}
        for references, test in self._clauses:
            if not len(keys):
                break
            columns = {str(each): self._values(each, matches, keys, slots, arcs) for each in references}
            rows = np.flatnonzero(test(columns))
            keys, slots, arcs = keys[rows], slots[rows], {name: numbers[rows] for name, numbers in arcs.items()}
        added = [
            *self._read,
            *(Reference(name, column) for name in arcs for column in self._partition.topology.out_columns),
        ]
        return keys, {str(each): self._values(each, matches, keys, slots, arcs) for each in added}

    def check_clauses(self) -> Job[None]:
        """Raises if a condition has turned out to depend on more than its own row."""
        for _, test in self._clauses:
            yield from test.check(self._partition.worker)

    def _others(self, matches: Matches, keys: Integers, edge: PatternEdge) -> Ranks:
        """Returns, for each candidate, the rank of the vertex at the edge's other end."""
        return ranks_in(keys) if edge.other == self._number else matches.ranks[keys >> RANK_BITS, edge.other]

    def _are_joined(self, edge: PatternEdge, slots: Slots, others: Ranks) -> Mask:
        """Tells whether each of these own vertices has such an edge to its vertex in `others`."""
        partition, found = self._partition, np.zeros(len(slots), np.bool_)
        if edge.type is not None:
            found[arcs_between(partition, edge.along, edge.type, slots, others)[0]] = True
        else:
            for arcs in arcs_along(partition, edge.along):
                found |= arcs.runs_to(partition.layout.ranks, slots, others)[1] > 0
        return found

    def _values(
        self, reference: Reference, matches: Matches, keys: Integers, slots: Slots, arcs: dict[str, Indices]
    ) -> pa.Array:
        """Returns what a reference stands for at each candidate."""
        partition, (name, column) = self._partition, reference
        if name in arcs and column:
            return edge_values(partition, arcs[name], [column])[column]
        if name != self._variable:
            return matches.values[str(reference)].take(keys >> RANK_BITS)
        if column in partition.columns:
            return partition.columns[column].take(slots)
        return partition.ids.columns(ranks_in(keys))[column] if column else partition.ids.decode(ranks_in(keys))
