"""Folders that are tables: partitioned as Hive does, or kept by Delta Lake, Iceberg or Hudi."""

import sys

import deltalake
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import vertexflow as vf

EDGES = pa.table({"source": ["007", "7", "a/b c"], "target": ["x", "y", "z"], "weight": [0.5, 5, 5], "n": [1, None, 3]})


def records(table):
    return sorted(table.to_pylist(), key=lambda row: row["source"])


def edges_of(path, **options):
    return records(vf.read(path, **{"workers": 0} | options).edge_rows.to_arrow())


def partition(table, folder, names, format="parquet"):
    ds.write_dataset(table, folder, format=format, partitioning=names, partitioning_flavor="hive")


@pytest.mark.parametrize("format", ["parquet", "arrow", "csv"])
@pytest.mark.parametrize("names", [["source"], ["weight"], ["n", "target"]])
def test_folder_names_are_columns(tmp_path, names, format):
    partition(EDGES, tmp_path / "run=1", names, format)
    for path in tmp_path / "run=1", tmp_path / "run=1/**/part*", list((tmp_path / "run=1").iterdir()):
        assert edges_of(path) == records(EDGES)


def test_folder_names_beside_json_lines(tmp_path):
    (tmp_path / "source=a").mkdir()
    (tmp_path / "source=a/part.jsonl").write_text('{"target": "b"}\n')
    assert edges_of(tmp_path) == [{"source": "a", "target": "b"}]


def test_folder_names_beside_text_without_a_header(tmp_path):
    for name, written in ("weight=5", "1 2\n"), ("weight=6", "2 3\n"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "part.txt").write_text(written)
    assert edges_of(tmp_path) == [{"source": 1, "target": 2, "weight": 5}, {"source": 2, "target": 3, "weight": 6}]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_file_that_holds_only_one_end(tmp_path, format):
    partition(pa.table({"src": [1, 1, 2], "dst": [2, 3, 3]}), tmp_path, ["src"], format)
    assert vf.read(tmp_path, workers=0).edges().values.tolist() == [[1, 2], [1, 3], [2, 3]]


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_end_in_a_folder_name_must_be_named(tmp_path, here_and_on_actors, format):
    partition(pa.table({"user": [1, 2], "item": [10, 20], "stars": [30, 40]}), tmp_path, ["user"], format)
    with pytest.raises(vf.InputError, match=r"source=.*target="):
        edges_of(tmp_path)
    assert edges_of(tmp_path, source="user", target="item", bipartite=True, **here_and_on_actors) == [
        {"source": 1, "target": 10, "stars": 30},
        {"source": 2, "target": 20, "stars": 40},
    ]


def test_a_day_in_a_folder_name_needs_no_option(tmp_path):
    partition(pa.table({"u": [1, 2], "v": [2, 3], "day": [8, 9]}), tmp_path, ["day"])
    assert edges_of(tmp_path) == [{"source": 1, "target": 2, "day": 8}, {"source": 2, "target": 3, "day": 9}]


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


def test_vertices_from_a_delta_table_or_from_partitions(tmp_path):
    people = pa.table({"id": [1, 2, 3], "city": ["Oslo", "Rome", "Bern"]})
    partition(people[:2], tmp_path / "hive", ["city"])
    deltalake.write_deltalake(tmp_path / "delta", people)
    deltalake.DeltaTable(tmp_path / "delta").delete("id = 3")
    for name in "hive", "delta":
        graph = vf.from_edges([(1, 2)], workers=0).with_vertices(tmp_path / name)
        assert graph.vertices()["city"].to_dict() == {1: "Oslo", 2: "Rome"}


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
