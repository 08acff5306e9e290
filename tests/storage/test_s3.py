"""Against a real S3 server on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

import pytest
from pyarrow import fs

import vertexflow as vf
from benchmarks.textbook import PageRank
from tests.graphs import column
from tests.storage.programs import stored_graph
from tests.storage.test_checkpoints import cut_short
from tests.storage.test_saving import assert_same
from vertexflow.storage import lock
from vertexflow.storage.archive import Folder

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
