"""A NetworkX graph on its way in, and results on their way back."""

import numbers
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from vertexflow.graph import Graph
from vertexflow.loading import from_edges
from vertexflow.result import Result


def decline(**refused: Any) -> None:
    """NetworkX takes this error to mean that another backend, or its own code, should have the call."""
    for name, is_refused in refused.items():
        if is_refused:
            raise NotImplementedError(f"vertexflow does not support {name.replace('_', ' ')}")


def seed_from(generator: Any) -> int:
    return int(generator.random() * 2**53)


class Converted:
    """Each node's id is its position, so any hashable will do as a node. Edges are loaded once for each weight."""

    __networkx_backend__ = "vertexflow"

    def __init__(self, original: Any) -> None:
        self.original = original
        self._weights: dict[Any, Any] = {}
        self._graphs: dict[Any, Graph] = {}

    def __reduce__(self) -> Any:
        return Converted, (self.original,)  # NetworkX's cache is copied with its graph, and workers cannot be

    def __len__(self) -> int:
        return len(self.nodes)

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

    @cached_property
    def nodes(self) -> list[Any]:
        return list(self.original)

    @cached_property
    def ids(self) -> dict[Any, int]:
        return {node: id for id, node in enumerate(self.nodes)}

    @cached_property
    def ends(self) -> Any:
        """(tails, heads)"""
        ids = self.ids
        return np.fromiter((ids[end] for edge in self.original.edges() for end in edge), np.int64).reshape(-1, 2).T

    def has_loops(self) -> bool:
        return bool((self.ends[0] == self.ends[1]).any())

    def weights(self, weight: Any) -> Any:
        decline(a_function_as_weight=callable(weight))
        if weight not in self._weights:
            given = [data.get(weight, 1) for _, _, data in self.original.edges(data=True)]
            kinds = set(map(type, given))
            decline(weights_other_than_ints_and_floats=not all(issubclass(k, numbers.Integral | float) for k in kinds))
            whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
            decline(integer_weights_that_floats_would_round=whole and sum(abs(int(w)) for w in given) > 2**53)
            weights = np.array(given, np.int64 if whole else np.float64)
            decline(infinite_or_nan_weights=not np.isfinite(weights).all())
            self._weights[weight] = weights
        return self._weights[weight]

    def graph(self, weight: Any = None, negative: bool = False) -> Graph:
        """With that attribute as its `weight` column, and 1 where an edge lacks it."""
        edges = {"source": self.ends[0], "target": self.ends[1]}
        if weight is not None:
            edges["weight"] = self.weights(weight)
            decline(negative_weights=not negative and (edges["weight"] < 0).any())
        if weight not in self._graphs:
            vertices = np.arange(len(self))
            self._graphs[weight] = from_edges(edges, vertices=vertices, directed=self.is_directed(), duplicates="keep")
        return self._graphs[weight]

    def by_node(self, result: Result, column: str | None = None) -> dict[Any, Any]:
        return dict(zip(self.nodes, result.to_arrow()[column or result.columns[0]].to_pylist(), strict=True))

    def groups(self, result: Result) -> dict[Any, list[Any]]:
        """The nodes with each value, in order of the first of them."""
        groups: dict[Any, list[Any]] = {}
        for node, value in self.by_node(result).items():
            groups.setdefault(value, []).append(node)
        return groups

    def sets(self, result: Result) -> list[set[Any]]:
        return list(map(set, self.groups(result).values()))

    def picked(self, values: dict[Any, Any], nodes: Iterable[Any] | None) -> dict[Any, Any]:
        return {node: values[node] for node in self.original.nbunch_iter(nodes)}


def convert_from_nx(graph: Any, **attributes_wanted: Any) -> Converted:
    return Converted(graph)


def convert_to_nx(value: Any, name: str | None = None) -> Any:
    return value.original if isinstance(value, Converted) else value


def can_run(name: str, arguments: Any, keywords: Any) -> bool:
    """Conversion is lazy, so each function declines for itself at no cost."""
    return True
