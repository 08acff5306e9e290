"""A graph or a result, once returned, never changes: not in a resize, and not after a lost worker."""

import gc
import os
import random
import signal
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import psutil
import pytest
from pandas.testing import assert_frame_equal

import vertexflow as vf
from vertexflow import programs
from vertexflow.engine.tables import derive
from vertexflow.runtime import resident

pytestmark = [
    pytest.mark.filterwarnings("ignore::vertexflow.errors.CompileWarning"),
    pytest.mark.usefixtures("ray_cluster"),
]

NETWORK = nx.gnm_random_graph(200, 700, seed=3)
LEVEL = 0
LOCK = threading.Lock()
VISITS = []


class Number(vf.Vertex):
    x: float = 0.0


class Level(vf.Pregel[Number, float]):
    offsets: vf.Array[float]
    bonus: float = 0.0

    def compute(self, vertex, messages):
        vertex.x = LEVEL + self.offsets[0] + self.bonus
        vertex.vote_to_halt()

    def master(self):
        if self.superstep == 0:
            self.bonus = 100.0 * LEVEL
            self.wake_all()


class Unsendable(vf.Pregel[Number, float]):
    def compute(self, vertex, messages):
        with LOCK:
            VISITS.append(vertex.id)
        vertex.x = random.random()
        vertex.vote_to_halt()


class Chance(vf.Pregel[Number, float]):
    clock: bool = False

    def compute(self, vertex, messages):
        vertex.x = time.time() if self.clock else random.random()
        vertex.vote_to_halt()


class Carried(vf.Vertex):
    x: float = vf.column()


class Increment(vf.Pregel[Carried, float]):
    def compute(self, vertex, messages):
        vertex.x += 1
        vertex.vote_to_halt()


class Peers(vf.BSP[Number]):
    def superstep(self, peer, messages):
        peer.fields.x = np.full(peer.stop - peer.start, peer.index + 10.0 * peer.count)
        peer.vote_to_halt()


class Seen(NamedTuple):
    id: vf.Id
    draw: float


class Road(vf.Edge):
    toll: float = 0.0


class Town(vf.Vertex[Road]):
    friend: vf.Id | None = None
    draws: vf.Array[float]
    names: set[str]


class Rebuild(vf.Pregel[Town, float]):
    """Leaves all that a result can hold."""

    seen = vf.Table(Seen)

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.draws, vertex.names = np.array([vertex.random()] * vertex.degree), {"a", "b", str(vertex.id)}
            self.seen.add(Seen(vertex.id, vertex.random()))
            for edge in vertex.out_edges:
                edge.toll, vertex.friend = vertex.random(), edge.neighbor
        else:
            if vertex.random() < 0.2:
                vertex.remove()
            vertex.vote_to_halt()


class Bag(vf.Vertex):
    items: list[int]


class Keep(vf.Pregel[Bag, float]):
    def compute(self, vertex, messages):
        vertex.items = VISITS
        vertex.vote_to_halt()


@pytest.fixture
def too_large_to_copy(monkeypatch):
    monkeypatch.setattr(resident, "COPIED_BYTES", 1)


@pytest.fixture(params=["copied", "replayed"])
def either_way(request):
    if request.param == "replayed":
        request.getfixturevalue("too_large_to_copy")


@contextmanager
def after_a_kill(graph):
    os.kill(graph.layout.pid.iloc[-1], signal.SIGKILL)
    with pytest.warns(vf.RecoveryWarning):
        yield


def held_count(graph):
    gc.collect()
    return graph._handle.cluster.run(lambda worker: len(worker.held))[0]


SCRIPT = """
class Halts(vf.Pregel[Number, float]):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()

result = graph.run(Halts(), compile=False)
"""


def test_a_result_that_its_own_program_leads_to_is_collected(either_way):
    """The program's globals have the result, as in a script that is run again and again in one process."""
    graph = vf.from_networkx(NETWORK, workers=1)
    before, process = held_count(graph), psutil.Process(int(graph.layout.pid.iloc[0]))
    exec(SCRIPT, {"__name__": "script", "vf": vf, "Number": Number, "graph": graph})
    assert held_count(graph) == before
    del graph
    gc.collect()
    assert psutil.wait_procs([process], timeout=60)[1] == []


def runs_and_subgraphs_in_a_loop(graph, monkeypatch):
    offsets, results, parts = np.zeros(1), [], []
    for level in (10, 20, 30):
        monkeypatch.setitem(globals(), "LEVEL", level)
        offsets[0] = level / 10
        results.append(graph.run(Level(offsets=offsets)))
        parts.append(graph.subgraph(lambda rows: rows.index < level))  # noqa: B023 (the late binding is the point)
    offsets[0] = -1

    def check():
        assert [set(result.to_pandas().x) for result in results] == [{1011}, {2022}, {3033}]
        assert [len(part.vertices()) for part in parts] == [10, 20, 30]

    return check


def test_globals_parameters_and_closures_of_this_process_are_those_of_the_call(monkeypatch):
    with vf.from_networkx(NETWORK, workers=0) as graph:
        check = runs_and_subgraphs_in_a_loop(graph, monkeypatch)
        graph.resize(2)
        check()
        with after_a_kill(graph):
            check()
        graph.resize(0)
        check()


@pytest.mark.slow
def test_a_replay_on_actors_has_the_globals_parameters_and_closures_of_the_call(monkeypatch, too_large_to_copy):
    with vf.from_networkx(NETWORK, workers=2) as graph:
        check = runs_and_subgraphs_in_a_loop(graph, monkeypatch)
        with after_a_kill(graph):
            check()
        graph.resize(1)
        check()
        os.kill(graph.layout.pid[0], signal.SIGKILL)
        with pytest.warns(vf.RecoveryWarning):
            graph.resize(0)
        check()


@pytest.mark.slow
def test_results_that_no_replay_would_give_again_move_and_recover():
    VISITS.clear()
    with vf.from_networkx(NETWORK, workers=0) as graph:
        results = [graph.run(Unsendable())]
        frames = [results[0].to_pandas()]
        graph.resize(2)
        results += [graph.run(Chance()), graph.run(Peers()), programs.louvain(graph), programs.pagerank(graph)]
        frames += [result.to_pandas() for result in results[1:]]
        graph.resize(3)
        with after_a_kill(graph):
            for result, frame in zip(results, frames, strict=True):
                assert_frame_equal(result.to_pandas(), frame, check_exact=True)
    assert sorted(VISITS) == sorted(NETWORK)


def test_a_result_does_not_follow_an_object_that_its_field_referred_to():
    VISITS[:] = [1]
    result = vf.from_edges([(1, 2)], workers=0).run(Keep())
    VISITS.append(2)
    assert result.to_pandas()["items"].tolist() == [[1], [1]]


@pytest.mark.slow
def test_a_replay_that_differs_is_an_error_and_rounding_is_no_difference(too_large_to_copy):
    with vf.from_networkx(NETWORK, workers=2) as graph:
        ranks, peers = programs.pagerank(graph), graph.run(Peers())
        before = peers.to_pandas()
        graph.resize(3)
        assert_frame_equal(peers.to_pandas(), before)

        results = [graph.run(Chance()), graph.run(Chance(clock=True))]
        pids = graph.layout.pid.tolist()
        results.append(graph.subgraph(edges=lambda rows: np.full(len(rows), os.getpid() in pids)).edge_rows)
        with after_a_kill(graph):
            assert len(graph.edges()) == 700
        assert ranks.to_pandas().score.to_dict() == pytest.approx(nx.pagerank(NETWORK, tol=1e-12), rel=1e-3)
        for result in [peers, *results]:
            with pytest.raises(vf.ClusterError, match="did not give the same"):
                result.to_pandas()


@pytest.mark.slow
def test_all_that_a_result_holds_survives(either_way):
    network = nx.MultiDiGraph((f"v{a}", f"v{b}", {"weight": a + 0.5}) for a, b in [*NETWORK.edges, (1, 1), (1, 1)])

    def contents():
        changed = vf.Graph(result._handle.graph.derive(derive.result_graph, parent=result._handle.resident))
        frames = [result.to_pandas(), result.table("seen").to_pandas(), result.top(5, by="friend")]
        return [*frames, changed.edges(), changed.vertices(), earlier.edges(), earlier.vertices()]

    with vf.from_networkx(network, workers=2) as graph:
        result = graph.reverse().run(Rebuild())
        earlier = result.graph.with_vertices({"id": ["v3"], "note": ["x"]}, unknown="ignore")
        before = contents()
        assert 0 < len(before[4]) < len(network)
        for workers in (3, 0, 1):
            graph.resize(workers)
            for now, then in zip(contents(), before, strict=True):
                assert_frame_equal(now, then, check_exact=True)


def test_a_graph_whose_input_is_gone_moves_with_its_results(tmp_path):
    (tmp_path / "edges.csv").write_text("1,2\n2,3\n4,5\n")
    vf.read(tmp_path / "edges.csv", workers=0).save(tmp_path / "saved")
    read, loaded = vf.read(tmp_path / "edges.csv", workers=0), vf.load(tmp_path / "saved", workers=0)
    (tmp_path / "edges.csv").unlink()
    loaded.save(tmp_path / "saved")
    for graph in read, loaded:
        with graph:
            result = programs.connected_components(graph)
            assert len(graph.resize(2).layout) == 2
            with after_a_kill(graph):
                assert graph.edges().values.tolist() == [[1, 2], [2, 3], [4, 5]]
            assert result.to_pandas().component.tolist() == [1, 1, 1, 4, 4]


@pytest.mark.slow
def test_a_file_written_over_with_the_same_size_and_time_is_noticed(tmp_path, too_large_to_copy):
    (path := tmp_path / "edges.csv").write_text("1,2\n2,3\n")
    with vf.read(path, workers=1) as graph:
        status = path.stat()
        path.write_text("1,3\n2,3\n")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert graph.resize(2).edges().values.tolist() == [[1, 2], [2, 3]]
        with after_a_kill(graph), pytest.raises(vf.ClusterError, match="changed"):
            graph.edges()


@pytest.mark.slow
def test_actors_that_must_end_before_the_new_ones_start_lose_nothing(tmp_path, too_large_to_copy):
    (path := tmp_path / "edges.csv").write_text("1,2\n2,3\n")
    with vf.read(path, workers=1, resources={"CPU": 4}) as graph:
        result = graph.run(Chance())
        before = result.to_pandas()
        path.unlink()
        with pytest.raises(vf.ClusterError, match="room"):
            graph.resize(3)
        assert_frame_equal(result.to_pandas(), before)
        assert len(graph.resize(2).layout) == 2
        assert_frame_equal(result.to_pandas(), before)


class Fatal(vf.Partitioner):
    """Kills the process that a file names, or with 0 its own, and deletes that file."""

    def __init__(self, orders):
        self.orders = orders

    def place_vertices(self, graph):
        if self.orders.exists():
            pid = int(self.orders.read_text())
            self.orders.unlink()
            os.kill(pid or os.getpid(), signal.SIGKILL)
        return graph.degrees % graph.parts


@pytest.mark.slow
def test_a_worker_of_either_crew_may_be_lost_during_a_resize(tmp_path, too_large_to_copy):
    with vf.from_networkx(NETWORK, workers=1, partitioner=Fatal(tmp_path / "victim")) as graph:
        result = graph.run(Level(offsets=np.ones(1)))
        before, pid = result.to_pandas(), graph.layout.pid.item()
        (tmp_path / "victim").write_text("0")
        with pytest.raises(vf.ClusterError, match="stays where it is"):
            graph.resize(2)
        assert graph.layout.pid.item() == pid and held_count(graph) == 2
        (tmp_path / "victim").write_text(str(pid))
        with pytest.warns(vf.RecoveryWarning):
            assert len(graph.resize(2).layout) == 2
        assert_frame_equal(result.to_pandas(), before)


def looped(first, times):
    graph = first.with_vertices(pd.DataFrame({"id": list(NETWORK), "x": 0.0}))
    for _ in range(times):
        graph = graph.run(Increment()).graph
    return graph


def test_a_loop_in_this_process_keeps_one_generation():
    with vf.from_networkx(NETWORK, workers=0) as first:
        graph = looped(first, 200)
        assert held_count(graph) == 2
        assert set(graph.resize(1).vertices().x) == {200}


@pytest.mark.slow
def test_a_loop_on_actors_keeps_one_generation_and_recovers(either_way):
    with vf.from_networkx(NETWORK, workers=1) as first:
        graph = looped(first, 200)
        assert held_count(graph) == 2
        with after_a_kill(graph):
            assert set(graph.vertices().x) == {200}
        assert held_count(graph) == 2
