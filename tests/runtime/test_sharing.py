"""Published graphs, between real processes on one Ray cluster."""

import gc
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import pytest

import vertexflow as vf
from vertexflow import cli, programs
from vertexflow.api import share
from vertexflow.graph import graph_handle

pytestmark = pytest.mark.slow

# Version n is a path of 50 + n edges, so each answer tells whether it is of one whole version.
PUBLISHER = """
import sys, vertexflow as vf
graph = vf.from_edges([(i, i + 1) for i in range(50)], workers=2, threads=1)
for line in sys.stdin:
    graph.publish("path", storage=sys.argv[1])
    print(graph.num_edges, flush=True)
    graph = graph.with_edges([(graph.num_edges, graph.num_edges + 1)])
"""
CLIENT = """
import select, sys, vertexflow as vf
from vertexflow import programs

def check(graph):
    assert programs.bfs(graph, 0).to_pandas()["depth"].tolist() == list(range(graph.num_edges + 1))
    assert len(graph.path(0, graph.num_edges)) == graph.num_edges + 1

first = vf.attach("path")
while True:
    is_asked = select.select([sys.stdin], [], [], 0.2)[0]
    with vf.attach("path") as latest:
        check(first), check(latest)
        if is_asked:
            if not sys.stdin.readline():
                break
            print(first.num_edges, latest.num_edges, *latest.layout["pid"], flush=True)
"""
RUNNER = """
import sys, time, vertexflow as vf

class Forever(vf.Pregel[vf.Vertex, int]):
    def compute(self, vertex, messages):
        vertex.broadcast(1)

graph = vf.attach("file")
kept = graph.reverse()
try:
    graph.run(Forever(), compile=False, on_superstep=lambda stats: stats.superstep == 3 and print(0, flush=True))
except KeyboardInterrupt:
    print(kept.num_edges, flush=True)
    time.sleep(100)
"""


@contextmanager
def process(cluster, code, *arguments):
    environment = os.environ | {"RAY_ADDRESS": cluster.address}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, *map(str, arguments)], env=environment, **pipes) as child:
        try:
            yield child
        finally:
            child.kill()


def answer(child):
    """Ray prints its own notices among a process's lines."""
    return next(list(map(int, line.split())) for line in child.stdout if re.fullmatch(r"[\d ]+\n", line))


def ask(child):
    print(file=child.stdin, flush=True)
    return answer(child)


@pytest.fixture(autouse=True)
def nothing_stays_published(ray_cluster):
    yield
    for publication in share.publications():
        vf.unpublish(publication.name)


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_clients_get_right_answers_through_new_versions_and_kills(ray_cluster, tmp_path):
    with ExitStack() as stack:
        publisher = stack.enter_context(process(ray_cluster, PUBLISHER, tmp_path))
        assert ask(publisher) == [50]
        clients = [stack.enter_context(process(ray_cluster, CLIENT)) for _ in range(2)]
        [_, _, *pids], other = map(ask, clients)
        assert other == [50, 50, *pids]
        assert [ask(publisher) for _ in range(3)] == [[51], [52], [53]]
        publisher.kill()
        assert [ask(client) for client in clients] == [[50, 53, *pids]] * 2
        os.kill(pids[1], signal.SIGKILL)
        one, other = map(ask, clients)
        assert one == other and one[:2] == [50, 53] and pids[1] not in one[2:]  # so it was recovered once
        eventually(lambda: len(list(tmp_path.iterdir())) == 2)
        for client in clients:
            client.stdin.close()
            assert client.wait() == 0
    vf.unpublish("path")
    eventually(lambda: not any(map(psutil.pid_exists, one[2:])))
    [saved] = tmp_path.iterdir()
    assert vf.load(saved, workers=0).num_edges == 53


def test_a_client_that_is_interrupted_or_dies_leaves_nothing(ray_cluster, tmp_path, capsys):
    (path := tmp_path / "edges.txt").write_text("1 2\n2 3\n3 1\n")
    with vf.read(path, workers=2, threads=1) as graph:
        depths = programs.bfs(graph, 1)
        graph.publish("file")
        pids = graph.layout["pid"].tolist()
        assert depths.to_pandas()["depth"].tolist() == [0, 1, 2]  # which has moved with the graph
    with vf.attach("file") as graph:
        cluster = graph_handle(graph).cluster

        def held():
            return cluster.run(lambda worker: len(worker.held))

        eventually(lambda: held() == [2, 2])
        for interrupts in (True, False):
            with process(ray_cluster, RUNNER) as runner:
                assert answer(runner) == [0]
                assert graph.neighbors(1) == [2] and held() == [4, 4]
                if interrupts:
                    runner.send_signal(signal.SIGINT)
                    assert answer(runner) == [3]
            eventually(lambda: held() == [2, 2])
        assert graph.layout["pid"].tolist() == pids
        cli.main(["list", "--graphs"])
        assert capsys.readouterr().out.split()[-6:] == ["file", "3", "3", "2", "1", str(path)]
        vf.unpublish("file")
        with pytest.raises(vf.InputError, match="no graph is published as 'file'"):
            vf.attach("file")
        os.kill(pids[0], signal.SIGKILL)
        with pytest.warns(vf.RecoveryWarning):
            assert graph.path(1, 3) == [1, 2, 3]
        pids = graph.layout["pid"].tolist()
        assert graph.resize(0).neighbors(3) == [1]
    gc.collect()
    eventually(lambda: not any(map(psutil.pid_exists, pids)))
    assert share.publications() == []


def test_publish_says_what_it_needs(ray_cluster):
    with pytest.raises(vf.InputError, match="give storage="):
        vf.from_edges([(1, 2)], workers=0).publish("table")
    code = "import vertexflow as vf; vf.from_edges([(1, 2)], workers=0).publish('x')"
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=False)
    assert "private Ray ends with it" in ended.stderr


def test_the_example_in_the_manual(ray_cluster, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "sharing.md").read_text()
    code = page.split("```py\n")[1].split("```")[0].replace('"published"', repr(str(tmp_path)))
    with process(ray_cluster, code) as child:
        assert child.wait() == 0
    assert share.publications() == []
