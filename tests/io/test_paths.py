"""Listings, URIs and their secrets."""

import os
import traceback
import uuid
from pathlib import Path

import fsspec
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import vertexflow as vf
from tests.io.test_output import write
from tests.storage.stores import S3, Gcs, mount
from vertexflow.io import EdgeOptions, file_source
from vertexflow.io.filesystem.uris import Uri, hide_secrets, shown
from vertexflow.io.paths import find_files
from vertexflow.io.writers.output import path_beside

TREE = ["a.csv", "b.tsv", "x/c.csv", "x/y/d.csv", "x/_temporary/e.csv", "x/.f.csv", "z[1]/g h.csv"]


@pytest.fixture(params=["disk", "file URI", "gcs"])
def tree(request, tmp_path, monkeypatch):
    if request.param == "gcs":
        mount(monkeypatch, store := Gcs())
        for name in TREE:
            store.put(f"bucket/top/{name}", b"1,2\n")
        return "store://top"
    for name in TREE:
        (tmp_path / "top" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "top" / name).write_text("1,2\n")
    return f"{'file://' if request.param == 'file URI' else ''}{tmp_path}/top"


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("", "abcdg"),
        ("**", "abcdg"),
        ("*", "abcdg"),
        ("x/", "cd"),
        ("?", "cd"),
        ("?.csv", "a"),
        ("[ab].?sv", "ab"),
        ("*/*.csv", "cg"),
        ("**/*.csv", "acdg"),
        ("**/y", "d"),
        ("**/**/d.csv", "d"),
        ("z[1]", "g"),
        ("z[1]/*.csv", "g"),
        ("z[1]/g h.csv", "g"),
        ("x/_temporary", "e"),
    ],
)
def test_folders_and_globs(tree, pattern, found):
    assert "".join(Path(file.path).name[0] for file in find_files(f"{tree}/{pattern}")) == found


def test_a_folder_is_listed_in_one_call(monkeypatch):
    mount(monkeypatch, store := Gcs())
    for day in range(20):
        store.put(f"bucket/top/{day}/edges.csv", b"1,2\n")
    moments = []
    store.hook = moments.append
    assert len(find_files("store://top")) == 20
    assert moments.count("before") == 2  # what the path is, and what is in it


def test_a_local_glob_does_not_enter_other_folders(tmp_path):
    (tmp_path / "edges.csv").write_text("1,2\n")
    (tmp_path / "other").mkdir()
    os.symlink(tmp_path, tmp_path / "other/loop")
    assert [file.path for file in find_files(tmp_path / "*.csv")] == [str(tmp_path / "edges.csv")]


def test_times_in_milliseconds_and_in_seconds_are_the_same_time(monkeypatch):
    mount(monkeypatch, store := S3())
    store.put("bucket/top/edges.csv", b"1,2\n")
    assert vf.read("store://top", workers=0).num_edges == 1
    (file,) = find_files("store://top")
    store.put("bucket/top/edges.csv", b"3,4\n")
    with pytest.raises(vf.ClusterError, match="has changed"):
        file.check()


@pytest.mark.parametrize("name", ["edges.csv", "edges.parquet", "edges"])
def test_a_result_that_is_replaced_while_it_is_read_gives_an_error_and_no_mix(tmp_path, name):
    write(tmp_path / name, pa.table({"source": [1, 2, 3], "target": [4, 5, 6]}), 2)
    first, second = file_source(tmp_path / name, EdgeOptions()).split(2)
    list(first.edges())
    write(tmp_path / name, pa.table({"source": [7, 8, 9, 1], "target": [7, 8, 9, 1]}), 2)
    with pytest.raises(vf.Error, match=r"has changed|No such file"):
        list(second.edges())


@pytest.mark.parametrize("name", ["out", "out.csv", "a b [1]?#%.v2/", "é.jsonl.gz"])
@pytest.mark.parametrize("scheme", ["fsspec+memory:/", "fsspec+file://", "file://", "FILE://localhost", "file:"])
def test_uris_are_written_and_read(tmp_path, monkeypatch, scheme, name):
    (tmp_path / "current").mkdir()
    monkeypatch.chdir(tmp_path / "current")
    top = f"{scheme}{tmp_path}/{uuid.uuid4().hex}"
    for edges in [(1, 2)], [(3, 4), (4, 5)]:
        graph = vf.from_edges(edges, workers=0)
        graph.write(f"{top}/{name}")
        graph.save(f"{top}/saved graph")
        for found in vf.read(f"{top}/{name}", workers=0), vf.load(f"{top}/saved graph", workers=0):
            assert found.edges().equals(graph.edges())
    assert not os.listdir()


@pytest.mark.parametrize(
    ("typed", "for_pyarrow", "as_shown"),
    [
        ("s3a://lake/a b/p-?.csv?region=x", "s3://lake/a%20b/p-%3F.csv?region=x", "s3://lake/a b/p-?.csv"),
        ("S3N://lake/[ab]%20#", "s3://lake/%5Bab%5D%20%23", "s3://lake/[ab]%20#"),
        ("s3://key:12/a+b@lake/me@home", "s3://key:12%2Fa%2Bb@lake/me%40home", "s3://***@lake/me@home"),
        ("s3://key:a%2Fb@lake?region=x", "s3://key:a%2Fb@lake?region=x", "s3://***@lake"),
        ("hdfs://node:8020/me@home/x", "hdfs://node:8020/me%40home/x", "hdfs://node:8020/me@home/x"),
        ("abfs://box@me.example/x?sv=1&sig=a/b", "abfs://box@me.example/x?sv=1&sig=a/b", "abfs://box@me.example/x"),
    ],
)
def test_how_a_uri_is_passed_on_and_shown(typed, for_pyarrow, as_shown):
    assert (Uri.parse(typed).for_pyarrow(), shown(typed)) == (for_pyarrow, as_shown)


def test_a_path_beside_a_uri_keeps_its_options():
    assert path_beside("s3://lake/a?.csv?endpoint_override=h/x", "t") == "s3://lake/a?-t.csv?endpoint_override=h/x"


def test_a_token_in_a_stores_own_error_is_hidden():
    assert hide_secrets("failed for 'https://me.example/x?sv=1&sig=abc'.") == "failed for 'https://me.example/x'."


class Refusing(MemoryFileSystem):
    """Quotes its URL, with the token, in each error, as Azure does."""

    protocol = "refusing"

    @classmethod
    def _strip_protocol(cls, path):
        return "/bucket/edges.csv"

    def info(self, path, **options):
        raise PermissionError("refused for 'https://me.example/edges.csv?sig=hunter2'")

    isdir = exists = info


class Web(MemoryFileSystem):
    """Takes whole URLs for paths, as fsspec's file system for HTTP does."""

    protocol = "web"

    @classmethod
    def _strip_protocol(cls, path):
        return path


fsspec.register_implementation("refusing", Refusing, clobber=True)
fsspec.register_implementation("web", Web, clobber=True)


def everything_shown(error):
    """Returns the text of an error and of its whole chain, suppressed or not."""
    chain = [each for each in (error.__cause__, error.__context__) if each]
    return "".join([repr(error), *traceback.format_exception_only(error), *map(everything_shown, chain)])


class Idle(vf.Pregel[vf.Vertex, int]):
    def compute(self, vertex, messages):
        vertex.vote_to_halt()


@pytest.mark.parametrize(
    "path",
    [
        "unknown://key:hunter2@lake/edges.csv",
        "unknown://key:hun/hunter2 +@lake/edges.csv",
        "unknown://lake/edges.csv?sig=hunter2",
        "s3://key:hunter2@lake/edges.csv?no_such_option=1&region=us-east-1&endpoint_override=127.0.0.1:9",
        "s3a://key:hunter2@la ke/edges.csv?region=us-east-1&endpoint_override=127.0.0.1:9",
        "fsspec+unknown://key:hunter2@lake/edges.csv",
        "fsspec+refusing://key:hunter2@lake/edges.csv",
        Path("s3://key:hunter2@lake/edges.csv"),
        b"s3://key:hunter2@lake/edges.csv",
        ["s3://key:hunter2@lake/edges.csv", 7],
    ],
    ids=range(10),
)
def test_no_error_shows_a_secret(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    graph = vf.from_edges([(1, 2)], workers=0)
    calls = [vf.read, vf.load, graph.save, graph.write, lambda path: graph.run(Idle(), checkpoint=path)]
    for call in calls:
        with pytest.raises((vf.InputError, vf.StorageError)) as caught:
            call(path)
        assert "hunter2" not in everything_shown(caught.value)
    assert not os.listdir()


def test_a_url_that_is_its_own_path_is_read_and_not_shown():
    url = "web://key:hunter2@host/edges.csv?token=hunter2"
    Web().pipe_file(url, b"source,target\n1,2\n")
    try:
        assert vf.read(f"fsspec+{url}", workers=0).num_edges == 1
        assert "hunter2" not in repr(find_files(f"fsspec+{url}"))
    finally:
        del Web.store[url]


def test_an_error_about_several_files_shows_no_options(tmp_path):
    for name in "a.gml", "b.gml":
        (tmp_path / name).write_text("graph [ ]")
    with pytest.raises(vf.InputError, match="holds a whole graph") as caught:
        vf.read(f"file://{tmp_path}?sig=hunter2")
    assert "hunter2" not in everything_shown(caught.value)
