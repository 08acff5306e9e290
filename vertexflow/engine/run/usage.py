"""Finds out which parts of the vertex API a program may use, so that a run prepares only those."""

from dataclasses import dataclass

from vertexflow.compiler.fingerprint import Fingerprint
from vertexflow.compiler.references import references_of
from vertexflow.model.kinds import classes_of
from vertexflow.model.schema import Schema


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Says what a program may do.

    Compiled code can reach only the attributes that it names. Interpreted code may reach any, so it may do everything.
    """

    compiled: bool
    broadcasts: bool
    sends: bool
    skips_repeats: bool  # in a broadcast to distinct neighbours, which it then sends to one by one
    retires: bool
    sets_alarms: bool
    adds_edges: bool
    # Even interpreted code must name `add_vertex` for this, as it defers the check that a new edge's end exists.
    adds_vertices: bool
    mutates: bool  # adds or removes
    draws_random: bool
    reads_ids: bool
    reads_neighbor_ids: bool
    reads_weights: bool
    reads_types: bool
    reads_keyed: bool  # an item of a keyed aggregator
    looks_edges_up: bool
    walks_out_edges: bool
    walks_in_edges: bool
    walks_all_edges: bool
    assigned: frozenset[str]  # the attributes that it sets, if it is compiled
    code_key: str | None  # a digest of its code and globals, unless machine code would point into those

    @property
    def needs_in_arcs(self) -> bool:
        """A broadcast may be pulled along in-arcs, and a loop that sends along every out-edge may become one."""
        return self.broadcasts or self.walks_in_edges or self.walks_all_edges or (self.sends and self.walks_out_edges)

    @property
    def names_vertices(self) -> bool:
        """Whether it may give an id to a method that must find the vertex."""
        return self.sends or self.adds_edges or self.looks_edges_up


def usage_of(schema: Schema, compiled: bool) -> Usage:
    """Reads the code of a program, of its vertex and edge classes, and of all that they may call."""
    code = Fingerprint(*users_code(schema))
    may_use_anything = not (compiled and code.is_complete)

    def may_use(*names: str) -> bool:
        return may_use_anything or not code.names.isdisjoint(names)

    # The name of a keyword argument is among the constants of the code, and not among its names.
    skips_repeats = may_use("broadcast") and (may_use_anything or "distinct" in code.texts)
    assigned = frozenset[str]().union(*(references_of(each).assigned for each in code.codes))
    return Usage(
        compiled=compiled,
        broadcasts=may_use("broadcast"),
        sends=may_use("send"),
        skips_repeats=skips_repeats,
        retires=may_use("retire"),
        sets_alarms=may_use("wake_at"),
        adds_edges=may_use("add_edge"),
        adds_vertices="add_vertex" in code.names,
        mutates=may_use("remove", "add_edge", "add_vertex"),
        draws_random=may_use("random"),
        reads_ids=may_use("id"),
        reads_neighbor_ids=may_use("neighbor"),
        reads_weights=may_use("weight"),
        reads_types=may_use("type"),
        reads_keyed=may_use("get"),
        looks_edges_up=may_use("has_edge"),
        walks_out_edges=may_use("out_edges") or skips_repeats,
        walks_in_edges=may_use("in_edges") or skips_repeats,
        walks_all_edges=may_use("edges") or skips_repeats,
        assigned=assigned if code.is_complete else assigned | {field.name for field in schema.fields},
        code_key=code.key if compiled and not code.borrowed else None,
    )


def users_code(schema: Schema) -> list[object]:
    """Returns the classes and the combining functions from which all of a program's code can be reached."""
    combiners = [schema.combiner, *(aggregate.combiner for aggregate in schema.aggregates)]
    functions = [combiner.function for combiner in combiners if combiner]
    classes = [cls for kind in schema.kinds for cls in classes_of(kind)]
    return [schema.cls, schema.vertex, schema.edge, *functions, *dict.fromkeys(classes)]
