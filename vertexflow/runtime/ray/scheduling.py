"""Finds the Ray nodes that have room for workers, asks an autoscaler for more, and pins each actor to its node.

Actors reserve no CPU, since an idle graph would then starve Ray Data and every other graph. So Ray would
put any number on one node, and the limit is kept here: a worker of a graph for each CPU.
"""

import math
import time

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vertexflow.errors import ClusterError
from vertexflow.runtime.nodes import Node, Request, choose_nodes
from vertexflow.runtime.ray import autoscaler, connection, head, internals
from vertexflow.runtime.ray.draining import draining_nodes

MOST_WORKERS = 1000  # an autoscaler is asked for no more, as a round passes a reference between each pair
REACTION_SECONDS = 20.0  # how long an autoscaler may take to begin launching nodes
AUTOSCALE_SECONDS = 600.0  # how long those nodes may take to join
RELEASE_SECONDS = 3.0  # how long the resources of actors that were just killed may take to show as free
_POLL_SECONDS = 0.1  # between two looks at those resources

# The private Ray takes more workers than it has cores. That is slow, but it is how one tries a layout on a laptop.
_PRIVATE_WORKERS_PER_CPU = 2
_LEAST_PRIVATE_ROOM = 8


def place(request: Request) -> list[Node]:
    """Returns a node for each worker, spread as widely as they go. Raises if there is no room for them."""
    return choose_nodes(_wait_for_room(request), request.workers, request.needed_bytes)


def suitable_nodes(request: Request) -> list[Node]:
    """Returns the nodes that suit a request and have room now, those of the highest throughput first."""
    free = _free_resources() if request.resources else {}
    nodes, avoided = [], request.avoided | draining_nodes()
    for entry in ray.nodes():
        if not entry["Alive"] or entry["NodeID"] in avoided or not request.admits(entry["Labels"]):
            continue
        node_id, resources = entry["NodeID"], entry["Resources"]
        cpus = math.ceil(resources.get("CPU", 0))
        limit = max(_LEAST_PRIVATE_ROOM, _PRIVATE_WORKERS_PER_CPU * cpus) if connection.is_private() else cpus
        taken = request.taken.get(node_id, 0)
        if room := request.room(limit - taken, free.get(node_id, {})):
            name, memory = f"{entry['NodeManagerHostname']}/{node_id[:8]}", resources.get("memory", math.inf)
            nodes.append(Node(id=node_id, name=name, cpus=cpus, room=room, memory=memory, taken=taken))
    return sorted(nodes, key=lambda node: (-node.cpus * request.speeds.get(node.name, 1), -node.memory, node.id))


def _free_resources() -> dict[str, dict[str, float]]:
    """Returns what is free on each node, by its id, or the most that may be if Ray tells only the sum."""
    if (free := internals.free_resources()) is not None:
        return free
    in_all = ray.available_resources()
    return {
        entry["NodeID"]: {name: min(amount, in_all.get(name, 0)) for name, amount in entry["Resources"].items()}
        for entry in ray.nodes()
    }


def pinned_to(node: Node) -> NodeAffinitySchedulingStrategy:
    """Returns the strategy that runs an actor or a task on this node, or else fails."""
    return NodeAffinitySchedulingStrategy(node.id, soft=False)


def actor_options(request: Request, node: Node) -> dict[str, object]:
    """Returns Ray's options for the actor of a worker on this node."""
    custom = dict(request.resources)
    return {
        "num_cpus": custom.pop("CPU", 0),
        "num_gpus": custom.pop("GPU", 0),
        "memory": custom.pop("memory", None),
        "resources": custom,
        "max_restarts": 0,
        "scheduling_strategy": pinned_to(node),
        "enable_task_events": False,  # Ray would keep a record of each round, which nobody reads
        # The private Ray's processes have these already, and start sooner without an environment of their own.
        "runtime_env": None if connection.is_private() else {"env_vars": head.WORKER_VARIABLES},
    }


def _wait_for_room(request: Request) -> list[Node]:
    """Returns the suitable nodes once they have room for the workers, with an autoscaler's help if there is one."""
    wanted = request.workers or 1
    least = 1 if request.or_fewer else wanted
    nodes = _nodes_after_release(request, wanted)
    if _room(nodes) < least <= MOST_WORKERS and not connection.is_private() and autoscaler.is_running():
        _scale_up(request, least)
        nodes = _nodes_after_release(request, wanted)
    if _room(nodes) < least:
        workers = f"{wanted} workers" if wanted > 1 else f"{wanted} worker"
        where = "this machine" if connection.is_private() else "the Ray cluster"
        terms = {"resources": request.resources, "labels": request.labels}
        raise ClusterError(
            f"cannot place {workers}: {where} has room for {_room(nodes)}"
            + "".join(f" with {name} {value}" for name, value in terms.items() if value)
        )
    return nodes


def _nodes_after_release(request: Request, workers: int) -> list[Node]:
    """Returns the suitable nodes. If they lack room, it first waits a little for Ray to release resources."""
    deadline = time.monotonic() + (RELEASE_SECONDS if request.resources else 0)
    while _room(nodes := suitable_nodes(request)) < workers and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return nodes


def _room(nodes: list[Node]) -> int:
    return sum(node.room for node in nodes)


def _scale_up(request: Request, workers: int) -> None:
    """Asks the autoscaler for room for that many workers, and waits until there is or nothing more is coming.

    It asks with a placement group, as the autoscaler adds no nodes for actors without CPUs.
    """
    demand = ray.util.placement_group(
        [{"CPU": 1.0, **request.resources}] * workers,
        bundle_label_selector=[dict(request.labels)] * workers if request.labels else None,
    )
    asked = last_launch = time.monotonic()
    try:
        while not demand.wait(timeout_seconds=1) and _room(suitable_nodes(request)) < workers:
            now = time.monotonic()
            if internals.scaling().is_launching:
                last_launch = now
            if now - last_launch > REACTION_SECONDS or now - asked > AUTOSCALE_SECONDS:
                break
    finally:
        ray.util.remove_placement_group(demand)
