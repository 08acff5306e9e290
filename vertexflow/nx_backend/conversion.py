"""Converts a NetworkX graph to a `Graph` when a call needs it, and a result back to NetworkX's nodes."""

import inspect
import numbers
import operator
import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from vertexflow.errors import InputError
from vertexflow.graph import Graph
from vertexflow.loading import from_edges
from vertexflow.result import Result

T = TypeVar("T")

Node: TypeAlias = Hashable
Weight: TypeAlias = Hashable
"""The name of an edge attribute, or None for no weights. NetworkX also allows a function, which is declined."""

_EXACT_IN_A_FLOAT = 2**53  # A float holds every whole number up to this.


def decline(**refused: object) -> None:
    """Raises `NotImplementedError` if the value of any keyword is true. The keyword's name says what is not supported.

    NetworkX takes this error to mean that another backend, or its own code, should have the call.
    """
    for name, is_refused in refused.items():
        if is_refused:
            raise NotImplementedError(f"vertexflow does not support {name.replace('_', ' ')}")


def seed_from(generator: random.Random | None) -> int:
    """Draws a seed for a run from the generator that NetworkX has made of the caller's `seed`."""
    assert generator is not None  # It makes one even of None, before it calls a backend.
    return int(generator.random() * _EXACT_IN_A_FLOAT)


class Handle:
    """Stands for a graph in NetworkX's cache.

    NetworkX keeps it even when the graph is changed in place or under a view, so `current` looks for changes each time.
    """

    __networkx_backend__ = "vertexflow"

    def __init__(self, original: nx.Graph) -> None:
        self.original = original
        self._converted: Converted | None = None

    def __reduce__(self) -> tuple[type["Handle"], tuple[nx.Graph]]:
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

    nodes: list[Node]
    degrees: list[int]  # by node: how many neighbours it has
    neighbors: list[Node]  # those of each node in turn
    multiplicities: list[int]  # in a multigraph, the number of edges to each of `neighbors`

    @classmethod
    def of(cls, graph: nx.Graph) -> "Structure":
        rows = [row for _, row in graph.adjacency()]
        multiplicities = list(map(len, _values_in(rows))) if graph.is_multigraph() else []
        neighbors = list(chain.from_iterable(rows))
        return cls(nodes=list(graph), degrees=list(map(len, rows)), neighbors=neighbors, multiplicities=multiplicities)

    def is_same_as(self, other: "Structure") -> bool:
        """Tells whether both have the very same nodes, and equal edges, in the same order."""
        return _are_identical(self.nodes, other.nodes) and self[1:] == other[1:]


class Weights(NamedTuple):
    """One attribute of the edges."""

    by_arc: list[object]  # the objects that the graph held, from each end of an undirected edge
    by_edge: NDArray[np.int64 | np.float64]  # in the order of `Converted.ends`


def _values_in(mappings: Iterable[Mapping[Hashable, T]]) -> Iterator[T]:
    return chain.from_iterable(mapping.values() for mapping in mappings)


def _are_identical(first: Sequence[object], second: Sequence[object]) -> bool:
    """Tells whether two lists hold the very same objects.

    Equality would not do: 1 equals 1.0, and a result must come back as the one that went in.
    """
    return len(first) == len(second) and all(map(operator.is_, first, second))


def on_current_graph(function: Callable[..., Any]) -> Callable[..., object]:
    """Makes a function of a `Converted` into one that NetworkX can call with a `Handle`.

    A generator looks at the graph when its first item is asked for, as NetworkX's own do.
    """

    def call(G: Handle, *arguments: object, **keywords: object) -> Any:
        try:
            return function(G.current(), *arguments, **keywords)
        except InputError as error:  # NetworkX may have an answer where the library has none
            raise NotImplementedError(f"vertexflow declines this call: {error}") from error

    def generate(G: Handle, *arguments: object, **keywords: object) -> Iterator[object]:
        yield from call(G, *arguments, **keywords)

    return wraps(function)(generate if inspect.isgeneratorfunction(function) else call)


class Converted:
    """A NetworkX graph with one `Structure`, and the `Graph` that has been loaded from it for each weight.

    A node's id is its position in `nodes`, so any hashable will do as a node.
    """

    def __init__(self, original: nx.Graph, structure: Structure) -> None:
        self.original, self.structure, self.nodes = original, structure, structure.nodes
        self._weights: dict[Weight, Weights] = {}
        self._checked: set[Weight] = set()  # the attributes that have been read during this call
        self._graphs: dict[Weight, Graph] = {}

    def doubt_weights(self) -> None:
        """Notes that the weights may have changed, so that each is compared with the graph's before its next use."""
        self._checked.clear()

    def __len__(self) -> int:
        return len(self.nodes)

    def is_directed(self) -> bool:
        return bool(self.original.is_directed())

    def is_multigraph(self) -> bool:
        return bool(self.original.is_multigraph())

    @cached_property
    def ids(self) -> dict[Node, int]:
        return {node: id for id, node in enumerate(self.nodes)}

    @cached_property
    def ends(self) -> NDArray[np.int64]:
        """Two rows, with the ids of the edges' sources and of their targets."""
        ids = self.ids
        return np.fromiter((ids[end] for edge in self.original.edges() for end in edge), np.int64).reshape(-1, 2).T

    def has_loops(self) -> bool:
        return bool((self.ends[0] == self.ends[1]).any())

    def weights(self, weight: Weight) -> NDArray[np.int64 | np.float64]:
        """Returns an attribute of each edge, or 1 where it has none. A change in it drops the `Graph` that held it."""
        decline(a_function_as_weight=callable(weight))
        if weight not in self._checked:
            attributes = _values_in(row for _, row in self.original.adjacency())
            by_arc = [data.get(weight, 1) for data in (_values_in(attributes) if self.is_multigraph() else attributes)]
            if weight not in self._weights or not _are_identical(by_arc, self._weights[weight].by_arc):
                self._graphs.pop(weight, None)
                self._weights[weight] = Weights(by_arc, self._read_weights(weight))
            self._checked.add(weight)
        return self._weights[weight].by_edge

    def _read_weights(self, weight: Weight) -> NDArray[np.int64 | np.float64]:
        """Reads an attribute into an array, and declines values that the array or the library would change."""
        given = [data.get(weight, 1) for _, _, data in self.original.edges(data=True)]
        kinds = set(map(type, given))
        decline(weights_other_than_ints_and_floats=not all(issubclass(k, numbers.Integral | float) for k in kinds))
        whole = all(issubclass(kind, numbers.Integral) for kind in kinds)
        decline(integer_weights_that_floats_would_round=whole and sum(abs(int(w)) for w in given) > _EXACT_IN_A_FLOAT)
        weights = np.array(given, np.int64) if whole else np.array(given, np.float64)
        decline(infinite_or_nan_weights=not np.isfinite(weights).all())
        return weights

    def graph(self, weight: Weight = None, allow_negative: bool = False) -> Graph:
        """Returns the loaded graph, with that attribute as its `weight` column, and 1 where an edge lacks it."""
        edges = {"source": self.ends[0], "target": self.ends[1]}
        if weight is not None:
            edges["weight"] = self.weights(weight)
            decline(negative_weights=not allow_negative and (edges["weight"] < 0).any())
        if weight not in self._graphs:
            vertices = np.arange(len(self))
            self._graphs[weight] = from_edges(edges, vertices=vertices, directed=self.is_directed(), duplicates="keep")
        return self._graphs[weight]

    def by_node(self, result: Result, column: str | None = None) -> dict[Node, Any]:
        """Returns a column of the result, by default its first, as a dict by node."""
        return dict(zip(self.nodes, result.to_arrow()[column or result.columns[0]].to_pylist(), strict=True))

    def groups(self, result: Result) -> dict[Hashable, list[Node]]:
        """Returns the nodes that have each value of the result's first column, in order of each group's first node."""
        groups: dict[Hashable, list[Node]] = {}
        for node, value in self.by_node(result).items():
            groups.setdefault(value, []).append(node)
        return groups

    def sets(self, result: Result) -> list[set[Node]]:
        """Returns those groups as sets, without their values."""
        return list(map(set, self.groups(result).values()))

    def picked(self, values: dict[Node, T], nodes: object) -> dict[Node, T]:
        """Returns the values of `nodes`, which as NetworkX's `nbunch` is one node, several, or None for all."""
        return {node: values[node] for node in self.original.nbunch_iter(nodes)}


def convert_from_nx(graph: nx.Graph, **attributes_wanted: object) -> Handle:
    """Returns the backend's form of a graph. Nothing is loaded until a function needs it."""
    return Handle(graph)


def convert_to_nx(value: object, name: str | None = None) -> object:
    """Returns the graph that a `Handle` stands for. Every other value is in NetworkX's form already."""
    return value.original if isinstance(value, Handle) else value
