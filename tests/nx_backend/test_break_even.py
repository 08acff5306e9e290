"""What NetworkX learns of the backend without importing Vertexflow: its functions, and which calls it should take."""

import inspect
import subprocess
import sys
import tomllib
from pathlib import Path

import networkx as nx

import vertexflow_networkx
from vertexflow import nx_backend
from vertexflow_networkx import break_even, should_run

ROOT = Path(__file__).resolve().parents[2]
OFFERED = {name for part in (nx_backend.centrality, nx_backend.paths, nx_backend.structure) for name in part.__all__}


def takes(name, *arguments, **keywords):
    return should_run(name, arguments, keywords) is True


def test_the_info_lists_the_functions_that_are_offered():
    assert set(nx.utils.backends.backend_info["vertexflow"]["functions"]) == OFFERED
    for name, function in nx.utils.backends._registered_algorithms.items():
        assert hasattr(vertexflow_networkx, name) == ("vertexflow" in function.backends) == (name in OFFERED)
    assert "vertexflow : Compiled" in nx.pagerank.__doc__


def test_the_parameters_are_where_networkx_has_them():
    graphs = [(name, break_even.GRAPH) for name in OFFERED]
    for name, parameter in [*graphs, *break_even.NARROWED_BY.items(), *break_even.SOURCES.items()]:
        function = getattr(nx, name, None) or getattr(nx.community, name)
        assert list(inspect.signature(function).parameters)[parameter.position] == parameter.name


def test_each_package_is_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    folders = [file.parent for top in ("vertexflow", "vertexflow_networkx") for file in (ROOT / top).rglob("*.py")]
    assert {".".join(folder.relative_to(ROOT).parts) for folder in folders} <= set(listed)


def test_the_heavier_the_function_the_smaller_the_graph_that_it_takes():
    names = ["betweenness_centrality", "louvain_communities", "pagerank", "connected_components"]
    for edges, taken in (50, 0), (1000, 1), (10_000, 2), (100_000, 3):
        graph = nx.cycle_graph(edges)
        assert [name for name in names if takes(name, graph)] == names[:taken]
        assert [name for name in names if takes(name, G=graph)] == names[:taken]


def test_a_call_about_a_part_of_the_graph_is_left_to_networkx():
    graph = nx.cycle_graph(100_000)
    assert takes("single_source_dijkstra_path", graph, 0, None)
    assert not takes("single_source_dijkstra_path", graph, 0, 3)
    assert takes("clustering", graph) and not takes("clustering", graph, nodes=0)
    assert takes("betweenness_centrality", graph, k=50) and not takes("betweenness_centrality", graph, 2)
    assert takes("harmonic_centrality", graph, sources=range(50))
    sources = iter(range(50))
    assert not takes("harmonic_centrality", graph, sources=sources) and next(sources) == 0


def test_a_conversion_that_is_at_hand_counts():
    graph = nx.cycle_graph(100_000)
    assert takes("is_connected", nx_backend.convert_from_nx(nx.path_graph(3)))
    assert not takes("is_connected", graph)
    assert nx.is_connected(graph, backend="vertexflow")
    assert takes("is_connected", graph)
    graph.add_edge(0, 2)
    assert not takes("is_connected", graph)


def test_under_priority_only_a_large_call_imports_vertexflow(tmp_path):
    code = """
import sys, networkx as nx
nx.config.backend_priority = ["vertexflow"]
small, large = nx.karate_club_graph(), nx.cycle_graph(501)
nx.betweenness_centrality(small), nx.is_connected(large), nx.diameter(small)
assert not {"vertexflow", "numba", "pandas", "pyarrow"} & set(sys.modules)
ours, theirs = nx.harmonic_centrality(large), nx.harmonic_centrality(large, backend="networkx")
assert "vertexflow" in sys.modules and large.__networkx_cache__["backends"]["vertexflow"]
assert all(abs(ours[node] - theirs[node]) < 1e-9 for node in large)
"""
    done = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
