"""What the centralities that iterate to a fixed point share."""

import math
from typing import Any

import vertexflow as vf


def check_weights(vertex: vf.Vertex) -> None:
    for edge in vertex.out_edges:
        if not 0 <= edge.weight < math.inf:
            raise ValueError("this centrality needs weights that are finite and not negative")


def spread(vertex: vf.Vertex, value: float, weighted: bool) -> None:
    if weighted:
        for edge in vertex.out_edges:
            edge.send(value * edge.weight)
    else:
        vertex.broadcast(value)


def iterate(graph: vf.Graph, kind: Any, weight: str | None, tolerance: float, options: Any, **more: Any) -> vf.Result:
    """Runs a program that has the parameters `weighted` and `tolerance`."""
    if not tolerance > 0:
        raise vf.InputError(f"tolerance must be above 0, not {tolerance}")
    program = kind(weighted=weight is not None, tolerance=tolerance, **more)
    return graph.with_weight(weight or "weight").run(program, **{"max_supersteps": 10_000, **options})
