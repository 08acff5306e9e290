"""The interpreter's short cuts give what the general code does."""

import pytest

import vertexflow as vf
from tests.graphs import column


class Word(vf.Vertex):
    heard: str = ""


class Whisper(vf.Pregel[Word, str]):
    combine = vf.AnyOne

    def compute(self, vertex, messages):
        for word in messages:
            vertex.heard = word
        if self.superstep == 0:
            vertex.broadcast("x")
        vertex.vote_to_halt()


def test_a_pull_of_any_one_passes_over_a_vertex_without_edges(compile):
    result = vf.from_edges([(0, 1), (1, 2)], workers=0).run(Whisper(), compile=compile, fold="pull")
    assert column(result) == {0: "", 1: "x", 2: "x"}


class Tally(vf.Vertex):
    total: int = 0


class Sink(vf.Pregel[Tally, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total += sum(messages)
        if self.superstep == 0 and vertex.out_degree == 0:
            vertex.broadcast(10, "in")
            vertex.broadcast(1000)
            vertex.broadcast(1000)
            vertex.add_edge(0)
        if self.superstep == 1 and vertex.id == 0:
            vertex.send(1, 1)
        if self.superstep > 1:
            vertex.vote_to_halt()


def test_a_broadcast_along_no_edge_never_arrives(compile):
    assert column(vf.from_edges([(0, 1), (1, 2)], workers=0).run(Sink(), compile=compile)) == {0: 0, 1: 11, 2: 0}


class Least(vf.Vertex):
    least: vf.Id


class Listed(vf.Pregel[Least, vf.Id]):
    combine = vf.Min

    def compute(self, vertex, messages):
        vertex.least = min(messages + [vertex.id])  # noqa: RUF005
        if self.superstep == 0:
            vertex.broadcast(vertex.id)
        vertex.vote_to_halt()


@pytest.mark.parametrize(("a", "b"), [(1, 2), ("a", "b")])
def test_messages_are_a_list_for_any_ids(a, b):
    assert column(vf.from_edges([(a, b)], workers=0).run(Listed(), compile=False)) == {a: a, b: a}


class Huge(vf.Pregel[Tally, int]):
    stores: bool
    combine = vf.Sum

    def compute(self, vertex, messages):
        if self.stores:
            vertex.total = 2**63
        vertex.broadcast(2**63)


@pytest.mark.parametrize("stores", [True, False])
def test_a_number_that_is_too_large_is_an_overflow(stores):
    with pytest.raises(
        vf.ProgramError, match="OverflowError: too large for " + ("the field" if stores else "a message")
    ):
        vf.from_edges([(0, 1)], workers=0).run(Huge(stores=stores), compile=False)
