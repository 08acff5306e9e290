import csv
import io
import json
import math
import os
import pickle
import shutil
import stat
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from vertexflow.errors import InputError, StorageError
from vertexflow.io import Output, csv_text
from vertexflow.io.source import join_vertices
from vertexflow.io.vertices import vertex_rows

IDS = ["=1+1", "'=1+1", "@x", "-5", "+1", "007", "NA", "#tag", " pad ", 'a "b",\nc', "é", "'tis", "\tx"]


def write(path, table, parts=3):
    output = Output(path, parts)
    for i in range(parts):
        part = table[len(table) * i // parts : len(table) * (i + 1) // parts]
        pickle.loads(pickle.dumps(output)).write_part(i, part)
    output.commit()


@pytest.mark.parametrize("name", ["r.csv", "r.tsv", "r.csv.gz", "r.jsonl", "r.parquet", "r", "r.v2/"])
@pytest.mark.parametrize("ids", [IDS, [2**64 - 1, 0], [-(2**63)]])
def test_results_read_back(tmp_path, name, ids):
    table = pa.table({"id": pa.array(ids, pa.uint64() if 0 in ids else None), "score": [0.1] * len(ids)})
    write(f"{tmp_path}/{name}", table, 4)
    write(f"{tmp_path}/{name}", table, 3)
    assert join_vertices(vertex_rows(tmp_path / name, bipartite=False).deal(1)[0]).to_pydict() == table.to_pydict()
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    assert (tmp_path / name).is_dir() == (name in ("r", "r.v2/"))


def test_no_cell_runs_as_a_formula():
    rows = list(csv.reader(io.StringIO(csv_text(pa.table({"=name": IDS})))))
    assert len(rows) == len(IDS) + 1
    assert not any(row[0].startswith(tuple("=+-@\t")) for row in rows)


def test_nested_values_and_infinity(tmp_path):
    table = pa.table({"id": [1], "path": [[1, 2]], "best": [{"x": 0.5}], "distance": [math.inf]})
    assert csv_text(table) == 'id,path,best,distance\n1,"[1, 2]","{""x"": 0.5}",inf\n'
    write(tmp_path / "r.jsonl", table)
    assert json.loads((tmp_path / "r.jsonl").read_text()) == {**table.to_pylist()[0], "distance": None}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "r.csv").write_text("old")
    output = Output(tmp_path / "r.csv", 2)
    output.write_part(0, pa.table({"id": [1]}))
    with pytest.raises(StorageError, match="missing"):
        output.commit()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["", "r.xlsx", "part-00000.parquet/", "part-00000.parquet/r.csv"])
def test_bad_targets_are_refused_at_once(tmp_path, name):
    (tmp_path / "part-00000.parquet").write_text("someone else's")
    with pytest.raises(StorageError):
        Output(f"{tmp_path}/{name}", 1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["someone else's"]


def test_a_folder_on_a_file_system_that_is_not_local(tmp_path, monkeypatch):
    store = fs.SubTreeFileSystem(str(tmp_path), fs.LocalFileSystem())
    monkeypatch.setattr("vertexflow.io.writers.output.locate", lambda path: (store, path))
    write("bucket/scores", pa.table({"id": [1, 2, 3]}), 3)
    write("bucket/scores", pa.table({"id": [4, 5]}), 2)
    assert join_vertices(vertex_rows(tmp_path / "bucket", bipartite=False).deal(1)[0])["id"].to_pylist() == [4, 5]


def ids_in(path):
    return join_vertices(vertex_rows(path, bipartite=False).deal(1)[0])["id"].to_pylist()


@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("name", ["r.csv", "r.csv.gz", "r.parquet", "r"])
def test_permissions_are_kept(tmp_path, name, parts):
    def modes():
        paths = [tmp_path / name, *(tmp_path / name).glob("part-*")]
        return {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in paths}

    write(tmp_path / name, pa.table({"id": [1, 2]}))
    for path in tmp_path.rglob("*"):
        path.chmod(0o700 if path.is_dir() else 0o600)
    before = modes()
    write(tmp_path / name, pa.table({"id": [3, 4]}), parts)
    assert (modes(), ids_in(tmp_path / name)) == (before, [3, 4])


@pytest.mark.parametrize("name", ["r.csv", "r"])
def test_a_symbolic_link_stays_and_its_target_is_written(tmp_path, name):
    (tmp_path / name).symlink_to(f"elsewhere/{name}")
    for ids in [1, 2], [3]:  # The link dangles at first.
        write(tmp_path / name, pa.table({"id": ids}))
        assert (tmp_path / name).is_symlink() and ids_in(tmp_path / "elsewhere" / name) == ids


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "r.csv")
    with pytest.raises(StorageError, match="pipe"):
        Output(tmp_path / "r.csv", 1)
    assert (tmp_path / "r.csv").is_fifo()


KILLED_WRITE = """
import os, sys, pyarrow
from vertexflow.io import Output
for path in sys.argv[1:]:
    Output(path, 2).write_part(0, pyarrow.table({"id": [9]}))
os.kill(os.getpid(), 9)
"""


def test_the_next_write_removes_what_a_killed_one_left(tmp_path):
    paths = [tmp_path / "r.parquet", tmp_path / "r"]
    for path in paths:
        write(path, pa.table({"id": [1, 2]}))
    count = len(list(tmp_path.rglob("*")))
    assert subprocess.run([sys.executable, "-c", KILLED_WRITE, *paths]).returncode == -9
    for path in paths:
        assert ids_in(path) == pq.read_table(path)["id"].to_pylist() == [1, 2]
        released = tmp_path / f".{path.name}.0123456789ab"  # as Vertexflow 0.1 left it
        released.mkdir()
        (released / "part-00000.parquet").touch()
        write(path, pa.table({"id": [3]}))
        assert ids_in(path) == pq.read_table(path)["id"].to_pylist() == [3]
    assert len(list(tmp_path.rglob("*"))) == count


def test_writes_to_long_names_that_start_alike_leave_each_other_alone(tmp_path):
    first, second = (tmp_path / f"{'é' * 120}{letter}.csv" for letter in "ab")
    output = Output(first, 1)
    write(second, pa.table({"id": [2]}))
    output.write_part(0, pa.table({"id": [1]}))
    output.commit()
    assert (ids_in(first), ids_in(second)) == ([1], [2])


@pytest.mark.parametrize("name", ["r.csv", "r"])
def test_a_write_that_is_called_off_leaves_nothing(tmp_path, name):
    Output(tmp_path / name, 1).abort()
    assert not list(tmp_path.iterdir())


def test_parts_are_read_without_their_manifest_but_not_with_one_missing(tmp_path):
    write(tmp_path / "r", pa.table({"id": [1, 2, 3]}))
    shutil.copytree(tmp_path / "r", tmp_path / "copy", ignore=shutil.ignore_patterns("_*"))
    assert ids_in(tmp_path / "copy") == ids_in(tmp_path / "r/*.parquet") == [1, 2, 3]
    next((tmp_path / "r").glob("part-00001*")).unlink()
    with pytest.raises(InputError, match=r"part-00001.* is missing"):
        ids_in(tmp_path / "r")
