"""Chooses a node for each worker, among those that have room. `ray/scheduling.py` asks Ray which those are."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from vertexflow.errors import InputError

_ROUNDING = 1e-9  # lets 0.3 of a resource hold three workers of 0.1, though the quotient falls just short

# Ray takes the syntax of labels from Kubernetes. A key may have a domain in front, as `ray.io/market-type` has.
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[A-Za-z0-9][A-Za-z0-9_.-]{{0,252}}/)?{_WORD}")
_SELECTOR = re.compile(rf"|!?(?:{_WORD}|in\({_WORD}(?:, ?{_WORD})*\))")  # a label's value may be empty


class Node(NamedTuple):
    """Describes a machine of a Ray cluster."""

    id: str
    name: str
    cpus: int
    room: int  # how many workers it can take
    memory: float = math.inf  # in bytes
    taken: int = 0  # how many of the graph's workers it has already


class Request(NamedTuple):
    """Says how many workers are wanted, and what their nodes must offer."""

    workers: int | None  # None asks for one on each node
    or_fewer: bool  # whether fewer will do, as they must after a node is lost
    resources: Mapping[str, float]  # what each worker reserves
    labels: Mapping[str, str]  # in the syntax of Ray's label selectors
    needed_bytes: int = 0  # by all workers together, where that is known
    speeds: Mapping[str, float] = {}  # by node: the speed of a core in earlier runs, as a fraction of the fastest
    taken: Mapping[str, int] = {}  # by node id: how many of the graph's workers are there already
    avoided: frozenset[str] = frozenset()  # the ids of the nodes that have refused an actor

    def room(self, limit: int, free: Mapping[str, float]) -> int:
        """Returns how many workers fit into these free resources, up to `limit`."""
        fitting = (free.get(name, 0) / amount + _ROUNDING for name, amount in self.resources.items())
        return int(min([limit, *fitting]))

    def admits(self, labels: Mapping[str, str]) -> bool:
        """Tells whether a node with these labels may take workers."""
        return all(_selects(selector, labels.get(key)) for key, selector in self.labels.items())


def check_labels(labels: object) -> None:
    """Refuses all but None and label selectors. A mistyped exclusion would otherwise admit every node."""
    if labels is None:
        return
    if not isinstance(labels, Mapping):
        raise InputError(f'labels is a dict of label selectors, such as {{"zone": "!a"}}, not {labels!r}')
    for key, selector in labels.items():
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise InputError(f'labels has the key {key!r}, which is no name of a label, as "zone" or "ray.io/zone" is')
        if not (isinstance(selector, str) and _SELECTOR.fullmatch(selector)):
            raise InputError(f'labels[{key!r}] is a selector like "a", "!a", "in(a,b)" or "!in(a,b)", not {selector!r}')


def choose_nodes(nodes: list[Node], workers: int | None, needed_bytes: int) -> list[Node]:
    """Returns a node for each worker, or for as many as there is room for. `nodes` has the fastest first.

    A worker goes where there is memory for its part of `needed_bytes`, then to the emptiest node, then to the fastest.
    """
    if workers is None:
        return nodes

    def preference(opening: tuple[Node, int]) -> tuple[bool, int]:
        node, earlier_workers = opening
        lacks_memory = node.memory < (earlier_workers + 1) * needed_bytes / workers
        return lacks_memory, earlier_workers

    openings = [
        (node, earlier_workers) for node in nodes for earlier_workers in range(node.taken, node.taken + node.room)
    ]
    return [node for node, _ in sorted(openings, key=preference)[:workers]]


def _selects(selector: str, value: str | None) -> bool:
    """Tells whether a label's value meets a selector such as `a`, `!a`, `in(a, b)` or `!in(a, b)`."""
    wanted = selector.removeprefix("!")
    choices = wanted[len("in(") : -1].split(",") if wanted.startswith("in(") else [wanted]
    is_listed = value in [choice.strip() for choice in choices]
    return not is_listed if selector.startswith("!") else is_listed
