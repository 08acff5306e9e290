import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.graphs import column, load, messy
from tests.storage.programs import RUNS, Gossip, contents, cut_short, everything, stored_graph


@pytest.mark.parametrize("model", RUNS)
def test_a_run_resumes_on_any_number_of_workers(warm, tmp_path, model):
    program, options = RUNS[model]
    graphs = [stored_graph(workers=2, threads=2), stored_graph(workers=0), stored_graph(workers=3, threads=1)]
    expected = graphs[1].run(program, **options)
    cut_short(graphs[0], program, 2, tmp_path, **options)
    cut_short(graphs[1], program, 4, tmp_path, **options)
    result = graphs[2].run(program, checkpoint=tmp_path, **options)
    assert (result.resumed_from, expected.resumed_from) == (4, None)
    assert everything(result) == everything(expected)
    if model in ("pregel", "gas"):
        assert result.stats[["active", "messages"]].equals(expected.stats[["active", "messages"]])


SCALE = 1.0


class Scaled(PageRank):
    def init(self, vertex):
        vertex.score = SCALE


def test_another_runs_checkpoints_are_refused_and_left(tmp_path, monkeypatch):
    twin = messy()
    graph = load(twin, workers=0)
    cut_short(graph, Scaled(), 3, tmp_path)
    before = contents(tmp_path)
    reweighted = twin.copy()
    next(iter(reweighted.edges(data=True)))[2]["weight"] += 1
    attempts = [
        (graph, PageRank(), {}, "the program Scaled, not PageRank"),
        (graph, Scaled(damping=0.5), {}, "another value of damping"),
        (graph, Scaled(), {"seed": 1}, "another value of seed"),
        (load(reweighted, workers=0), Scaled(), {}, "another graph"),
        (graph.with_vertices({"id": [1], "age": [3]}), Scaled(), {}, "another graph"),
    ]
    for other, program, options, text in attempts:
        with pytest.raises(vf.StorageError, match=text):
            other.run(program, checkpoint=tmp_path, checkpoint_every=1, **options)
    monkeypatch.setitem(globals(), "SCALE", 2.0)
    with pytest.raises(vf.StorageError, match="another version of Scaled"):
        graph.run(Scaled(), checkpoint=tmp_path)
    assert contents(tmp_path) == before


DAMAGE = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"2", 1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, damage, recwarn):
    graph = load(messy(), workers=0)
    expected = column(graph.run(PageRank()))
    cut_short(graph, PageRank(), 5, tmp_path / "whole")
    assert sorted(path.name for path in (tmp_path / "whole").glob("s*")) == [
        "superstep-000000004",
        "superstep-000000005",
    ]
    for number, path in enumerate((tmp_path / "whole/superstep-000000005").iterdir()):
        copy = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        DAMAGE[damage](copy / path.parent.name / path.name)
        result = graph.run(PageRank(), checkpoint=copy)
        assert (result.resumed_from, column(result)) == (4, expected)
        assert (damage, path.name) == ("deleted", "vertexflow.json") or path.name in str(
            recwarn.pop(vf.RecoveryWarning).message
        )


def test_a_checkpoint_past_the_limit_is_not_used(tmp_path):
    graph = load(messy(), workers=0)
    cut_short(graph, PageRank(), 9, tmp_path)
    with pytest.warns(vf.ConvergenceWarning):
        assert graph.run(PageRank(), max_supersteps=3, checkpoint=tmp_path).supersteps == 3


def test_disk_use_stays_bounded(tmp_path):
    graph, sizes = load(messy(), workers=0), []
    (tmp_path / "notes.txt").write_text("mine")
    for _ in range(20):
        graph.run(PageRank(), checkpoint=tmp_path, checkpoint_every=2)
        sizes.append(sum(map(len, contents(tmp_path).values())))
    assert max(sizes) < 1.1 * sizes[0] and (tmp_path / "notes.txt").exists()


def test_two_runs_cannot_share_a_folder(tmp_path):
    graph = load(messy(), workers=0)
    with pytest.raises(vf.StorageError, match="another run is writing"):
        graph.run(
            PageRank(), checkpoint=tmp_path, on_superstep=lambda stats: graph.run(PageRank(), checkpoint=tmp_path)
        )
    assert graph.run(PageRank(), checkpoint=tmp_path).converged


def test_a_path_that_the_nodes_do_not_share(warm, tmp_path):
    graph, seen = load(messy(), workers=2, threads=2), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)  # /proc/self/cwd is then another folder in each process
        with pytest.raises(vf.StorageError, match="not shared by all nodes"):
            graph.run(PageRank(), checkpoint="/proc/self/cwd/checkpoints", on_superstep=seen.append)
    assert not seen


KILLED_DRIVER = """
import os, sys
from tests.storage.programs import Gossip, stored_graph
kill = lambda stats: stats.superstep == 7 and os.kill(os.getpid(), 9)
stored_graph(workers=0).run(Gossip(), checkpoint=sys.argv[1], checkpoint_every=3, on_superstep=kill)
"""


def test_a_killed_driver(tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", KILLED_DRIVER, tmp_path], cwd=Path(__file__).parents[2]).returncode == -9
    )
    graph = stored_graph(workers=0)
    result = graph.run(Gossip(), checkpoint=tmp_path)
    assert result.resumed_from == 6 and everything(result) == everything(graph.run(Gossip()))


def test_a_full_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400k", "none", tmp_path], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        graph = load(messy(), workers=0)

        def fill(stats):
            if stats.superstep == 4:
                (tmp_path / "ballast").write_bytes(bytes(shutil.disk_usage(tmp_path).free - 4096))

        with pytest.raises(vf.StorageError, match="No space left"):
            graph.run(PageRank(), checkpoint=tmp_path, checkpoint_every=1, on_superstep=fill)
        with pytest.raises(vf.StorageError, match="No space left"):
            graph.save(tmp_path / "graph")
        (tmp_path / "ballast").unlink()
        result = graph.run(PageRank(), checkpoint=tmp_path)
        assert (result.resumed_from, column(result)) == (4, column(graph.run(PageRank())))
    finally:
        subprocess.run(["umount", tmp_path], check=True)
