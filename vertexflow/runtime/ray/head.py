"""Runs the private Ray's head node, as a script that ends the node when it reads a line or the end of its input.

In a process of its own it can set Ray's switches without touching the user's, and it outlives a killed
driver long enough to clean up. It imports nothing of Vertexflow, which would slow the start.
"""

import os
import pkgutil
import shutil
import sys
from contextlib import suppress

import psutil

_EXIT_SECONDS = 5  # how long the node's killed processes may take to end


def do_nothing(*args: object, **kwargs: object) -> None:
    """Stands in for a function of Ray's that must not run."""


# Workers must salt their hashes alike, or a loop over a set of texts would take another order on each.
WORKER_VARIABLES = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "random").replace("random", "0")}
SWITCHES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take loopback addresses, on Linux too
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # workers use this environment, not a new one each
    "RAY_USAGE_STATS_ENABLED": "0",
}
# Ray reads the first two switches as it is imported, which may have happened already.
SWITCH_PATCHES: dict[str, object] = {
    "ray._private.ray_constants.ENABLE_RAY_CLUSTER": False,
    "ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
}
# The API server asks cloud metadata addresses who it is, and no option stops that.
NODE_PATCHES = SWITCH_PATCHES | {"ray._private.node.Node.start_api_server": do_nothing}
# These would tie the new node to the addresses of another cluster.
CLEARED_VARIABLES = ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT")


def patch_ray(target: str, value: object) -> object:
    """Replaces the internal of Ray that has this dotted name, and returns its old value.

    It raises if there is no such internal. A plain assignment would add an attribute that Ray never reads.
    """
    owner_name, _, name = target.rpartition(".")
    try:
        owner = pkgutil.resolve_name(owner_name)
        old = getattr(owner, name)
    except (ImportError, AttributeError) as error:
        raise RuntimeError(
            f"the installed Ray has no {target}, which Vertexflow replaces to keep its own Ray private and quiet. "
            "Install a version of Ray that Vertexflow requires"
        ) from error
    setattr(owner, name, value)
    return old


def keep_ray_private() -> None:
    """Keeps every Ray node that this process starts on loopback, and from calling out."""
    os.environ.update(SWITCHES)
    for target, value in NODE_PATCHES.items():
        patch_ray(target, value)


def serve(cores: int) -> None:
    """Starts a head node and prints its address. When told to stop, kills its processes and removes its files."""
    for name in CLEARED_VARIABLES:
        os.environ.pop(name, None)
    keep_ray_private()
    os.environ.update(WORKER_VARIABLES)
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    params = RayParams(num_cpus=cores, num_gpus=0, no_monitor=True, include_dashboard=False)
    node = Node(params, head=True, shutdown_at_exit=False, spawn_reaper=True, ray_init_cluster=True)
    try:
        print(node.gcs_address, flush=True)
        sys.stdin.readline()
    finally:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(psutil.Process().children(), timeout=_EXIT_SECONDS)
        shutil.rmtree(node.get_session_dir_path(), ignore_errors=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
    os._exit(0)
