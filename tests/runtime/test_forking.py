"""Each test is a script of its own, as a hang at exit shows only when a process ends."""

import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
import multiprocessing, os, sys, threading
import networkx as nx
import vertexflow as vf
from vertexflow import programs

network = nx.gnm_random_graph(30_000, 120_000, seed=1)
expected = nx.number_connected_components(network)

def components(_=None):
    return programs.connected_components(graph).to_pandas()["component"].nunique()

def in_a_fork(action):
    if not (pid := os.fork()):
        action()
        sys.exit(7)  # through the handlers at exit
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7
"""


def run(body):
    done = subprocess.run([sys.executable, "-c", SCRIPT + textwrap.dedent(body)], capture_output=True, timeout=170)
    assert done.returncode == 0, done.stderr.decode()


def test_a_graph_in_this_process_works_in_a_fork_even_while_another_thread_runs_on_it():
    run("""
        graph = vf.from_networkx(network, workers=0, threads=2)
        assert components() == expected
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(components, range(2)) == [expected] * 2

        inside, forked = threading.Event(), threading.Event()

        class Wait(vf.BSP[vf.Vertex]):
            def superstep(self, peer, messages):
                inside.set()
                forked.wait()
                peer.vote_to_halt()

        def check():
            assert components() == expected

        threading.Thread(target=graph.run, args=[Wait()], daemon=True).start()
        inside.wait()
        in_a_fork(check)
        forked.set()
    """)


@pytest.mark.slow
def test_a_fork_is_told_that_it_cannot_use_actors_and_leaves_them_to_its_parent():
    run("""
        import warnings
        warnings.simplefilter("error", vf.RecoveryWarning)
        graph = vf.from_networkx(network, workers=2, threads=1)
        assert components() == expected

        def refused():
            global graph
            for call in components, lambda: graph.resize(1), lambda: vf.from_edges([(1, 2)], workers=1):
                try:
                    call()
                except vf.ClusterError as error:
                    assert "forked" in str(error)
                else:
                    sys.exit(1)
            graph.close()
            graph = vf.from_networkx(network)
            assert components() == expected

        in_a_fork(refused)
        in_a_fork(lambda: None)
        assert components() == expected
    """)
