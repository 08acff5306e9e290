"""Starts the actors of a crew, and passes over the nodes that turn out to take none."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ray
from ray import ObjectRef, exceptions
from ray.actor import ActorHandle

from vertexflow.errors import ClusterError
from vertexflow.runtime.nodes import Node, Request
from vertexflow.runtime.ray import scheduling
from vertexflow.runtime.ray.host import SIDE_THREAD, Host, HostInfo

START_SECONDS = 300.0  # how long Ray may take to start the actors

_IMPORT_ERROR = re.compile(r"\b(ModuleNotFoundError|ImportError)\b")  # which Ray passes on only as text


class Member(NamedTuple):
    """Describes one actor of a crew."""

    host: ActorHandle[Host]
    node: Node
    info: HostInfo


class _Refused(Exception):
    """Says that these nodes, by their ids, take no actors though Ray lists them: they are draining or have died."""

    def __init__(self, nodes: set[str]) -> None:
        self.nodes = nodes


def start_members(request: Request, threads: int | None) -> list[Member]:
    """Starts an actor for each worker of a new crew."""
    return _start_where_possible(request, threads, survivors={})


def fill_vacancies(survivors: Mapping[int, Member], count: int, request: Request, threads: int | None) -> list[Member]:
    """Returns a crew of `count` in which the survivors have their old indices. Raises if there is no room for it."""
    if len(survivors) == count:
        return [survivors[index] for index in range(count)]
    vacancies = count - len(survivors)
    request = request._replace(
        workers=vacancies,
        or_fewer=False,
        needed_bytes=request.needed_bytes * vacancies // count,
        taken=Counter(member.node.id for member in survivors.values()),
    )
    return _start_where_possible(request, threads, survivors)


def failure_to_start(error: exceptions.RayError) -> ClusterError:
    """Returns the error that tells the user why the workers could not start."""
    if isinstance(error, exceptions.GetTimeoutError):
        return ClusterError(f"Ray did not start the workers within {START_SECONDS:.0f} s")
    question = " Is Vertexflow installed on every node?" if _IMPORT_ERROR.search(str(error)) else ""
    return ClusterError(f"the workers could not start.{question} Ray says: {error}")


def errors_of(calls: Sequence[ObjectRef[Any]], seconds: float) -> list[exceptions.RayError | None]:
    """Waits so long for all these calls, and returns the error of each. An unfinished one has a `GetTimeoutError`."""
    ready, _ = ray.wait(list(calls), num_returns=len(calls), timeout=seconds)
    return [_error_of(call) if call in ready else exceptions.GetTimeoutError() for call in calls]


def _error_of(call: ObjectRef[Any]) -> exceptions.RayError | None:
    try:
        ray.get(call)
    except exceptions.RayError as error:
        return error
    return None


def _start_where_possible(request: Request, threads: int | None, survivors: Mapping[int, Member]) -> list[Member]:
    while True:
        try:
            return _start_on(scheduling.place(request), request, threads, survivors)
        except _Refused as refusal:
            request = request._replace(avoided=request.avoided | refusal.nodes)


def _start_on(
    nodes: list[Node], request: Request, threads: int | None, survivors: Mapping[int, Member]
) -> list[Member]:
    """Starts an actor on each of the nodes, at the indices that the survivors leave, and returns the whole crew."""
    count = len(survivors) + len(nodes)
    vacancies = [index for index in range(count) if index not in survivors]
    sharing = Counter(node.id for node in nodes) + Counter(request.taken)
    actor_class: Any = ray.remote(concurrency_groups={SIDE_THREAD: 1})(Host)  # type: ignore[call-overload]
    hosts, opening = [], []
    try:
        for index, node in zip(vacancies, nodes, strict=True):
            hosts.append(actor_class.options(**scheduling.actor_options(request, node)).remote())
            options = {"index": index, "count": count, "threads": threads, "workers_on_node": sharing[node.id]}
            opening.append(hosts[-1].open.remote(node=node, **options))
        infos = _infos_of(opening, nodes)
    except BaseException:
        if ray.is_initialized():  # after `ray.shutdown()`, a kill would start a default Ray
            for host in hosts:
                ray.kill(host)
        raise
    members = {**survivors, **dict(zip(vacancies, map(Member, hosts, nodes, infos), strict=True))}
    return [members[index] for index in range(count)]


def _infos_of(opening: list[ObjectRef[HostInfo]], nodes: list[Node]) -> list[HostInfo]:
    """Waits until the actors on these nodes have made their workers. It raises as soon as one has failed."""
    try:
        return ray.get(opening, timeout=START_SECONDS)
    except exceptions.ActorUnschedulableError:
        errors = zip(nodes, errors_of(opening, seconds=0), strict=True)
        refusing = {node.id for node, error in errors if isinstance(error, exceptions.ActorUnschedulableError)}
        raise _Refused(refusing) from None
