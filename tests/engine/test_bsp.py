import weakref

import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name


class Tally(vf.Vertex):
    inflow: int = 0
    first: vf.Id


@vf.kernel
def add_up(numbers, weights, start, totals):
    for i in range(len(numbers)):
        totals[int(numbers[i]) - start] += weights[i]


class Inflow(vf.BSP[Tally]):
    factor: int = 2
    arcs = vf.Aggregator[int](vf.Sum, persistent=True)

    def superstep(self, peer, messages):
        if peer.superstep == 0:
            peer.send_to_owners(peer.arcs().neighbors, peer.edge_column() * self.factor)
            peer.state["own"] = peer.edge_column(along="all").sum()
            self.arcs.add(len(peer.arcs("in").neighbors))
            peer.fields.first = peer.ids.min()
            return
        for message in messages:
            add_up(*message.arrays, peer.start, peer.fields.inflow)
        self.arcs.add(1000 * int(peer.state["own"]))
        peer.vote_to_halt()


def test_peers_exchange_arrays_and_keep_state(layout):
    twin = messy(name=text_name)
    result = load(twin, **layout).run(Inflow(), compile=True)
    assert column(result) == {vertex: 2 * total for vertex, total in twin.in_degree(weight="weight")}
    assert set(column(result, "first").values()) == {"v0"}
    assert result.aggregates["arcs"] == twin.number_of_edges() + 2000 * twin.size("weight")


class Hoarder(vf.BSP[Tally]):
    def superstep(self, peer, messages):
        peer.state["things"] = np.array([{}, {}])


def test_state_must_be_storable():
    with pytest.raises(vf.ProgramError, match=r"peer.state\['things'\]"):
        vf.from_edges([(1, 2)], workers=0).run(Hoarder())


class Draws(vf.Vertex):
    number: float = 0.0
    arcs: int = 0


@vf.kernel
def rest_of(numbers):
    return numbers[1:]


class Sweeper(vf.BSP[Draws]):
    heard = vf.Aggregator[int](vf.Sum)

    def superstep(self, peer, messages):
        if peer.superstep == 0:
            peer.fields.number = peer.random()[peer.start : peer.stop]
            peer.fields.arcs = np.concatenate(peer.sweep(lambda _, first, stop: peer.out_degrees[first:stop]))
            assert np.array_equal(peer.edge_column(narrow=True), peer.edge_column())
            peer.send_to_others([1])
        self.heard.add(len(messages))
        peer.vote_to_halt()


def test_sweeps_cover_each_vertex_and_draws_ignore_the_layout(here_and_on_actors):
    edges, workers = vf.datasets.rmat_edges(12), here_and_on_actors["workers"]
    result = vf.from_edges(edges, **here_and_on_actors).run(Sweeper(), seed=-3)
    frame = result.to_pandas()
    assert frame.equals(vf.from_edges(edges, workers=0, threads=1).run(Sweeper(), seed=-3).to_pandas())
    assert frame["arcs"][frame["arcs"] > 0].to_dict() == edges["source"].value_counts().to_dict()
    assert frame["number"].is_unique and result.aggregates["heard"] == workers * (workers - 1)


def test_a_view_that_a_kernel_returns_keeps_its_array_alive():
    numbers = np.arange(5)
    alive, rest = weakref.ref(numbers), rest_of(numbers)
    del numbers
    assert alive() is not None and rest.tolist() == [1, 2, 3, 4]
