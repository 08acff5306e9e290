"""Checks that a program gives one answer, however it is run."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vertexflow.errors import CompileWarning, ConvergenceWarning, ProgramError
from vertexflow.graph import Graph
from vertexflow.loading import from_edges
from vertexflow.model.program import BSP, Program
from vertexflow.result import Result

LAYOUTS: tuple[Mapping[str, Any], ...] = (
    {"workers": 0, "threads": 2},
    {"workers": 2, "threads": 1, "partitioner": "hash"},
    {"workers": 3, "threads": 1, "partitioner": "chunk"},
)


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
    watch = [] if isinstance(program, BSP) or options.get("mode") == "async" else list(vertices.index)

    def copy(layout: Mapping[str, Any]) -> Graph:
        meaning: Any = {"directed": graph.directed, "bipartite": graph.bipartite, "duplicates": "keep"}
        return from_edges(edges, vertices=vertices.reset_index(), **meaning, **layout)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CompileWarning)
        expected = copy({"workers": 0, "threads": 1}).run(program, compile=False, watch=watch, **options)
        warnings.simplefilter("ignore", ConvergenceWarning)
        for layout in layouts:
            with copy(layout) as twin:
                ways: list[Any] = [{"compile": False}, {"fold": "push"}, {"fold": "pull"}]
                for way in ways:
                    difference = _first_difference(
                        expected, twin.run(program, watch=watch, **way, **options), tolerance
                    )
                    if difference:
                        how = ", ".join(f"{name}={value!r}" for name, value in {**layout, **way}.items())
                        raise ProgramError(f"{type(program).__name__} gives another answer with {how}: {difference}")
    return expected


def _first_difference(expected: Result, actual: Result, tolerance: float) -> str | None:
    steps = [result.watched.to_dict("index") for result in (expected, actual)]
    for key in sorted(steps[0].keys() | steps[1].keys()):
        where = f"vertex {key[1]!r} in superstep {key[0]}"
        if key not in steps[0] or key not in steps[1]:
            return f"{where} ran in only one of the two runs"
        for name in expected._schema.fields:
            if not _close(want := steps[0][key][name.name], got := steps[1][key][name.name], tolerance):
                return f"{where} has {name.name} = {got!r}, not {want!r}"
    ends = [{"the result": result.to_pandas(), **result.tables} for result in (expected, actual)]
    for title, frame in ends[0].items():
        if len(frame) != len(ends[1][title]):
            return f"{title} has {len(ends[1][title])} rows, not {len(frame)}"
        for column in frame:
            for id, want, got in zip(frame.index, frame[column], ends[1][title][column], strict=True):
                if not _close(want, got, tolerance):
                    return f"row {id!r} of {title} has {column} = {got!r}, not {want!r}"
    return None


def _close(a: Any, b: Any, tolerance: float) -> bool:
    if isinstance(a, tuple | list | np.ndarray) and isinstance(b, tuple | list | np.ndarray):
        return len(a) == len(b) and all(_close(x, y, tolerance) for x, y in zip(a, b, strict=True))
    if isinstance(a, float | np.floating) and isinstance(b, float | np.floating):
        return bool(np.isclose(a, b, rtol=tolerance, atol=0, equal_nan=True))
    return a is b or (a == b) is True or (a == b) is np.True_
