"""Measures a run across hosts with their own addresses: network namespaces on a bridge that leads nowhere else."""

import json
import os
import subprocess
import sys

import numpy as np

import vertexflow as vf
from benchmarks.measure import in_new_process, memory, report, rmat, scratch
from benchmarks.textbook import PageRank
from vertexflow.runtime.ray.head import SWITCHES, keep_ray_private, patch_ray

HEAD, HOSTS = "10.77.0.1", ("10.77.0.2", "10.77.0.3")


def hosts(scale=20):
    """Checks the answers on a graph and on a tenth of it, and that the driver's memory does not grow with it."""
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
    for (top, addresses, _), scores in zip(runs, expected, strict=True):
        assert sorted(addresses) == list(HOSTS), addresses
        assert list(top) == [f"user-{id}" for id in scores.index], top
        np.testing.assert_allclose(list(top.values()), scores, rtol=1e-9)
    small, large = (peak / 2**20 for _, _, peak in runs)
    report(
        "driver's peak memory for ten times the edges", large / small, f"{large:.0f} against {small:.0f} MiB", most=1.1
    )


def drive(address, folder):
    """Runs PageRank, and returns the best scores, the workers' addresses, and this process's peak memory."""
    import ray

    ray.init(address, _node_ip_address=HEAD, log_to_driver=False)
    with vf.read(folder) as graph:
        top = graph.run(PageRank()).top(5)["score"]
        known = {node["NodeID"][:8]: node["NodeManagerAddress"] for node in ray.nodes()}
        return top.to_dict(), [known[name.rpartition("/")[2]] for name in graph.layout.node], memory("VmHWM")


def _ip(commands, within=()):
    """Runs commands of `ip`, which semicolons separate. `within` is the command that enters another namespace."""
    subprocess.run([*within, "ip", "-batch", "-"], input=commands.replace("; ", "\n"), text=True, check=True)


def _add_host(number, address, head):
    """Makes a network namespace with this address on the bridge, and starts a Ray node in it."""
    holder = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE)
    holder.stdout.readline()
    within = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
    _ip(f"link add port{number} type veth peer name wire netns {holder.pid}; link set port{number} master hub up")
    _ip(f"link set lo up; addr add {address}/24 dev wire; link set wire up", within)
    options = [f"--address={head}", f"--node-ip-address={address}", "--num-cpus=1", f"--object-store-memory={2**30}"]
    subprocess.run(
        [*within, sys.executable, "-m", "ray.scripts.scripts", "start", *options], check=True, stdout=sys.stderr
    )


def _inside(folders):
    """Builds the network and the cluster, and prints what `drive` returns for each folder."""
    if os.getpid() != 1:
        sys.exit("run this as `python -m benchmarks hosts`, which gives it a network of its own")
    _ip(f"link set lo up; link add hub type bridge; addr add {HEAD}/24 dev hub; link set hub up")
    keep_ray_private()
    from ray.cluster_utils import Cluster

    # Here the nodes need their own addresses. The calls out stay switched off, and this network has no route out.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "1"
    patch_ray("ray._private.ray_constants.ENABLE_RAY_CLUSTER", True)
    cluster = Cluster()
    cluster.add_node(num_cpus=0, node_ip_address=HEAD, object_store_memory=2**28, no_monitor=True)
    for number, address in enumerate(HOSTS):
        _add_host(number, address, cluster.address)
    from benchmarks.hosts import drive  # under its own name, for the new processes

    print(json.dumps([in_new_process(drive, cluster.address, folder) for folder in folders]), flush=True)
    os._exit(0)


SUITES = {"hosts": hosts}

if __name__ == "__main__":
    _inside(sys.argv[1:])
