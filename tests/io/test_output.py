import csv
import io
import json
import math
import pickle

import pyarrow as pa
import pytest
from pyarrow import fs

from vertexflow.errors import StorageError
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
    monkeypatch.setattr("vertexflow.io.output.locate", lambda path: (store, path))
    write("bucket/scores", pa.table({"id": [1, 2, 3]}), 3)
    write("bucket/scores", pa.table({"id": [4, 5]}), 2)
    assert join_vertices(vertex_rows(tmp_path / "bucket", bipartite=False).deal(1)[0])["id"].to_pylist() == [4, 5]
