"""The private Ray's head node. This runs as a script, and ends the node at a line or the end of its input.

In a process of its own it can set Ray's switches without touching the user's, and it outlives a killed
driver long enough to clean up. It imports nothing of Vertexflow, which would slow the start.
"""

import os
import shutil
import sys
from contextlib import suppress

import psutil

# Workers must salt their hashes alike, or a loop over a set of texts would take another order on each.
WORKER_VARIABLES = {"PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "random").replace("random", "0")}
SWITCHES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback addresses, on Linux too
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # workers use this environment, not a new one each
    "RAY_USAGE_STATS_ENABLED": "0",
}


def keep_ray_private() -> None:
    """Keeps every Ray node that this process starts on loopback, and from calling out."""
    os.environ.update(SWITCHES)
    from ray._private import node, ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    # The API server asks cloud metadata addresses who it is, and no option stops that.
    node.Node.start_api_server = lambda *args, **kwargs: None  # type: ignore[method-assign]


def serve(cores: int) -> None:
    for name in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_GCS_SERVER_PORT"):
        os.environ.pop(name, None)
    keep_ray_private()
    os.environ.update(WORKER_VARIABLES)
    from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    ensure_token_if_auth_enabled()
    params = RayParams(num_cpus=cores, num_gpus=0, no_monitor=True, include_dashboard=False)
    node = Node(params, head=True, shutdown_at_exit=False, spawn_reaper=True, ray_init_cluster=True)
    try:
        print(node.gcs_address, flush=True)
        sys.stdin.readline()
    finally:
        processes = psutil.Process().children(recursive=True)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(psutil.Process().children(), timeout=5)
        shutil.rmtree(node.get_session_dir_path(), ignore_errors=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
    os._exit(0)
