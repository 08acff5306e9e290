"""The checkpoints in version-1/, which Vertexflow 0.1 wrote on Python 3.11."""

import functools
import shutil
import sys
from pathlib import Path

import networkx as nx
import pytest

import vertexflow as vf
from tests.storage import readers
from tests.storage.programs import RUNS, contents, everything, stored_graph
from vertexflow import programs

ON_THEIR_PYTHON = sys.version_info[:2] == (3, 11)
with_their_enum = pytest.mark.skipif(
    ON_THEIR_PYTHON and sys.version_info.micro != 7, reason="the digest of 0.1 took in the enum module of Python 3.11.7"
)


@pytest.fixture
def released(tmp_path):
    return lambda name: shutil.copytree(Path(__file__).parent / "version-1" / name, tmp_path / name)


def check_refused(run, folder, reason):
    before = contents(folder)
    with pytest.raises(vf.StorageError, match=reason if ON_THEIR_PYTHON else r"on Python 3\.11"):
        run(checkpoint=folder)
    assert contents(folder) == before


def check_resumes(run, folder):
    if not ON_THEIR_PYTHON:
        return check_refused(run, folder, None)
    (latest,) = folder.glob("superstep-*")
    result = run(checkpoint=folder, checkpoint_every=1)
    assert result.resumed_from == int(latest.name.removeprefix("superstep-"))
    assert everything(result) == everything(run())
    assert everything(run(checkpoint=folder)) == everything(result)  # from one that this release wrote


def runner(program, **options):
    graph = stored_graph(workers=0)
    return lambda **more: graph.run(program, **options, **more)


@pytest.mark.parametrize("model", ["pregel", "gas", "async", "bsp"])
def test_each_model_resumes(released, model):
    program, options = RUNS[model]
    check_resumes(runner(program, **options), released("checkpoints" if model == "pregel" else f"checkpoints-{model}"))


@pytest.mark.parametrize("name", [pytest.param("Covered", marks=with_their_enum), "Gathers"])
def test_a_program_whose_digest_covered_all_that_it_reads_resumes(released, name):
    check_resumes(runner(getattr(readers, name)(), compile=False), released(f"checkpoints-{name}"))


def test_a_graph_whose_ids_are_sets_is_known_by_their_repr(released):
    graph = vf.from_networkx(nx.path_graph([frozenset({n, n + 4}) for n in range(4)]), workers=0)
    check_resumes(functools.partial(programs.greedy_color, graph), released("checkpoints-sets"))


def test_a_covered_global_that_has_changed_is_refused(released, monkeypatch):
    monkeypatch.setitem(readers.PRICES, "low", 2)
    run = runner(readers.Covered(), compile=False)
    check_refused(run, released("checkpoints-Covered"), "another version of Covered")


@pytest.mark.parametrize(
    ("name", "gap"),
    [
        ("ReadsNamespace", "the content of `arguments`"),
        ("ReadsOrder", "the order of `PRICES`"),
        ("CallsDunder", "`Doubler.__class_getitem__`"),
        ("Imports", "the imports of `amount`"),
        ("Guards", "which statements `try` guards in `amount`"),
    ],
)
def test_a_program_that_reads_more_than_its_digest_covered_is_refused(released, name, gap):
    run = runner(getattr(readers, name)(), compile=False)
    check_refused(run, released(f"checkpoints-{name}"), f"{name} from an earlier release, which did not record {gap}")


def test_a_combiner_that_was_recorded_by_its_type_is_refused(released):
    """The digest of `frozenset.union` was also that of `frozenset.symmetric_difference`."""
    program, options = RUNS["objects"]
    check_refused(runner(program, **options), released("checkpoints-objects"), "the content of `combine`")


def test_a_library_function_that_is_as_it_was_resumes(released):
    graph = stored_graph(workers=0)
    check_resumes(lambda **options: programs.greedy_color(graph, **options), released("checkpoints-greedy_color"))


def test_a_library_function_that_has_been_rewritten_is_refused(released):
    run = functools.partial(programs.eigenvector_centrality, stored_graph(workers=0))
    check_refused(run, released("checkpoints-eigenvector"), "another version of Eigenvector")


@pytest.mark.parametrize(
    ("name", "program"), [("connected_components", "UnionFind"), ("strongly_connected_components", "Pivots")]
)
def test_components_that_held_all_vertices_on_each_peer_are_refused(released, name, program):
    run = functools.partial(getattr(programs, name), stored_graph(workers=0))
    check_refused(run, released(f"checkpoints-{name}"), f"another version of {program}")
