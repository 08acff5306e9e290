"""Both kinds of components on many workers: their answers, supersteps, traffic and memory."""

import functools
import re
import tracemalloc
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import vertexflow as vf
from vertexflow import programs
from vertexflow.engine.run.bsp import BspModel

pytestmark = pytest.mark.usefixtures("simulated")

FUNCTIONS = {"weak": programs.connected_components, "strong": programs.strongly_connected_components}
each_kind = pytest.mark.parametrize("kind", FUNCTIONS)


def both_ways(ends):
    return np.hstack([ends, ends[::-1]])


def path(size, rng):
    return np.array([np.arange(size - 1), np.arange(1, size)])


def ring(size, rng):
    return np.array([np.arange(size), np.arange(1, size + 1) % size])


def two_cycles(size, rng):
    return np.hstack([path(size, rng), path(size, rng)[::-1, ::2]])


def comb(size, rng):
    """Has a path on which each vertex is in a two-cycle with one that lies off it."""
    return np.hstack([2 * path(size // 2, rng), both_ways(path(size, rng)[:, ::2])])


def ladder(size, rng):
    return np.hstack([comb(size, rng), 2 * path(size // 2, rng) + 1])


def band(size, rng):
    sources = np.arange(size).repeat(2)
    return np.array([sources, (sources + rng.integers(1, 40, len(sources))) % size])


def grid(size, rng):
    cells = np.arange(size // 20 * 20).reshape(-1, 20)
    return np.hstack([[cells[:, :-1].ravel(), cells[:, 1:].ravel()], [cells[:-1].ravel(), cells[1:].ravel()]])


def streets(size, rng):
    return both_ways(grid(size, rng))


def scatter(size, rng):
    return np.array([np.arange(size).repeat(4), rng.integers(size, size=4 * size)])


def dust(size, rng):
    """Has a giant component, many small ones, and two hubs."""
    ends = rng.integers(size, size=(2, size + size // 4))
    return np.where(rng.random(ends.shape) < 0.03, rng.integers(2, size=ends.shape), ends)


def cliques(size, rng):
    """Has dense components of 50 vertices, none of which is a giant."""
    sources = np.arange(size // 50 * 50).repeat(12)
    return np.array([sources, sources // 50 * 50 + rng.integers(50, size=len(sources))])


def tangle(size, rng):
    """Has rings and paths of all lengths with some arcs two-way, reversed or repeated, and a few chords and loops."""
    pieces = np.split(np.arange(size), np.unique(rng.integers(1, size, size // 12)))
    ends = np.hstack([np.array([piece, np.roll(piece, -1)])[:, rng.integers(2) :] for piece in pieces])
    draws = rng.random(ends.shape[1])
    turned = np.where(draws < 0.03, ends[::-1], ends)
    return np.hstack([turned, ends[::-1, draws > 0.7], ends[:, draws > 0.95], rng.integers(size, size=(2, size // 15))])


def star(size, rng):
    return both_ways(np.array([np.zeros(size - 1, int), np.arange(1, size)]))


@functools.cache
def edges_of(shape, size, shuffled=False):
    """Returns the edges of a shape, between ids that are not their ranks."""
    rng = np.random.default_rng(size)
    ids = 7 * (rng.permutation(size) if shuffled else np.arange(size)) - 500
    return pd.DataFrame(ids[shape(size, rng)].T, columns=["source", "target"])


def loaded(edges, workers, **options):
    return vf.from_edges(edges, duplicates="keep", workers=workers, **{"threads": 1} | options)


def check(result, edges, kind):
    """Compares a result with SciPy's."""
    ids, ends = np.unique(edges.to_numpy().T, return_inverse=True)
    matrix = sparse.coo_array((np.ones(len(edges)), tuple(ends.reshape(2, -1))), (len(ids), len(ids)))
    _, labels = sparse.csgraph.connected_components(matrix, connection=kind)
    expected = pd.Series(ids, ids).groupby(labels).transform("min")
    assert result.converged and result.to_pandas()["component"].to_dict() == expected.to_dict()


@pytest.mark.parametrize("shape", [ring, band, grid, dust, cliques, tangle, star])
@pytest.mark.parametrize(
    ("workers", "options"),
    [
        (0, {"threads": 2}),
        (1, {"memory": "50MB"}),
        (3, {"partitioner": "chunk", "threads": 3}),
        (8, {"partitioner": "hash"}),
        pytest.param(64, {"partitioner": "hash"}, marks=pytest.mark.slow),
    ],
)
def test_they_agree_with_scipy(shape, workers, options):
    edges = edges_of(shape, 800 if shape in (band, grid) else 3000, shuffled=shape in (dust, cliques, tangle))
    graph = loaded(edges, workers, **options)
    for kind, function in FUNCTIONS.items():
        check(function(graph), edges, kind)


@pytest.mark.parametrize("workers", [2, 5])
def test_tiny_graphs_with_text_ids_leave_workers_empty(workers):
    for size in (2, 3, 4, 5, 7, 16, 25):
        edges = edges_of(tangle if size > 14 else ring, size, shuffled=True).map("v{}".format)
        graph = loaded(edges, workers, partitioner="hash")
        for kind, function in FUNCTIONS.items():
            check(function(graph), edges, kind)


@pytest.mark.parametrize("shape", [dust, cliques])
def test_an_undirected_graph(shape):
    edges = edges_of(shape, 3000, shuffled=True)
    check(programs.connected_components(loaded(edges, 8, directed=False, partitioner="hash")), edges, "weak")


@pytest.mark.parametrize(
    ("kind", "shape"),
    [*(("weak", shape) for shape in (path, band, grid)), *(("strong", s) for s in (path, ring, two_cycles, streets))],
)
def test_supersteps_grow_with_the_logarithm_of_a_long_graph_whose_ids_are_shuffled(kind, shape):
    for size in (2**11, 2**16):
        edges = edges_of(shape, size, shuffled=True)
        result = FUNCTIONS[kind](loaded(edges, 4, partitioner="hash"))
        check(result, edges, kind)
        assert result.supersteps < 6 * np.log2(size)


@pytest.mark.parametrize("shape", [comb, ladder])
def test_tickets_jump_along_a_long_graph_that_is_no_chain(shape):
    supersteps = []
    for size in (2**12, 2**16):
        edges = edges_of(shape, size, shuffled=True)
        result = programs.strongly_connected_components(loaded(edges, 4, partitioner="hash"))
        check(result, edges, "strong")
        supersteps.append(result.supersteps)
    assert supersteps[1] < 4 * supersteps[0] < 2**12  # where a superstep for each crossing would take 16 times as many


@pytest.mark.parametrize("shape", [band, grid])
def test_a_search_crosses_a_whole_chunk_in_one_superstep(shape):
    edges = edges_of(shape, 2**16)
    result = programs.strongly_connected_components(loaded(edges, 4, partitioner="chunk"))
    check(result, edges, "strong")
    assert result.supersteps < 150  # where the diameter is above 1,600


@each_kind
@pytest.mark.filterwarnings("ignore::vertexflow.ConvergenceWarning")
def test_a_checkpoint_of_any_superstep_resumes_on_other_workers(tmp_path, kind):
    edges, function = edges_of(tangle, 200, shuffled=True), FUNCTIONS[kind]
    graph, others = loaded(edges, 3, partitioner="hash"), [loaded(edges, workers) for workers in (0, 2, 4)]
    for stop in range(2, function(graph).supersteps):  # Each run goes on for a superstep from where the last stopped.
        result = function(others[stop % 3] if stop > 2 else graph, max_supersteps=stop, **checkpoints(tmp_path))
        assert result.resumed_from == (stop - 2 or None)
    check(function(others[0], **checkpoints(tmp_path)), edges, kind)


def checkpoints(folder):
    return {"checkpoint": folder, "checkpoint_every": 1}


class Counts(NamedTuple):
    """These are the greatest figures of any peer in a run."""

    state: int  # bytes
    received: int  # bytes in one superstep
    sent: int  # bytes in all
    reserve_used: float  # the share of what it reserved that it held at once


def nbytes(*collections):
    return sum(np.asarray(array).nbytes for arrays in collections for array in arrays)


def counted(monkeypatch, kind, edges, workers, **options):
    """Runs a function, checks its answer, and returns its `Counts`. Allocations are traced only under a budget."""
    run_peer, rows = BspModel._run_peer, []

    def counting(model, peer):
        state, received = nbytes(peer.state.values()), nbytes(*(message.arrays for message in peer.incoming))
        if peer.budget:
            tracemalloc.start()
        run_peer(model, peer)
        _, allocated = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        sent = sum(nbytes(*messages) for index, messages in enumerate(peer.outgoing) if index != peer.index)
        used = (state + received + allocated) / model._memory._reserved[peer.index] if peer.budget else 0
        rows.append((peer.index, state, received, sent, used))
        assert not {"ids", "ranks", "numbers", "out_degrees", "in_degrees"} & set(vars(peer)) and not peer._arcs

    FUNCTIONS[kind](loaded(edges_of(tangle, 200), 2))  # so that nothing is compiled while it is traced
    with monkeypatch.context() as patch:
        patch.setattr(BspModel, "_run_peer", counting)
        check(FUNCTIONS[kind](loaded(edges, workers, **options)), edges, kind)
    table = pd.DataFrame(rows, columns=["peer", *Counts._fields])
    return Counts(*table[list(Counts._fields)].max())._replace(sent=table.groupby("peer")["sent"].sum().max())


def wide_band(size, rng):
    sources = np.arange(size).repeat(2)
    return np.array([sources, (sources + rng.integers(1, 1000, len(sources))) % size])


@each_kind
@pytest.mark.slow
def test_each_workers_state_and_traffic_stay_flat_as_workers_and_a_band_grow_in_step(monkeypatch, kind):
    few, many = (
        counted(monkeypatch, kind, edges_of(wide_band, 5000 * workers), workers, partitioner="chunk")
        for workers in (4, 64)
    )
    assert many.state < 1.2 * few.state and many.received < 1.2 * few.received
    assert many.sent < 1.3 * few.sent  # as the owner of a giant component's leader answers each peer


@each_kind
@pytest.mark.parametrize("shape", [scatter, path])
@pytest.mark.slow
def test_no_worker_holds_or_is_sent_more_than_its_share_of_a_giant_component(monkeypatch, kind, shape):
    few, many = (
        counted(monkeypatch, kind, edges_of(shape, 500 * workers, shuffled=True), workers, partitioner="hash")
        for workers in (16, 64)
    )
    assert many.state < 1.5 * few.state and many.received < 1.5 * few.received  # as more neighbours are mirrors


@each_kind
@pytest.mark.parametrize(
    ("shape", "workers"), [(dust, 1), (two_cycles, 1), (two_cycles, 4), (ladder, 4), (cliques, 4), (star, 4)]
)
def test_a_peer_reserves_all_that_it_holds(monkeypatch, kind, shape, workers):
    edges = edges_of(shape, 10_000, shuffled=True)
    used = counted(monkeypatch, kind, edges, workers, partitioner="hash", memory="64MB").reserve_used
    assert 0 < used <= 1


@each_kind
def test_a_budget_that_is_too_small_says_what_would_do(kind):
    edges = edges_of(dust, 100_000)
    with pytest.raises(vf.InputError, match=r"too small: running (UnionFind|Pivots)") as caught:
        FUNCTIONS[kind](loaded(edges, 0, memory="59MB"))  # which would do for a program without arrays
    needed = re.search(r"at least (\d+MB)", str(caught.value))[1]
    check(FUNCTIONS[kind](loaded(edges, 0, memory=needed)), edges, kind)
