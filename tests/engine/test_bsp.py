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
