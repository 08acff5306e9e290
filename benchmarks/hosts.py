"""Measures a run across hosts with their own addresses, whose cables delay every frame."""

import json
import os
import re
import subprocess
import sys

import numpy as np

import vertexflow as vf
from benchmarks.measure import in_new_process, memory, race, report, rmat, scratch, slowdown
from benchmarks.network import Namespace, add_bridge, ip, plug_in, within
from benchmarks.textbook import PageRank
from vertexflow.runtime.ray.head import SWITCHES, keep_ray_private, patch_ray

HEAD, HOSTS = "10.77.0.1", ("10.77.0.2", "10.77.0.3")
DELAY_SECONDS = 0.001  # on each cable, in each direction


def hosts(scale=20):
    """Checks the answers on a graph and on a tenth of it, and that the driver's memory does not grow with it.

    It also checks that the payloads went over the workers' own connections, and that the delay was there.
    """
    folders, expected = [], []
    for name, edges in (("tenth", rmat(scale)[::10]), ("whole", rmat(scale))):
        folders.append(folder := scratch() / f"hosts-{name}")
        folder.mkdir()
        for part in range(8):
            ("user-" + edges[["source", "target"]][part::8].astype(str)).to_parquet(
                folder / f"{part}.parquet", index=False
            )
        expected.append(vf.from_edges(edges, workers=0).run(PageRank()).top(5)["score"])
    # The namespace has its own process ids too, so that all that is started inside ends with it.
    apart = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    command = [*apart, sys.executable, "-m", "benchmarks.hosts", *map(str, folders)]
    runs = json.loads(subprocess.check_output(command, env=os.environ | SWITCHES, text=True).splitlines()[-1])
    for run, scores in zip(runs, expected, strict=True):
        assert sorted(run["addresses"]) == list(HOSTS), run
        assert run["way"] == "TCP" and run["bytes between workers"] >= run["bytes of payloads"] > 0, run
        assert run["empty superstep"] >= 2 * DELAY_SECONDS, run
        assert list(run["top"]) == [f"user-{id}" for id in scores.index], run
        np.testing.assert_allclose(list(run["top"].values()), scores, rtol=1e-9)
    ours, bare = runs[0]["empty superstep"], runs[0]["round trip"]
    slowdown("an empty superstep with 1 ms of delay, over one Ray round trip", ours, bare)
    small, large = (run["peak"] / 2**20 for run in runs)
    report(
        "driver's peak memory for ten times the edges", large / small, f"{large:.0f} against {small:.0f} MiB", most=1.1
    )


class Waiting(vf.Pregel[vf.Vertex, bool]):
    """Keeps one vertex awake, and sends nothing."""

    awake: vf.Id

    def compute(self, vertex, messages):
        if vertex.id != self.awake or self.superstep == 100:
            vertex.vote_to_halt()


def drive(address, folder):
    """Runs PageRank, and returns the best scores with what `hosts` checks and reports."""
    import ray

    ray.init(address, _node_ip_address=HEAD, log_to_driver=False)
    with vf.read(folder) as graph:
        before = _bytes_between(graph.layout.pid)
        result = graph.run(PageRank())
        between = _bytes_between(graph.layout.pid) - before
        top, peak = result.top(5)["score"], memory("VmHWM")
        known = {node["NodeID"][:8]: node["NodeManagerAddress"] for node in ray.nodes()}
        cluster = graph._handle.cluster
        [(round_trip, _)] = race(lambda: cluster.call(0, lambda worker: None), rounds=101)
        return {
            "top": top.to_dict(),
            "addresses": [known[name.rpartition("/")[2]] for name in graph.layout.node],
            "peak": peak,
            "way": cluster._crew.way.name,
            "bytes of payloads": int(result.stats["bytes_sent"].sum()),
            "bytes between workers": between,
            "empty superstep": float(graph.run(Waiting(awake=top.index[0])).stats["seconds"].median()),
            "round trip": round_trip,
        }


def _bytes_between(pids):
    """Returns the bytes that the kernel has delivered to these processes, on TCP connections between two of them."""
    received = {}  # by the two ends of a connection
    for pid in pids:
        listing = subprocess.check_output([*within(pid), "ss", "-HOntip", "state", "established"], text=True)
        for line in listing.splitlines():
            if f"pid={pid}," in line:
                here, there = line.replace("[::ffff:", "").replace("]", "").split()[2:4]
                received[here, there] = sum(map(int, re.findall(r"bytes_received:(\d+)", line)))
    return sum(count for (here, there), count in received.items() if (there, here) in received)


def _add_host(address, head):
    """Makes a network namespace with this address on the bridge, and starts a Ray node in it."""
    host = Namespace()
    plug_in(host, address, os.getpid(), DELAY_SECONDS)
    options = [f"--address={head}", f"--node-ip-address={address}", "--num-cpus=1", f"--object-store-memory={2**30}"]
    command = [*host.within, sys.executable, "-m", "ray.scripts.scripts", "start", *options]
    subprocess.run(command, check=True, stdout=sys.stderr)


def _inside(folders):
    """Builds the network and the cluster, and prints what `drive` returns for each folder."""
    if os.getpid() != 1:
        sys.exit("run this as `python -m benchmarks hosts`, which gives it a network of its own")
    add_bridge(os.getpid())
    ip(f"link set lo up; addr add {HEAD}/24 dev hub")
    keep_ray_private()
    from ray.cluster_utils import Cluster

    # Here the nodes need their own addresses. The calls out stay switched off, and this network has no route out.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
    patch_ray("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)
    cluster = Cluster()
    cluster.add_node(num_cpus=0, node_ip_address=HEAD, object_store_memory=2**28, no_monitor=True)
    for address in HOSTS:
        _add_host(address, cluster.address)
    from benchmarks.hosts import drive  # under its own name, for the new processes

    print(json.dumps([in_new_process(drive, cluster.address, folder) for folder in folders]), flush=True)
    os._exit(0)


SUITES = {"hosts": hosts}

if __name__ == "__main__":
    _inside(sys.argv[1:])
