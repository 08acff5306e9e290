"""What a person does in a notebook, on a real kernel."""

import os
import random
import re

import pytest
from jupyter_client.manager import start_new_kernel

PROGRAM = """
class Count(vf.Vertex):
    total: int = 0

class Adder(vf.Pregel[Count, int]):
    rounds: int = 1

    def compute(self, vertex, messages):
        vertex.total += {step}
        if self.superstep + 1 == self.rounds:
            vertex.vote_to_halt()
"""
WORKERS = pytest.mark.parametrize("workers", [0, pytest.param(2, marks=pytest.mark.chaos)])


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def outputs(self, code, watch=lambda content: None):
        contents = []

        def receive(message):
            contents.append(message["content"])
            watch(message["content"])

        self.client.execute_interactive(code, output_hook=receive, timeout=600, stop_on_error=False)
        return contents

    def value(self, code):
        contents = self.outputs(code)
        assert not [content["traceback"] for content in contents if "ename" in content]
        return next((eval(c["data"]["text/plain"]) for c in contents if "data" in c and "execution_count" in c), None)


@pytest.fixture(scope="module")
def kernel():
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    manager, client = start_new_kernel(env=environment)
    kernel = Kernel(manager, client)
    kernel.value("import gc, psutil, time, vertexflow as vf")
    yield kernel
    client.stop_channels()
    manager.shutdown_kernel()


@WORKERS
def test_a_redefined_program_takes_effect_at_once(kernel, workers):
    kernel.value(f"graph = vf.datasets.karate_club(workers={workers})")
    for step in (1, 5):
        assert kernel.value(PROGRAM.format(step=step) + "graph.run(Adder()).top(1)['total'].tolist()") == [step]


@WORKERS
def test_progress_is_live_and_an_interrupt_leaves_the_graph_usable(kernel, workers):
    kernel.value(f"graph = vf.datasets.karate_club(workers={workers})" + PROGRAM.format(step=1))
    lines = []

    def interrupt_at_the_third_line(content):
        if "active" in content.get("data", {}).get("text/html", ""):
            lines.append(content["data"]["text/html"])
            if len(lines) == 3:
                kernel.manager.interrupt_kernel()

    contents = kernel.outputs("graph.run(Adder(rounds=10**12))", interrupt_at_the_third_line)
    assert "Adder: superstep" in lines[2] and "34 active, 0 messages" in lines[2] and lines[1] != lines[2]
    [[line]] = [content["traceback"] for content in contents if "ename" in content]
    assert re.fullmatch(r"Adder was interrupted in superstep [\d,]+", line)
    assert [content["data"] for content in contents if "data" in content][-1] == {}
    assert kernel.value("graph.run(Adder(rounds=3)).top(1)['total'].tolist(), graph.path(0, 1)") == ([3], [0, 1])


@WORKERS
def test_compiling_shows_and_a_mistake_names_its_cell(kernel, workers):
    kernel.value(f"graph = vf.datasets.karate_club(workers={workers})")
    step = f"{random.random()} // vertex.total > 0"  # which no cache has
    cell = kernel.value(PROGRAM.format(step=step) + "get_ipython().execution_count") - 1
    contents = kernel.outputs("graph.run(Adder())")
    assert "Adder: compiling" in next(content["data"]["text/plain"] for content in contents if "data" in content)
    [text] = ["\n".join(content["traceback"]) for content in contents if "ename" in content]
    assert f"Cell In[{cell}], line 8, in compute\n    vertex.total += {step}" in text and text.count("\n") < 12


@WORKERS
@pytest.mark.timeout(900)
def test_rerunning_the_loading_cell_leaks_nothing(kernel, workers):
    kernel.value("edges = vf.datasets.grid_edges(200); pids = set()")
    cell = f"graph = vf.from_edges(edges, workers={workers}); graph.neighborhood(0); pids.update(graph.layout['pid'])"
    memory = []
    for _ in range(50):
        memory.append(kernel.value(cell + "\npsutil.Process().memory_info().rss"))
    size, pids, own = kernel.value("int(graph.layout['bytes'].sum()), pids, set(graph.layout['pid'])")
    assert memory[-1] - memory[9] < 20 * size  # keeping them all would take 40 times
    if workers:
        dropped = f"[psutil.Process(pid) for pid in {pids - own} if psutil.pid_exists(pid)]"
        assert len(pids) == 100 and kernel.value(f"len(psutil.wait_procs({dropped}, 30)[1])") == 0
