import weakref

import networkx as nx
import numpy as np
import psutil
import pytest

import vertexflow as vf
from tests.engine.test_budget import needed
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


class Around(vf.Vertex):
    total: int = 0
    degrees: int = 0
    first: vf.Id
    draw: float = 0.0


def require(condition):
    """Stands in for `assert`, whose rewriting would bring all of pytest into a checkpoint's digest."""
    if not condition:
        raise ValueError("the local view is wrong")


class Neighbourly(vf.BSP[Around]):
    """Keeps arrays by slot and by arc over several supersteps, so that a resumed peer must get its slots back."""

    def superstep(self, peer, messages):
        local, state = peer.local, peer.state
        offsets, neighbors = local.arcs("all")
        slots, rows = np.arange(local.size), np.repeat(np.arange(local.own), np.diff(offsets))
        require(np.array_equal(local.numbers(slots), [*range(peer.start, peer.stop), *local.mirrors]))
        require(np.array_equal(local.mirrors, np.setdiff1d(peer.arcs("all").neighbors, range(peer.start, peer.stop))))
        found = local.slots(np.arange(peer.num_vertices))
        require(np.array_equal(found[local.numbers(slots)], slots) and (found >= 0).sum() == local.size)
        if peer.superstep == 0:
            state["ids"], state["weights"] = local.ids.copy(), peer.zeros(len(neighbors), np.int64)
            state["weights"] += peer.edge_column(along="all")
        elif peer.superstep == 3:
            np.add.at(peer.fields.total, rows, state["ids"][neighbors] * state["weights"])
            np.add.at(peer.fields.degrees, rows, (1000 * local.out_degrees + local.in_degrees)[neighbors])
            require(np.array_equal(state["weights"], peer.edge_column(along="all")))
            peer.fields.first = local.ids_of(local.ranks[: local.own] // 2)
            peer.fields.draw = local.random(local.ranks[: local.own])
            peer.vote_to_halt()


class Drawing(vf.Pregel[Draws, int]):
    def compute(self, vertex, messages):
        vertex.number = vertex.random()
        if self.superstep == 3:
            vertex.vote_to_halt()


def check_neighbourly(result, twin, seed):
    ids, undirected = sorted(twin), nx.MultiGraph()
    undirected.add_nodes_from(twin)
    undirected.add_weighted_edges_from(twin.edges(data="weight"))
    arcs = {v: [(u, w) for _, u, w in undirected.edges(v, data="weight") for _ in range(1 + (u == v))] for v in twin}
    assert column(result, "total") == {v: sum(u * w for u, w in arcs[v]) for v in twin}
    degrees = {v: 1000 * twin.out_degree(v) + twin.in_degree(v) for v in twin}
    assert column(result, "degrees") == {v: sum(degrees[u] for u, _ in arcs[v]) for v in twin}
    assert column(result, "first") == {v: ids[rank // 2] for rank, v in enumerate(ids)}
    assert column(result, "draw") == column(load(twin, workers=0).run(Drawing(), seed=seed, compile=False))


@pytest.mark.parametrize(("workers", "memory"), [(0, None), (3, "49MB"), (16, None)])
def test_the_local_view_has_each_peers_share(simulated, workers, memory):
    twin = messy(vertices=300, edges=400)
    check_neighbourly(load(twin, workers=workers, memory=memory).run(Neighbourly(), seed=-3), twin, seed=-3)


@pytest.mark.parametrize(("before", "after", "memory"), [(5, 0, None), (5, 2, "49MB"), (2, 5, None), (3, 3, "49MB")])
def test_a_resumed_peer_gets_its_slots_back(simulated, tmp_path, before, after, memory):
    twin, options = messy(vertices=300, edges=400), {"checkpoint": tmp_path, "checkpoint_every": 2}

    def interrupt(stats):
        if stats.superstep == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(twin, workers=before, memory=memory).run(Neighbourly(), on_superstep=interrupt, **options)
    result = load(twin, workers=after, memory=memory).run(Neighbourly(), **options)
    assert result.resumed_from == 2
    check_neighbourly(result, twin, seed=0)


class Calls(vf.BSP[Tally]):
    call: str

    def superstep(self, peer, messages):
        eval(self.call, {"peer": peer, "np": np})
        peer.vote_to_halt()


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("peer.local.numbers([2])", "a slot is none of this peer's"),
        ("peer.local.slots([-1])", "a number is no vertex's"),
        ("peer.local.ids_of([2])", "a rank is no vertex's"),
        ("peer.local.random([2])", "a rank is no vertex's"),
        ("peer.local.arcs('up')", "along is"),
        ("peer.local.ranks.fill(0)", "read-only"),
        ("peer.reserve(-1)", "negative"),
        ("peer.zeros(1, object)", "a type of numbers"),
        ("peer.blocks([])", "one more offset"),
    ],
)
def test_a_wrong_call_is_explained(call, complaint):
    with pytest.raises(vf.ProgramError, match=complaint):
        vf.from_edges([(1, 2)], workers=0).run(Calls(call=call))


@pytest.mark.parametrize("call", ["peer.reserve(30_000_000)", "list(peer.blocks(np.array([0, 1, 10**7]), 3))"])
def test_what_a_peer_holds_must_fit_the_budget(call):
    def run(memory):
        return vf.from_edges([(1, 2)], workers=0, memory=memory).run(Calls(call=call))

    assert needed(lambda: run("60MB")) == "79MB"
    assert run("79MB").converged and run(None).converged


class Copier(vf.BSP[Tally]):
    """Writes 40 bytes for each arc, and notes the most that was mapped of them."""

    blocks = vf.Aggregator[int](vf.Sum)
    mapped = vf.Aggregator[int](vf.Max)

    def superstep(self, peer, messages):
        offsets, neighbors = peer.local.arcs()
        copies = peer.zeros(5 * len(neighbors), np.int64).reshape(-1, 5)
        for first, stop in peer.blocks(offsets, arc_bytes=44):
            copies[offsets[first] : offsets[stop]] += 1
            self.blocks.add(1)
        self.mapped.add(sum(region.rss for region in psutil.Process().memory_maps() if "(deleted)" in region.path))
        peer.release()
        peer.fields.inflow = np.diff(np.append(0, copies[:, 4].cumsum())[offsets])
        peer.vote_to_halt()


def test_blocks_cover_each_row_once_and_let_go_of_the_earlier_ones():
    edges = vf.datasets.rmat_edges(15)
    whole, tight = (vf.from_edges(edges, workers=0, memory=memory).run(Copier()) for memory in (None, "54MB"))
    assert {id: count for id, count in column(tight).items() if count} == edges["source"].value_counts().to_dict()
    assert column(whole) == column(tight) and whole.aggregates["blocks"] == 1 < tight.aggregates["blocks"]
    assert tight.aggregates["mapped"] - whole.aggregates["mapped"] < 6e6 < 40 * len(edges) / 2
