"""What the vertex cuts that take one edge at a time share."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import vertexflow as vf

from .chunk import Chunk


class Stream(NamedTuple):
    sources: NDArray[Any]
    targets: NDArray[Any]
    present: NDArray[Any]  # by vertex and part: whether it has a copy there
    fullness: NDArray[Any]  # by part: its edges so far, over its fair number
    steps: NDArray[Any]  # by part: what an edge adds to that
    parts: NDArray[Any]  # the answer, by edge


class Streaming(Chunk):
    """Each vertex starts with a copy at its home. The edges come shuffled, as sorted ones would fill parts in turn."""

    needs_edges = True

    def place_edges(
        self, graph: vf.Outline, homes: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any]
    ) -> NDArray[Any]:
        order = np.random.default_rng(0).permutation(len(sources))
        present = np.zeros((graph.num_vertices, graph.parts), np.uint8)
        present[np.arange(graph.num_vertices), homes] = 1
        steps = 1 / (graph.shares * max(1, len(order)))
        parts, chosen = np.empty(len(order), np.int32), np.empty(len(order), np.int32)
        self.choose(graph, Stream(sources[order], targets[order], present, np.zeros(graph.parts), steps, chosen))
        parts[order] = chosen
        return parts

    @abstractmethod
    def choose(self, graph: vf.Outline, stream: Stream) -> None:
        """Fills in `stream.parts`."""
