"""Reads what Ray's public API does not tell about a user's cluster.

A vendor's build of Ray may lack any of these internals, or have changed it. So each function here says what it returns
in that case, and none raises.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial, reduce, wraps
from typing import Any, NamedTuple, TypeVar

import ray

ON_THE_HEAD = {"node:__internal_head__": 0.001}  # a sliver of the resource that only the head node has

T = TypeVar("T")

# By our own name: the module of each internal, and its dotted name in there.
INTERNALS = {
    "node": ("ray._private.worker", "_global_node"),
    "worker": ("ray._private.worker", "global_worker"),
    "worker's mode": ("ray._private.worker", "global_worker.mode"),
    "mode of tasks": ("ray._private.worker", "WORKER_MODE"),
    "state accessor": ("ray._private.state", "state._global_state_accessor"),
    "state accessor before 2.52": ("ray._private.state", "state.global_state_accessor"),
    "free resources": ("ray._private.state", "available_resources_per_node"),
    "draining nodes": ("ray._private.state", "state.get_draining_nodes"),
    "control client": ("ray.experimental.internal_kv", "internal_kv_get_gcs_client"),
    "status message": ("ray.core.generated.autoscaler_pb2", "GetClusterStatusReply"),
    "init": ("ray._private.worker", "init"),
    "shutdown": ("ray._private.worker", "shutdown"),
}
TASK_SECONDS = 30.0  # how long a task that only looks something up may take, with the start of its process


class Scaling(NamedTuple):
    """Holds what Ray's control service knows of autoscaling."""

    has_instance_ids: bool  # an autoscaler gives these to its nodes, and so does KubeRay without one
    is_launching: bool


def _find(name: str) -> Any:
    """Returns the internal that has this name in `INTERNALS`, or None if Ray lacks it."""
    module, path = INTERNALS[name]
    try:
        return reduce(getattr, path.split("."), sys.modules.get(module) or importlib.import_module(module))
    except (ImportError, AttributeError):
        return None


def own_node() -> object:
    """Returns Ray's object for this process's node, which is new after each `ray.init()`.

    It is None before that, over Ray Client, and if Ray does not tell.
    """
    return _find("node")


def is_in_task() -> bool:
    """Tells whether this process runs Ray's tasks or an actor. It says no if Ray does not tell."""
    mode = _find("worker's mode")
    return mode is not None and mode == _find("mode of tasks")


def owners_of_threads() -> list[object]:
    """Returns those of Ray's objects whose destructors join threads, as far as they can be found."""
    found = map(_find, ("state accessor", "state accessor before 2.52", "worker", "node"))
    return [owner for owner in found if owner is not None]


def intercept(name: str, around: Callable[..., object]) -> Callable[[], None]:
    """Turns each call of `ray.init` or `ray.shutdown` into `around(body, ...)`, if it can. Returns what undoes that.

    Each is a wrapper, and this replaces the body in its closure. To replace the attribute of `ray` would miss every
    module that has run `from ray import init`.
    """
    wrapper = _find(name)
    try:
        cell = wrapper.__closure__[wrapper.__code__.co_freevars.index("func")]
    except (AttributeError, TypeError, ValueError):
        return lambda: None
    body = cell.cell_contents
    cell.cell_contents = wraps(body)(partial(around, body))
    return partial(setattr, cell, "cell_contents", body)


def free_resources() -> dict[str, dict[str, float]] | None:
    """Returns the resources that are free on each node, by its id, or None if Ray does not tell."""
    return _ask_cluster(_read_free_resources)


def draining_nodes() -> set[str]:
    """Returns the ids of the draining nodes, or none if Ray does not tell."""
    return _ask_cluster(_read_draining_nodes) or set()


def scaling() -> Scaling:
    """Returns the state of autoscaling. If Ray does not tell, it is that of a cluster without an autoscaler."""
    return _ask_cluster(_read_scaling) or Scaling(has_instance_ids=False, is_launching=False)


def _ask_cluster(read: Callable[[], T]) -> T | None:
    """Returns `read()`, or None if that fails. Over Ray Client, a task on the cluster makes the call."""
    try:
        if own_node() is not None:
            return read()
        answer: T = ray.get(ray.remote(num_cpus=0)(read).remote(), timeout=TASK_SECONDS)
    except Exception:  # an internal that has changed may fail in any way
        return None
    return answer


def _read_free_resources() -> dict[str, dict[str, float]]:
    return {node_id: dict(free) for node_id, free in _find("free resources")().items()}


def _read_draining_nodes() -> set[str]:
    return set(_find("draining nodes")())


def _read_scaling() -> Scaling:
    status = _find("status message").FromString(_find("control client")().get_cluster_status())
    launches = status.autoscaling_state
    return Scaling(
        has_instance_ids=any(node.instance_id for node in status.cluster_resource_state.node_states),
        is_launching=bool(launches.pending_instance_requests or launches.pending_instances),
    )
