"""Finds the nodes that are draining, as one is after a pod's eviction or a spot notice.

Such a node is listed as alive and keeps its actors until a deadline, but takes no new ones.
"""

from vertexflow.runtime.ray import connection, internals


def draining_nodes() -> set[str]:
    """Returns the ids of the draining nodes, or none where Ray does not tell, as over Ray Client."""
    if connection.session() is None or connection.is_private():
        return set()
    # If Ray does not tell, such a node is passed over once it refuses an actor, and its end is a loss.
    return internals.draining_nodes()
