"""The interpreter's short cuts give what the general code does."""

import gc
import operator
from dataclasses import dataclass
from decimal import Decimal

import networkx as nx
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow.engine.messages import python_folds
from vertexflow.engine.run.interpreted import passes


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


@dataclass(frozen=True)
class Offer:
    by: vf.Id
    price: Decimal

    def __reduce__(self):
        raise AssertionError("an offer was pickled")


class Buyer(vf.Vertex):
    best: Decimal | None = None


class Market(vf.Pregel[Buyer, Offer]):
    def compute(self, vertex, messages):
        vertex.best = min((offer.price for offer in messages), default=None)
        if self.superstep == 0:
            vertex.broadcast(Offer(vertex.id, Decimal(2)))
            vertex.send(vertex.id, Offer(vertex.id, Decimal(3)))
        vertex.vote_to_halt()


def test_a_message_that_cannot_change_is_not_pickled():
    assert column(vf.from_edges([(1, 2)], workers=0).run(Market(), compile=False)) == {1: 3, 2: 2}


class Known(vf.Vertex):
    known: set[vf.Id]


class Gossip(vf.Pregel[Known, set[vf.Id]]):
    by_edge: bool
    combine = vf.Combiner(operator.ior, set())  # which changes its first argument

    def compute(self, vertex, messages):
        news = (messages[0] if messages else {vertex.id}) - vertex.known
        vertex.known |= news
        if news and self.by_edge:
            for edge in vertex.out_edges:
                edge.send(news)
        elif news:
            vertex.broadcast(news)
        news.clear()
        vertex.vote_to_halt()


@pytest.mark.parametrize(("by_edge", "fold"), [(True, None), (False, "push"), (False, "pull")])
def test_a_combiner_in_python_gets_its_own_copies(by_edge, fold, here_and_on_actors, monkeypatch):
    monkeypatch.setattr(passes, "_MOST_WAITING_SENDS", 50)
    monkeypatch.setattr(python_folds, "_ARCS_AT_ONCE", 64)
    twin = nx.gnm_random_graph(300, 400, seed=1, directed=True)
    with vf.from_networkx(twin, **here_and_on_actors) as graph:
        result = graph.run(Gossip(by_edge=by_edge), compile=False, fold=fold)
        assert column(result) == {vertex: nx.ancestors(twin, vertex) | {vertex} for vertex in twin}


def test_the_collector_is_left_as_it_was():
    before = gc.get_threshold()
    with pytest.raises(vf.ProgramError):
        vf.from_edges([(0, 1)], workers=0).run(Huge(stores=True), compile=False)
    assert gc.get_threshold() == before


class Count(vf.Pregel[Tally, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.total = sum(messages) + 1000 * vertex.has_edge(0)
        if self.superstep == 0:
            vertex.broadcast(1)
        else:
            vertex.vote_to_halt()


def test_an_interpreted_run_folds_numbers_on_all_threads():
    twin = nx.gnp_random_graph(400, 0.5, seed=1, directed=True)
    result = vf.from_networkx(twin, workers=0, threads=2).run(Count(), compile=False)
    assert column(result) == {vertex: degree + 1000 * twin.has_edge(vertex, 0) for vertex, degree in twin.in_degree}
