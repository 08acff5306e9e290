"""NetworkX's own tests against the backend, with the fallback off. Each test here is a new process, as NetworkX
reads entry points when it is imported."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import networkx
import pytest

from vertexflow import nx_backend

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
SUITES = [
    *(
        f"centrality/tests/test_{name}_centrality.py"
        for name in ("betweenness", "closeness", "eigenvector", "harmonic", "katz")
    ),
    *(f"components/tests/test_{kind}connected.py" for kind in ("", "strongly_", "weakly_")),
    *(f"tests/test_{name}.py" for name in ("cluster", "core", "dag", "mis")),
    "coloring/tests/test_coloring.py",
    "community/tests/test_label_propagation.py",
    "community/tests/test_louvain.py",
    "link_analysis/tests/test_hits.py",
    "link_analysis/tests/test_pagerank.py",
    "shortest_paths/tests/test_unweighted.py",
    "shortest_paths/tests/test_weighted.py",
    "traversal/tests/test_bfs.py",
    "tree/tests/test_mst.py",
]
OFFERED = {name for part in (nx_backend.centrality, nx_backend.paths, nx_backend.structure) for name in part.__all__}
# No passing test in those suites calls these on the backend. `compare.py` does.
NOT_IN_NETWORKXS_TESTS = {
    "core_number",
    "dijkstra_path",
    "leiden_communities",
    "minimum_spanning_tree",
    "negative_edge_cycle",
    "simple_cycles",
    "single_source_bellman_ford_path",
    "single_source_bellman_ford_path_length",
    "single_source_dijkstra_path",
    "single_source_dijkstra_path_length",
    "single_source_shortest_path",
    "single_source_shortest_path_length",
}
EXCLUDED = re.findall(r"^\| `(test_\w+\.py::\S+)` \|", (ROOT / "docs/networkx.md").read_text(), re.MULTILINE)


@pytest.fixture
def python(tmp_path):
    """Runs with the entry points that pyproject.toml has now, whenever the project was last installed."""
    groups = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    record = tmp_path / "vertexflow-0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: vertexflow\nVersion: 0\n")
    sections = [f"[{name}]\nvertexflow = {group['vertexflow']}\n" for name, group in groups.items()]
    (record / "entry_points.txt").write_text("".join(sections))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NETWORKX_", "RAY_ADD"))}
    environment["PYTHONPATH"] = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])

    def run(*arguments, **more):
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, env=environment | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.mark.chaos
@pytest.mark.timeout(900)
def test_networkxs_own_tests_pass(python):
    folder = Path(networkx.__file__).parent
    options = [
        "-q",
        "--tb=line",
        "-p",
        "no:cacheprovider",
        "--import-mode=append",
        "-c",
        os.devnull,
        "--rootdir",
        folder,
        "--confcutdir",
        folder,
    ]
    for test in EXCLUDED:
        (suite,) = [suite for suite in SUITES if suite.endswith("/" + test.partition("::")[0])]
        options += ["--deselect", f"algorithms/{suite}::{test.partition('::')[2]}"]
    files = [folder / "algorithms" / suite for suite in SUITES]
    logging = ["-rA", "--log-level=DEBUG"]
    output = python("-m", "pytest", *options, *logging, *files, NETWORKX_TEST_BACKEND="vertexflow")
    # A declined call is an expected failure to NetworkX, so a backend that declined everything would pass too.
    served = set(re.findall(r"Using backend 'vertexflow' for call to '(\w+)'", output.partition("= PASSES =")[2]))
    assert served & OFFERED == OFFERED - NOT_IN_NETWORKXS_TESTS


def test_each_function_agrees_with_networkx(python):
    assert python(Path(__file__).with_name("compare.py")).split() == sorted(OFFERED)


def test_a_graph_that_has_changed_gets_its_new_answer(python):
    python(Path(__file__).with_name("change.py"))


def test_importing_networkx_loads_nothing_heavy(python):
    code = "import sys, networkx; print(*networkx.utils.backends.backends, *{m.split('.')[0] for m in sys.modules})"
    names = python("-c", code).split()
    assert names.count("vertexflow") == 1 == len({"vertexflow", "ray", "numba", "numpy"} & set(names))
    assert names[0] == "vertexflow"
