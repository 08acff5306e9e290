"""Greedy colouring: no edge joins two vertices of one `color`.

Jones and Plassmann, "A Parallel Graph Coloring Heuristic" (1993), with the largest degree first. A vertex waits for
its neighbours that go before it, and then takes the smallest colour that none of them has.
"""

from typing import NamedTuple, Unpack

import numpy as np

import vertexflow as vf

from .run_options import RunOptions


class Region(vf.Vertex):
    color: int | None = None
    _turn: int = 0  # Lower turns go first.
    _waiting: int = 0  # the neighbours that go before this vertex and have no colour yet
    _taken: vf.Array[bool]  # by colour, with one more than there are neighbours to wait for


class Note(NamedTuple):
    value: int  # first a turn, and later a colour
    sender: vf.Id


class JonesPlassmann(vf.Pregel[Region, Note]):
    """Sends the turns in superstep 0. From then on each vertex sends its colour, as soon as it can choose one."""

    shuffle: bool

    def compute(self, vertex: Region, messages: vf.Messages[Note]) -> None:
        if self.superstep == 0:
            # The degree decides, and the 30 bits below it break ties.
            vertex._turn = -(vertex.degree << 30) + (int(vertex.random() * 2**30) if self.shuffle else 0)
            vertex.broadcast(Note(vertex._turn, vertex.id), along="all")
            return
        if self.superstep == 1:
            vertex._waiting = sum(note < Note(vertex._turn, vertex.id) for note in messages)
            vertex._taken = np.zeros(vertex._waiting + 1, np.bool_)
        else:
            vertex._waiting -= len(messages)
            for note in messages:
                if note.value < len(vertex._taken):
                    vertex._taken[note.value] = True
        if vertex._waiting == 0:
            color = 0
            while vertex._taken[color]:
                color += 1
            vertex.color = color
            vertex.broadcast(Note(color, vertex.id), along="all")
            vertex.retire()
        else:
            vertex.vote_to_halt()


def greedy_color(graph: vf.Graph, shuffle: bool = True, **options: Unpack[RunOptions]) -> vf.Result:
    """Returns a `color` for each vertex, from 0, that none of its neighbours has.

    Higher degrees choose first. Equal ones go in an order that `seed` picks, or without `shuffle` by id, which can
    take a superstep for each vertex. Direction and weights play no part; loops and repeats only add to the degree.

    >>> greedy_color(vf.from_edges([(1, 2), (2, 3)], workers=0)).to_pandas()["color"].tolist()
    [1, 0, 1]
    """
    return graph.run(JonesPlassmann(shuffle=shuffle), **options)
