"""Every pair of features gives NetworkX's components, or is refused as docs/programs.md says."""

import itertools
import random

import networkx as nx
import numpy as np
import pytest

import vertexflow as vf
from tests.graphs import column, load, messy, text_name

FEATURES = {
    "model": ("pregel", "gas", "async", "bsp"),
    "partitioner": ("chunk", "fennel", "grid"),
    "memory": (None, "128MB"),
    "checkpoint": (False, True),
    "mutation": (False, True),
    "compile": (True, False),
    "text": (False, True),
}
REFUSED = [
    {"model": "async", "partitioner": "grid"},
    {"memory": "128MB", "partitioner": "grid"},
    {"memory": "128MB", "partitioner": "fennel"},
    {"model": "bsp", "mutation": True},
]
PRUNED = 2  # with mutation, vertices of this out-degree go before any label spreads


class Member(vf.Vertex):
    component: vf.Id
    _changed: bool = False


class Told(vf.Pregel[Member, vf.Id]):
    prunes: bool
    combine = vf.Min

    def compute(self, vertex, messages):
        if self.superstep == 0:
            if self.prunes and vertex.out_degree == PRUNED:
                vertex.remove()
            return
        least = min(messages, default=vertex.component)
        if self.superstep == 1 or least < vertex.component:
            vertex.component = min(least, vertex.component)
            vertex.broadcast(vertex.component, "all")
        vertex.vote_to_halt()


class Gathered(vf.GAS[Member, vf.Id]):
    prunes: bool
    gather_edges = scatter_edges = "all"
    combine = vf.Min

    def gather(self, vertex, edge, neighbor):
        return neighbor.component

    def apply(self, vertex, total):
        if self.superstep == 0:
            if self.prunes and vertex.out_degree == PRUNED:
                vertex.remove()
            vertex.stay_active()
        else:
            vertex._changed = total < vertex.component
            vertex.component = min(vertex.component, total)

    def scatter(self, vertex, edge, neighbor):
        return vertex._changed


class Swept(vf.BSP[Member]):
    prunes: bool

    def superstep(self, peer, messages):
        if self.prunes:
            peer.remove()
        labels, (offsets, neighbors) = peer.fields.component, peer.arcs("all")
        before = labels.copy()
        for numbers, offers in (message.arrays for message in messages):
            np.minimum.at(labels, numbers - peer.start, offers)
        if peer.superstep == 0 or (labels != before).any():
            peer.send_to_owners(neighbors, np.repeat(labels, np.diff(offsets)))
        peer.vote_to_halt()


def covering(cases):
    """Enough of the cases to hold every pair of values that any holds."""

    def pairs(case):
        return set(itertools.combinations(case.items(), 2))

    cases, chosen = random.Random(0).sample(cases, len(cases)), []
    left = set().union(*map(pairs, cases))
    while left:
        chosen.append(max(cases, key=lambda case: len(pairs(case) & left)))
        left -= pairs(chosen[-1])
    return chosen


EVERY = [dict(zip(FEATURES, values, strict=True)) for values in itertools.product(*FEATURES.values())]
ALLOWED = [case for case in EVERY if not any(pair.items() <= case.items() for pair in REFUSED)]
COVERING = covering(ALLOWED)


def named(case):
    return "-".join(name if value is True else value for name, value in case.items() if value)


def components(case, folder):
    twin = messy(vertices=60, edges=70, **({"name": text_name} if case["text"] else {}))
    placing = {"workers": 2, "threads": 1, "labels": {"zone": "a"}}
    graph = load(twin, partitioner=case["partitioner"], memory=case["memory"], **placing)
    program = {"pregel": Told, "bsp": Swept}.get(case["model"], Gathered)(prunes=case["mutation"])
    options = {"compile": case["compile"], "mode": "async" if case["model"] == "async" else "sync"}
    if case["checkpoint"]:
        options |= {"checkpoint": folder, "checkpoint_every": 1}
        with pytest.warns(vf.ConvergenceWarning):
            graph.run(program, max_supersteps=2, **options)
    return twin, graph.run(program, **options)


@pytest.mark.parametrize(
    "case",
    [pytest.param(case, marks=pytest.mark.slow if case in COVERING else pytest.mark.chaos) for case in ALLOWED],
    ids=named,
)
def test_features_work_together(warm, tmp_path, case):
    twin, result = components(case, tmp_path)
    expected = {id: id for id in twin}
    twin.remove_nodes_from([id for id, degree in twin.out_degree if case["mutation"] and degree == PRUNED])
    expected |= {id: min(members) for members in nx.weakly_connected_components(twin) for id in members}
    assert column(result) == expected and len(set(expected.values())) > 3
    assert result.resumed_from == (1 if case["checkpoint"] else None)
    assert result.graph.num_edges == twin.number_of_edges()


@pytest.mark.parametrize("pair", REFUSED, ids=named)
def test_the_other_pairs_are_refused(warm, tmp_path, pair):
    with pytest.raises(vf.Error, match=r"needs an edge cut|cannot be combined|cannot mutate"):
        components(EVERY[0] | pair, tmp_path)
