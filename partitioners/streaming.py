"""The base class of the vertex cuts that take one edge at a time."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .arrays import Floats, Integers, Parts
from .chunk import Chunk


class Stream(NamedTuple):
    """The edges in the order in which they are placed, and the counts that a partitioner updates as it goes."""

    sources: Integers
    targets: Integers
    has_copy: NDArray[np.uint8]  # by vertex and part: 1 if the vertex has a copy there
    fullness: Floats  # by part: its edges so far, over its fair number
    steps: Floats  # by part: what one edge adds to its fullness
    parts: Parts  # by edge: the answer


class Streaming(Chunk):
    """Gives vertices their homes as `Chunk` does, and leaves it to `choose` to place the edges one at a time.

    Each vertex starts with a copy at its home. The edges come shuffled, as sorted ones would fill the parts in turn.
    """

    needs_edges = True

    def place_edges(self, graph: vf.Outline, homes: Integers, sources: Integers, targets: Integers) -> Parts:
        order = np.random.default_rng(0).permutation(len(sources))
        has_copy = np.zeros((graph.num_vertices, graph.parts), np.uint8)
        has_copy[np.arange(graph.num_vertices), homes] = 1
        stream = Stream(
            sources=sources[order],
            targets=targets[order],
            has_copy=has_copy,
            fullness=np.zeros(graph.parts),
            steps=1 / (graph.shares * max(1, len(order))),
            parts=np.empty(len(order), np.int32),
        )
        self.choose(graph, stream)
        parts = np.empty(len(order), np.int32)
        parts[order] = stream.parts
        return parts

    @abstractmethod
    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        """Fills in `stream.parts`."""
