"""Against a real S3 server on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time

import pytest
from pyarrow import fs

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.graphs import column
from tests.io.test_paths import everything_shown
from tests.storage.programs import stored_graph
from tests.storage.test_checkpoints import cut_short
from tests.storage.test_saving import assert_same
from vertexflow.io.filesystem.folders import Folder
from vertexflow.storage import lock

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    """A function from a path in a bucket to its URI."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS's `weed` on the PATH")
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        free = [each.getsockname()[1] for each in sockets]
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports, folder = dict(zip(names, free, strict=True)), tmp_path_factory.mktemp("seaweed")
    options = [
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        f"-dir={folder}",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    options += ["-master.volumeSizeLimitMB=16", "-volume.max=64", *(f"-{name}={port}" for name, port in ports.items())]
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "secret"}
    server = subprocess.Popen(
        ["weed", "server", *options], cwd=folder, env=os.environ | keys, stderr=subprocess.DEVNULL
    )
    query = f"endpoint_override=127.0.0.1:{ports['s3.port']}&scheme=http&region=us-east-1"
    try:
        for _ in range(600):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports["s3.port"])):
                break
            time.sleep(0.1)
        system, bucket = fs.FileSystem.from_uri(f"s3://tester:secret@lake?{query}&allow_bucket_creation=true")
        system.create_dir(bucket)
        yield lambda path: f"s3://tester:secret@lake/{path}?{query}"
    finally:
        server.kill()
        server.wait()


def test_save_and_load(s3, warm):
    graph = stored_graph(workers=2, threads=2)
    for _ in range(2):
        graph.save(s3("graph"))
    assert_same(graph, vf.load(s3("graph"), workers=2, threads=2))
    assert_same(graph, vf.load(s3("graph"), workers=0))


def test_checkpoint_and_resume(s3, warm):
    cut_short(stored_graph(workers=2, threads=2), PageRank(), 4, s3("checkpoints"))
    assert sorted(Folder.at(s3("checkpoints")).names()) == ["superstep-000000003", "superstep-000000004"]
    graph = stored_graph(workers=0)
    result = graph.run(PageRank(), checkpoint=s3("checkpoints"))
    assert result.resumed_from == 4 and column(result) == pytest.approx(column(graph.run(PageRank())))


def test_a_living_lease_is_respected_and_a_dead_one_taken(s3, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.3)
    graph, folder = stored_graph(workers=0), Folder.at(s3("leased"))
    with lock.locked(folder), pytest.raises(vf.StorageError, match="another run is writing"):
        graph.run(PageRank(), checkpoint=s3("leased"))
    with folder.writing(lock.LOCK) as stream:
        stream.write(b"a driver that died")
    assert graph.run(PageRank(), checkpoint=s3("leased")).converged


@pytest.mark.parametrize("name", ["edges", "edges.v2/", "a b [1]?.csv.gz", "edges.parquet"])
def test_write_over_an_earlier_result(s3, warm, name):
    for graph in stored_graph(workers=2, threads=2), vf.from_edges([(1, 2)], workers=0):
        graph.write(s3(f"written/{name}"))
        assert vf.read(s3(f"written/{name}").replace("s3:", "s3a:"), workers=0).num_edges == graph.num_edges
    assert not [path for path in Folder.at(s3("written")).entries(recursive=True) if path.startswith(".")]


def test_globs(s3):
    for name in "day 1/a.csv", "day 2/b.csv", "day 2/c.csv":
        vf.from_edges([(1, 2)], workers=0).write(s3(f"globs/{name}"))
    patterns = ["day ?/[ab].csv", "**/c.csv", "day%202", ""]
    assert [vf.read(s3(f"globs/{pattern}"), workers=0).num_edges for pattern in patterns] == [2, 1, 2, 3]


class Remembers(PageRank):
    origin: str = ""


def test_the_secret_is_in_no_error_and_no_manifest(s3):
    graph = stored_graph(workers=0)
    graph.save(s3("private/graph"))
    loaded = vf.load(s3("private/graph"), workers=0)
    result = loaded.run(Remembers(origin=s3("")), checkpoint=s3("private/run"), checkpoint_every=5, compile=False)
    folder = Folder.at(s3("private"))
    texts = [folder.read(path).decode() for path in folder.entries(recursive=True) if path.endswith(".json")]
    assert len(texts) == 3
    for call in vf.read, vf.load, graph.save, graph.write:
        with pytest.raises(vf.Error) as caught:
            call(s3("private/other").replace("secret", "wrong/secret"))
        texts.append(everything_shown(caught.value))
    assert not any("secret" in text for text in [*texts, repr(loaded), repr(result), repr(folder)])


def test_keys_that_are_set_after_the_private_ray_has_started_reach_an_open_graph(s3):
    script = f"""if True:
        import os
        import vertexflow as vf

        graph = vf.from_edges([(1, 2), (2, 3)], workers=1)
        os.environ |= {{"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "secret"}}
        graph.save({s3("later").replace("tester:secret@", "")!r})
    """
    variables = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    subprocess.run([sys.executable, "-c", script], env=variables | {"AWS_EC2_METADATA_DISABLED": "true"}, check=True)
    assert vf.load(s3("later"), workers=0).num_edges == 2
