"""Folders that are tables: partitioned as Hive does, or kept by Delta Lake, Iceberg or Hudi."""

import sys

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import vertexflow as vf

EDGES = pa.table({"source": ["007", "7", "a/b c"], "target": ["x", "y", "z"], "weight": [0.5, 5, 5], "n": [1, None, 3]})


def records(table):
    return sorted(table.to_pylist(), key=lambda row: row["source"])


def edges_of(path, **options):
    return records(vf.read(path, **{"workers": 0} | options).edge_rows.to_arrow())


@pytest.mark.parametrize("names", [None, ["source", "n"]])
def test_a_delta_table_is_its_latest_version(tmp_path, here_and_on_actors, names):
    deltalake.write_deltalake(tmp_path, EDGES, partition_by=names)
    deltalake.DeltaTable(tmp_path).delete("target = 'x'")
    wider = EDGES[:1].append_column("note", [["new"]])
    deltalake.write_deltalake(tmp_path, wider, mode="append", schema_mode="merge")
    expected = records(pa.concat_tables([EDGES[1:], wider], promote_options="default"))
    assert edges_of(tmp_path, **here_and_on_actors) == edges_of(tmp_path.as_uri()) == expected


def test_the_files_of_a_delta_table_are_not_read_past_its_log(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", EDGES, partition_by=["n"])
    for path in tmp_path, tmp_path / "table/n=1", tmp_path / "table/**/*.parquet":
        with pytest.raises(vf.InputError, match=f"Delta Lake.*Read its folder, {tmp_path}/table,"):
            edges_of(path)


def test_a_delta_feature_that_would_be_misread_is_refused(tmp_path):
    deltalake.write_deltalake(tmp_path, EDGES, configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(vf.InputError, match="deletionVectors"):
        edges_of(tmp_path)


def test_delta_names_its_extra(tmp_path, monkeypatch):
    deltalake.write_deltalake(tmp_path, EDGES)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(vf.InputError, match=r"vertexflow\[delta\]"):
        edges_of(tmp_path)


@pytest.mark.parametrize(("log", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/properties", "Hudi")])
def test_other_tables_are_refused(tmp_path, log, name):
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    (tmp_path / "data").mkdir()
    pq.write_table(EDGES, tmp_path / "data/part.parquet")
    for path in tmp_path, tmp_path / "**/*.parquet":
        with pytest.raises(vf.InputError, match=name):
            edges_of(path)
    assert edges_of(tmp_path / "data/part.parquet") == records(EDGES)
