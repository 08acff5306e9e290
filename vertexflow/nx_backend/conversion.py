"""A NetworkX graph on its way in, and results on their way back."""

import inspect
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, wraps
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.errors import InputError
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


class Handle:
    """What NetworkX keeps in a graph's cache. It can't tell when the graph is changed in place or under a view."""

    __networkx_backend__ = "vertexflow"

    def __init__(self, original: Any) -> None:
        self.original = original
        self._converted: Converted | None = None

    def __reduce__(self) -> Any:
        return Handle, (self.original,)  # NetworkX's cache is copied with its graph, and workers cannot be

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

    def current(self) -> "Converted":
        """Returns the graph as it is now: the last conversion, if that has the same nodes and edges."""
        structure = Structure.of(self.original)
        if self._converted is None or not structure.is_same_as(self._converted.structure):
            self._converted = Converted(self.original, structure)
        self._converted.doubt_weights()
        return self._converted


class Structure(NamedTuple):
    """A graph's nodes and edges in their order, as lists that are much quicker to make and compare than to load."""

    nodes: list[Any]
    degrees: list[int]
    neighbors: list[Any]
    multiplicities: list[int]  # of a multigraph's neighbours

    @classmethod
    def of(cls, graph: Any) -> "Structure":
        rows = [row for _, row in graph.adjacency()]
        multiplicities = list(map(len, _values_in(rows))) if graph.is_multigraph() else []
        return cls(list(graph), list(map(len, rows)), list(chain.from_iterable(rows)), multiplicities)

    def is_same_as(self, other: "Structure") -> bool:
        return _are_identical(self.nodes, other.nodes) and self[1:] == other[1:]


class Weights(NamedTuple):
    """One attribute of the edges."""

    by_arc: list[Any]  # the objects that the graph held, from each end of an undirected edge
    by_edge: NDArray[Any]


def _values_in(mappings: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(mapping.values() for mapping in mappings)


def _are_identical(first: list[Any], second: list[Any]) -> bool:
    """Equality would not do: 1 equals 1.0, and results come back as the one that went in."""
    return len(first) == len(second) and all(map(operator.is_, first, second))


def on_current_graph(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of a `Converted` into one that NetworkX can call with a `Handle`.

    A generator looks at the graph when its first item is asked for, as NetworkX's own do.
    """

    def call(G: Handle, *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(G.current(), *arguments, **keywords)
        except InputError as error:  # NetworkX may have an answer where the library has none
            raise NotImplementedError(f"vertexflow declines this call: {error}") from error

    def generate(G: Handle, *arguments: Any, **keywords: Any) -> Iterator[Any]:
        yield from call(G, *arguments, **keywords)

    return wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class Converted:
    """Each node's id is its position, so any hashable will do as a node. Edges are loaded once for each weight."""

    def __init__(self, original: Any, structure: Structure) -> None:
        self.original, self.structure, self.nodes = original, structure, structure.nodes
        self._weights: dict[Any, Weights] = {}
        self._checked: set[Any] = set()  # the attributes that have been read during this call
        self._graphs: dict[Any, Graph] = {}

    def doubt_weights(self) -> None:
        """Makes each attribute be compared with the graph's before it is next used."""
        self._checked.clear()

    def __len__(self) -> int:
        return len(self.nodes)

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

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

    def weights(self, weight: Any) -> NDArray[Any]:
        decline(a_function_as_weight=callable(weight))
        if weight not in self._checked:
            attributes = _values_in(row for _, row in self.original.adjacency())
            by_arc = [data.get(weight, 1) for data in (_values_in(attributes) if self.is_multigraph() else attributes)]
            if weight not in self._weights or not _are_identical(by_arc, self._weights[weight].by_arc):
                self._graphs.pop(weight, None)
                self._weights[weight] = Weights(by_arc, self._read_weights(weight))
            self._checked.add(weight)
        return self._weights[weight].by_edge

    def _read_weights(self, weight: Any) -> NDArray[Any]:
        given = [data.get(weight, 1) for _, _, data in self.original.edges(data=True)]
        kinds = set(map(type, given))
        decline(weights_other_than_ints_and_floats=not all(issubclass(k, numbers.Integral | float) for k in kinds))
        whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
        decline(integer_weights_that_floats_would_round=whole and sum(abs(int(w)) for w in given) > 2**53)
        weights = np.array(given, np.int64 if whole else np.float64)
        decline(infinite_or_nan_weights=not np.isfinite(weights).all())
        return weights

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


def convert_from_nx(graph: Any, **attributes_wanted: Any) -> Handle:
    return Handle(graph)


def convert_to_nx(value: Any, name: str | None = None) -> Any:
    return value.original if isinstance(value, Handle) else value


def can_run(name: str, arguments: Any, keywords: Any) -> bool:
    """Conversion is lazy, so each function declines for itself at no cost."""
    return True
