"""A worker is really killed for memory, by the kernel in a control group and by Ray's monitor."""

import os
import signal
import time

import numpy as np
import psutil
import pytest

import vertexflow as vf

pytestmark = pytest.mark.slow

GIGABYTE = 10**9


class Count(vf.Vertex):
    arcs: int = 0


class Hoard(vf.Pregel[Count, int]):
    """Takes so many bytes in superstep 1, slowly enough for Ray's monitor to see, and notes each try in a file."""

    size: int
    log: str

    def compute(self, vertex, messages):
        vertex.arcs += len(messages)
        if self.superstep == 0:
            vertex.broadcast(1)
        elif vertex.id == 0:
            with open(self.log, "a") as log:
                log.write("try\n")
            hoard = []
            while len(hoard) * 50e6 < self.size:
                hoard.append(np.ones(50 * 10**6, np.uint8))
                time.sleep(0.05)
        vertex.vote_to_halt()


@pytest.fixture
def graph_on_new_node(ray_cluster, request):
    """Makes a ring of 3 on a node of its own. It first calls `prepare` with the node's processes."""
    made = []

    def make(prepare=lambda processes: None, workers=1):
        labels = {"zone": request.node.name.replace("_", "-")[-40:].strip("-")}
        node = ray_cluster.add_node(num_cpus=workers, labels=labels, object_store_memory=2**27)
        raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
        made.append((node, raylet))
        prepare([raylet, *raylet.children(recursive=True)])
        return vf.from_edges([(0, 1), (1, 2), (2, 0)], workers=workers, threads=1, labels=labels)

    yield make
    for node, raylet in made:
        processes = raylet.children(recursive=True)
        ray_cluster.remove_node(node, allow_graceful=False)
        psutil.wait_procs(processes, timeout=30)


@pytest.fixture
def limited_graph(nested_groups, graph_on_new_node):
    groups = nested_groups("memory")
    (groups["parent"] / "memory.limit_in_bytes").write_text(str(GIGABYTE))

    def confine(processes):
        for process in processes:
            (groups["own"] / "cgroup.procs").write_text(str(process.pid))

    with graph_on_new_node(confine, workers=2) as graph:
        yield graph


def check_kill(graph, log, message, size=6 * GIGABYTE):
    with pytest.raises(vf.ClusterError, match=f"worker [01] on .* was killed for lack of memory {message}.*memory="):
        graph.run(Hoard(size=size, log=str(log)), compile=False)
    assert log.read_text() == "try\n"
    assert graph.run(Hoard(size=0, log=str(log)), compile=False).to_pandas().arcs.tolist() == [1, 1, 1]


def test_a_kill_by_the_kernel_is_named_and_not_tried_again(limited_graph, tmp_path):
    check_kill(limited_graph, tmp_path / "log", r"\(the system allows 1000MB, for 2 of this graph's workers\)")


def test_a_survivors_later_loss_is_not_taken_for_a_kill_for_memory(limited_graph, tmp_path):
    limited_graph.save(tmp_path / "saved")
    pids = limited_graph.layout["pid"].tolist()
    # A group's limit is the kernel's reason to kill its largest process, which this makes of an idle worker.
    hoard = "import threading; threading.Timer(1, lambda: b'x' * 2 * 10**9).start()"
    limited_graph._handle.cluster.call(0, lambda worker: exec(hoard))
    psutil.wait_procs([psutil.Process(pids[0])], timeout=60)
    with pytest.warns(vf.RecoveryWarning, match="worker 0 on .* was killed for lack of memory"):
        assert limited_graph.layout["pid"][1] == pids[1]
    with pytest.warns(vf.RecoveryWarning, match="a worker was lost"):
        result = limited_graph.run(
            Hoard(size=0, log=str(tmp_path / "log")),
            compile=False,
            on_superstep=lambda stats: stats.superstep == 0 and os.kill(pids[1], signal.SIGKILL),
        )
    assert result.to_pandas().arcs.tolist() == [1, 1, 1]


def test_a_kill_by_rays_monitor_is_named_and_not_tried_again(graph_on_new_node, monkeypatch, tmp_path):
    memory = psutil.virtual_memory()
    if memory.available < 8 * GIGABYTE:
        pytest.skip("needs 8 GB of free memory")
    # Ray counts the whole machine's memory, of which other tests may take or free some meanwhile.
    threshold = memory.total - memory.available + 4 * GIGABYTE
    monkeypatch.setenv("RAY_memory_usage_threshold", str(threshold / memory.total))
    message = r"\(Ray's memory monitor found too little of the node's \d+MB free\)"
    with graph_on_new_node() as graph:
        check_kill(graph, tmp_path / "log", message, size=threshold + GIGABYTE)
