"""Decides whether a crew may talk over the transport, and remembers the nodes between which it could not."""

import enum
import os
import time
from collections.abc import Sequence

import ray

from vertexflow.runtime.nodes import Node
from vertexflow.runtime.ray import connection
from vertexflow.system import HAS_ABSTRACT_SOCKETS

RETRY_SECONDS = 600.0  # how long closed ports are taken to stay closed, so that later crews do not wait to find out

_closed: dict[frozenset[str], float] = {}  # by the ids of a crew's nodes: when it failed to connect


class Way(enum.Enum):
    """Says how a crew's rounds and questions travel."""

    UNIX_SOCKETS = enum.auto()
    TCP = enum.auto()
    RAY = enum.auto()


def way_to_try(nodes: Sequence[Node]) -> Way:
    """Returns the fastest way for workers on these nodes that leaves them no more open than Ray does."""
    ids = frozenset(node.id for node in nodes)
    if connection.session() is None:  # over Ray Client, the nodes' addresses mean nothing here
        return Way.RAY
    if any(closed <= ids and time.monotonic() - when < RETRY_SECONDS for closed, when in list(_closed.items())):
        return Way.RAY
    if HAS_ABSTRACT_SOCKETS and ids == {ray.get_runtime_context().get_node_id()}:
        return Way.UNIX_SOCKETS
    return Way.RAY if _ray_uses_tls() else Way.TCP


def note_closed(nodes: Sequence[Node]) -> None:
    """Records that workers on these nodes could not all reach each other, or be reached by the driver."""
    _closed[frozenset(node.id for node in nodes)] = time.monotonic()


def _ray_uses_tls() -> bool:
    """Tells whether Ray encrypts its traffic. A driver cannot join such a cluster without this variable."""
    return os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true")
