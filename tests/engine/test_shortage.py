"""An allocation that fails reaches the user as an error that says so, wherever it was made."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import vertexflow as vf

WANTED = r"Unable to allocate [\d.]+ [MG]iB.*"
HELD = r"\. The process held \d+MB, and its address space is limited to \d+MB \(ulimit -v\)\. "
COMBINER = "Without a combiner .*"
SCENARIOS = {
    "broadcast": f"on worker 0, as it delivered messages: {WANTED}{HELD}{COMBINER}",
    "send": f"as Chatter ran at vertex 0 in superstep 1: no room for more messages or rows{HELD}{COMBINER}",
    "master": f"in this process: {WANTED}{HELD}",
    "load": f"in this process: .*(allocate|alloc of size) .*{HELD}",
    "conversion": rf"as the input was read: .*alloc of size \d+ failed{HELD}",
    "broadcast_on_actors": f"on worker 0, as it delivered messages: {WANTED}{HELD}{COMBINER}",
    "superstep_on_an_actor": f"as Hoard ran in superstep 0: {WANTED}{HELD}",
}
MORE_THAN_ANY_MACHINE = 2**59  # floats


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space of processes that are running")
@pytest.mark.parametrize(
    "scenario", [pytest.param(name, marks=[pytest.mark.slow] * ("actor" in name)) for name in SCENARIOS]
)
def test_under_a_real_limit(scenario):
    command = [sys.executable, "-P", Path(__file__).with_name("short_of_memory.py"), scenario]
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    assert re.match(f"OutOfMemoryError: out of memory {SCENARIOS[scenario]}.*memory=", done.stdout), done.stdout


class Greedy(vf.Partitioner):
    def place_vertices(self, graph):
        return np.ones(MORE_THAN_ANY_MACHINE)


@pytest.mark.parametrize(("workers", "where"), [(0, "in this process"), (3, "on worker 0")])
def test_a_load_says_which_process_was_short(simulated, monkeypatch, workers, where):
    if not workers:
        monkeypatch.undo()
    with pytest.raises(vf.OutOfMemoryError, match=rf"{where}: Unable to allocate 4.00 EiB.* held \d+MB") as caught:
        vf.from_edges([(0, 1), (1, 2)], workers=workers, partitioner=Greedy())
    assert isinstance(caught.value, MemoryError)


class Hoard(vf.Pregel[vf.Vertex, int]):
    combine = vf.Sum

    def compute(self, vertex, messages):
        vertex.broadcast(len(np.ones(MORE_THAN_ANY_MACHINE + vertex.id)))


def test_a_programs_own_allocation_names_its_line(compile):
    expected = r"(?s)out of memory as Hoard ran at vertex 0 in superstep 0: .*test_shortage.py., line \d+, in compute"
    with pytest.raises(vf.OutOfMemoryError, match=expected) as caught:
        vf.from_edges([(0, 1)], workers=0, threads=1).run(Hoard(), compile=compile)
    assert "combiner" not in str(caught.value)


def test_another_error_while_a_shortage_is_handled_stays_what_it_is():
    try:
        vf.from_edges([(0, 1)], workers=0, partitioner=Greedy())
    except vf.OutOfMemoryError:
        with pytest.raises(vf.InputError, match="memory=1MB is too small"):
            vf.from_edges([(0, 1)], workers=0, memory="1MB")
    else:
        pytest.fail("there was no shortage")
