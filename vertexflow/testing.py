"""Checks that a program gives one answer, however it is run."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pandas as pd

from vertexflow.api.load import WorkerOptions
from vertexflow.api.tracebacks import short_tracebacks
from vertexflow.errors import CompileWarning, ConvergenceWarning, ProgramError
from vertexflow.graph import Graph
from vertexflow.loading import from_edges, from_tables
from vertexflow.model.program import Program
from vertexflow.model.schema import read_schema
from vertexflow.result import Result, result_handle

LAYOUTS: tuple[WorkerOptions, ...] = (
    {"workers": 0, "threads": 2},
    {"workers": 2, "threads": 1, "partitioner": "hash"},
    {"workers": 3, "threads": 1, "partitioner": "chunk"},
)
# The options of the runs that are made in each layout.
_RUN_OPTIONS: tuple[Mapping[str, Any], ...] = ({"compile": False}, {"fold": "push"}, {"fold": "pull"})
_RELATION_COLUMNS = ["source_type", "type", "target_type"]


@short_tracebacks
def check(
    program: Program,
    graph: Graph,
    layouts: Sequence[Mapping[str, Any]] = LAYOUTS,
    tolerance: float = 1e-9,
    **options: Any,
) -> Result:
    """Runs the program on copies of a small graph in each layout, compiled and interpreted, pushed and pulled.

    Raises a `ProgramError` that names the first superstep and vertex where a run differs from the interpreted
    one on a single thread, whose result it otherwise returns. Floats may differ by a relative `tolerance`.
    `options` go to `Graph.run`.
    """
    edges, vertices = graph.edges(), graph.vertices()
    schema = read_schema(program)
    supersteps_may_differ = options.get("mode") == "async" or (schema.is_ordered and schema.order_width is None)
    watch = [] if schema.model == "bsp" or supersteps_may_differ else list(vertices.index)

    def copy(**layout: Unpack[WorkerOptions]) -> Graph:
        if graph.vertex_types:
            return _typed_copy(graph, **layout)
        return from_edges(
            edges,
            vertices=vertices.reset_index(),
            directed=graph.directed,
            bipartite=graph.bipartite,
            duplicates="keep",
            **layout,
        )

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CompileWarning)
        expected = copy(workers=0, threads=1).run(program, compile=False, watch=watch, **options)
        warnings.simplefilter("ignore", ConvergenceWarning)  # the first run has said so
        for layout in layouts:
            with copy(**layout) as twin:
                for run_options in _RUN_OPTIONS:
                    actual = twin.run(program, watch=watch, **run_options, **options)
                    if difference := _first_difference(expected, actual, tolerance):
                        how = ", ".join(f"{name}={value!r}" for name, value in {**layout, **run_options}.items())
                        raise ProgramError(f"{type(program).__name__} gives another answer with {how}: {difference}")
    return expected


def _typed_copy(graph: Graph, **layout: Unpack[WorkerOptions]) -> Graph:
    vertices = {
        name: rows.droplevel(0).reset_index().infer_objects() for name, rows in graph.vertices().groupby("type")
    }
    edges = {
        relation: rows.drop(columns=_RELATION_COLUMNS).infer_objects()
        for relation, rows in graph.edges().groupby(_RELATION_COLUMNS, observed=True)
    }
    return from_tables(vertices, edges, graph.directed, **layout)


def _first_difference(expected: Result, actual: Result, tolerance: float) -> str | None:
    """Describes the first difference: in a superstep, or else in the results or their tables. Returns None if none."""
    if difference := _difference_in_supersteps(expected, actual, tolerance):
        return difference
    wanted = {"the result": expected.to_pandas(), **expected.tables}
    found = {"the result": actual.to_pandas(), **actual.tables}
    for title in wanted:
        if difference := _difference_in_rows(title, wanted[title], found[title], tolerance):
            return difference
    return None


def _difference_in_supersteps(expected: Result, actual: Result, tolerance: float) -> str | None:
    fields = [field.name for field in result_handle(expected).schema.fields]
    wanted, found = expected.watched.to_dict("index"), actual.watched.to_dict("index")
    for key in sorted(wanted.keys() | found.keys()):
        superstep, id = key
        where = f"vertex {id!r} in superstep {superstep}"
        if key not in wanted or key not in found:
            return f"{where} ran in only one of the two runs"
        for name in fields:
            want, got = wanted[key][name], found[key][name]
            if not _is_close(want, got, tolerance):
                return f"{where} has {name} = {got!r}, not {want!r}"
    return None


def _difference_in_rows(title: str, wanted: pd.DataFrame, found: pd.DataFrame, tolerance: float) -> str | None:
    if len(wanted) != len(found):
        return f"{title} has {len(found)} rows, not {len(wanted)}"
    for want, got in zip(wanted.index, found.index, strict=True):
        if want != got:
            return f"{title} has the row {got!r}, not {want!r}"
    for column in wanted:
        for id, want, got in zip(wanted.index, wanted[column], found[column], strict=True):
            if not _is_close(want, got, tolerance):
                return f"row {id!r} of {title} has {column} = {got!r}, not {want!r}"
    return None


def _is_close(a: object, b: object, tolerance: float) -> bool:
    """Tells whether two values are equal, item by item, up to a relative tolerance for floats."""
    if isinstance(a, tuple | list | np.ndarray) and isinstance(b, tuple | list | np.ndarray):
        return len(a) == len(b) and all(_is_close(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, float | np.floating) and isinstance(b, float | np.floating):
        return bool(np.isclose(a, b, rtol=tolerance, atol=0, equal_nan=True))
    if a is b:
        return True
    equal: object = a == b  # which for `pd.NA` or an array is no bool, and has no truth value
    return equal is True or equal is np.True_
