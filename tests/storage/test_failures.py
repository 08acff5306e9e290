"""Real workers are killed, and the answer must be the undisturbed one."""

import os
import random
import signal
import threading
import time

import psutil
import pytest

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.graphs import column
from tests.storage.programs import RUNS, everything, stored_graph
from vertexflow.runtime.ray import ports

MODELS = ["pregel", "gas", "async", "bsp"]
MOMENTS = ["superstep", "checkpoint", "loading"]
WORKERS = range(2, 9)
ROOM_ON_A_NODE = 4
QUICK = (0, 7, 8)


class Fatal(vf.Partitioner):
    """Kills the worker that it runs on, in the middle of a load, the first time only."""

    def __init__(self, marker):
        self.marker = marker

    def place_vertices(self, graph):
        if not self.marker.exists():
            self.marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return graph.degrees % graph.parts


def kill_when(condition, pid):
    def watch():
        deadline = time.monotonic() + 60
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.0002)
        os.kill(pid, signal.SIGKILL)

    thread = threading.Thread(target=watch)
    thread.start()
    return thread


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[] if seed in QUICK else [pytest.mark.chaos]) for seed in range(50)]
)
def test_a_seeded_kill(ray_cluster, tmp_path, monkeypatch, seed):
    rng, moment, (program, options) = random.Random(seed), MOMENTS[seed % 3], RUNS[MODELS[seed % 4]]
    expected = everything(stored_graph(workers=0).run(program, **options))
    folder, superstep, killers = tmp_path / "checkpoints", rng.randrange(4), []
    workers = WORKERS[seed % len(WORKERS)]
    labels = {"zone": "a"} if workers <= ROOM_ON_A_NODE and seed % 5 < 3 else {}
    if seed % 5 == 4:
        monkeypatch.setattr(ports, "way_to_try", lambda nodes: ports.Way.RAY)
    if moment == "checkpoint" or rng.random() < 0.5:
        options = {**options, "checkpoint": folder, "checkpoint_every": 1}

    def strike(stats):
        if stats.superstep == superstep and moment != "loading":
            due = time.monotonic() + rng.random() * 0.004
            begun = (folder / f"superstep-{superstep + 1:09}").exists
            killers.append(kill_when(begun if moment == "checkpoint" else lambda: time.monotonic() > due, victim))

    with pytest.warns(vf.RecoveryWarning) as caught:
        partitioner = Fatal(tmp_path / "once") if moment == "loading" else "hash"
        graph = stored_graph(workers=workers, threads=1, partitioner=partitioner, labels=labels)
        victim = int(graph.layout["pid"][rng.randrange(workers)])
        result = graph.run(program, on_superstep=strike, **options)
        for killer in killers:
            killer.join()
        assert everything(result) == expected
    assert len(caught) == 1


def test_kills_in_superstep_0_and_twice_running(ray_cluster, tmp_path):
    class Assassin(PageRank):
        def compute(self, vertex, messages):
            for victim in range(2):
                if not (tmp_path / str(victim)).exists() and str(vertex.id) == "v3":
                    (tmp_path / str(victim)).touch()
                    os.kill(os.getpid(), signal.SIGKILL)
            super().compute(vertex, messages)

    with pytest.warns(vf.RecoveryWarning) as caught:
        result = stored_graph(workers=2, threads=1).run(Assassin(), compile=False)
    assert len(caught) == 2 and column(result) == pytest.approx(column(stored_graph(workers=0).run(PageRank())))


def test_a_changed_input_is_not_replayed(ray_cluster, tmp_path):
    (tmp_path / "edges.txt").write_text("1 2\n2 3\n")
    with vf.read(tmp_path / "edges.txt", workers=1, threads=1) as graph:
        (tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")
        os.kill(int(graph.layout["pid"][0]), signal.SIGKILL)
        with pytest.warns(vf.RecoveryWarning), pytest.raises(vf.ClusterError, match="has changed"):
            graph.run(PageRank())


@pytest.mark.chaos
def test_a_stopped_worker(ray_cluster, tmp_path):
    graph = stored_graph(workers=2, threads=1)
    pid = int(graph.layout["pid"][1])
    with pytest.warns(vf.RecoveryWarning):
        stop = lambda stats: stats.superstep == 5 and os.kill(pid, signal.SIGSTOP)  # noqa: E731
        result = graph.run(PageRank(), checkpoint=tmp_path, checkpoint_every=2, on_superstep=stop)
    assert result.resumed_from == 4 and column(result) == pytest.approx(column(stored_graph(workers=0).run(PageRank())))


@pytest.mark.chaos
def test_a_node_removed_from_three(ray_cluster, tmp_path):
    node = ray_cluster.add_node(num_cpus=4, object_store_memory=2**28, no_monitor=True)
    graph = stored_graph(workers=3, threads=1)
    assert graph.layout["node"].nunique() == 3
    actors = [psutil.Process(int(pid)) for pid in graph.layout["pid"]]

    def remove(stats):
        if stats.superstep == 5:
            ray_cluster.remove_node(node, allow_graceful=False)
            while all(actor.is_running() and actor.status() != psutil.STATUS_ZOMBIE for actor in actors):
                time.sleep(0.05)  # an actor outlives its node for a moment, and the run would finish in it

    with pytest.warns(vf.RecoveryWarning):
        result = graph.run(PageRank(), checkpoint=tmp_path, checkpoint_every=2, on_superstep=remove)
    assert graph.layout["node"].nunique() == 2
    assert result.resumed_from == 4 and column(result) == pytest.approx(column(stored_graph(workers=0).run(PageRank())))
