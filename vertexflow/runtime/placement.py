"""Which node each actor goes to.

Actors reserve no CPU, since an idle graph would then starve Ray Data and every other graph. So Ray would
put any number on one node, and the limit is kept here: a worker of a graph for each CPU.
"""

import math
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray
from ray._private import state
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from vertexflow.errors import ClusterError
from vertexflow.runtime.ray import connection, head

MOST_WORKERS = 1000  # that an autoscaler is asked for; a round passes a reference between each pair
REACTION_SECONDS = 20.0  # for an autoscaler to begin launching nodes
AUTOSCALE_SECONDS = 600.0  # for them to join
RELEASE_SECONDS = 3.0  # for the resources of actors that were just killed to show as free


class Node(NamedTuple):
    id: str
    name: str
    cpus: int
    room: int  # for workers
    memory: float = math.inf

    def pin(self) -> NodeAffinitySchedulingStrategy:
        return NodeAffinitySchedulingStrategy(self.id, soft=False)


class Request(NamedTuple):
    workers: int | None  # None: one on each node
    or_fewer: bool
    resources: Mapping[str, float]  # reserved by each worker
    labels: Mapping[str, str]  # in the syntax of Ray's label selectors
    bytes: int = 0  # that the workers will need between them, where that is known
    speeds: Mapping[str, float] = {}  # by node: that of a core in earlier runs, as a fraction of the fastest

    def actor_options(self, node: Node) -> dict[str, Any]:
        custom = dict(self.resources)
        return {
            "num_cpus": custom.pop("CPU", 0),
            "num_gpus": custom.pop("GPU", 0),
            "memory": custom.pop("memory", None),
            "resources": custom,
            "max_restarts": 0,
            "scheduling_strategy": node.pin(),
            "enable_task_events": False,  # a record per round, which nobody reads
            # The private Ray's processes have these already, and start sooner without an environment of their own.
            "runtime_env": None if connection.is_private() else {"env_vars": head.WORKER_VARIABLES},
        }

    def room(self, cpus: int, free: Mapping[str, float]) -> int:
        fitting = (free.get(name, 0) / amount + 1e-9 for name, amount in self.resources.items())
        return int(min([cpus, *fitting]))

    def admits(self, labels: Mapping[str, str]) -> bool:
        return all(_selects(selector, labels.get(key)) for key, selector in self.labels.items())


def place(request: Request) -> list[Node]:
    """A node for each worker, spread as widely as they go."""
    return choose(_wait_for_room(request), request.workers, request.bytes)


def choose(nodes: list[Node], workers: int | None, needed: int) -> list[Node]:
    """First the places with the memory for a worker's part of `needed`, then the emptiest, then the fastest."""
    if workers is None:
        return nodes
    places = [(node, turn) for node in nodes for turn in range(node.room)]
    places.sort(key=lambda place: (place[0].memory < (place[1] + 1) * needed / workers, place[1]))
    return [node for node, _ in places[:workers]]


def _wait_for_room(request: Request) -> list[Node]:
    wanted = request.workers or 1
    least = 1 if request.or_fewer else wanted
    nodes = _settled_nodes(request, wanted)
    if _room(nodes) < least <= MOST_WORKERS and _has_autoscaler():
        _scale_up(request, least)
        nodes = _settled_nodes(request, wanted)
    if _room(nodes) < least:
        where = "this machine" if connection.is_private() else "the Ray cluster"
        terms = {"resources": request.resources, "labels": request.labels}
        raise ClusterError(
            f"cannot place {wanted} worker{'s' * (wanted > 1)}: {where} has room for {_room(nodes)}"
            + "".join(f" with {name} {value}" for name, value in terms.items() if value)
        )
    return nodes


def _scale_up(request: Request, workers: int) -> None:
    """The autoscaler adds nodes for a pending placement group, but not for actors without CPUs."""
    demand = ray.util.placement_group(
        [{"CPU": 1.0, **request.resources}] * workers,
        bundle_label_selector=[dict(request.labels)] * workers if request.labels else None,
    )
    asked = last_launch = time.monotonic()
    try:
        while not demand.wait(1) and _room(suitable_nodes(request)) < workers:
            now, scaling = time.monotonic(), _status().autoscaling_state
            if scaling.pending_instance_requests or scaling.pending_instances:
                last_launch = now
            if now - last_launch > REACTION_SECONDS or now - asked > AUTOSCALE_SECONDS:
                break
    finally:
        ray.util.remove_placement_group(demand)


def _settled_nodes(request: Request, wanted: int) -> list[Node]:
    deadline = time.monotonic() + (RELEASE_SECONDS if request.resources else 0)
    while _room(nodes := suitable_nodes(request)) < wanted and time.monotonic() < deadline:
        time.sleep(0.1)
    return nodes


def suitable_nodes(request: Request) -> list[Node]:
    """The nodes that suit and have room, those of the highest throughput first."""
    free = state.available_resources_per_node() if request.resources else {}
    nodes = []
    for node in ray.nodes():
        if node["Alive"] and request.admits(node["Labels"]):
            cpus = math.ceil(node["Resources"].get("CPU", 0))
            # More workers than cores is slow, but it is how one tries a layout on a laptop.
            limit = max(8, 2 * cpus) if connection.is_private() else cpus
            if room := request.room(limit, free.get(node["NodeID"], {})):
                name = f"{node['NodeManagerHostname']}/{node['NodeID'][:8]}"
                nodes.append(Node(node["NodeID"], name, cpus, room, node["Resources"].get("memory", math.inf)))
    return sorted(nodes, key=lambda node: (-node.cpus * request.speeds.get(node.name, 1), -node.memory, node.id))


def _room(nodes: list[Node]) -> int:
    return sum(node.room for node in nodes)


def _has_autoscaler() -> bool:
    """An autoscaler gives its nodes instance ids. Over Ray Client there is no way to ask."""
    if connection.is_private() or connection.session() is None:
        return False
    return any(node.instance_id for node in _status().cluster_resource_state.node_states)


def _status() -> Any:
    reply = internal_kv_get_gcs_client().get_cluster_status()
    return autoscaler_pb2.GetClusterStatusReply.FromString(reply)  # type: ignore[attr-defined]


def _selects(selector: str, value: str | None) -> bool:
    wanted = selector.removeprefix("!")
    choices = wanted[3:-1].split(",") if wanted.startswith("in(") else [wanted]
    return (value in [choice.strip() for choice in choices]) != selector.startswith("!")
