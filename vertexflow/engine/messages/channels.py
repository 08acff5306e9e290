"""A channel is the direction of a broadcast, as the small number that is stored beside its value."""

SILENT = 0  # the vertex has not broadcast
OUT, IN, ALL = 1, 2, 3
WEIGHED = 4  # along the out-edges, each of which adds its weight to the value or multiplies it by that

DIRECTIONS = {OUT: "out", IN: "in", ALL: "all", WEIGHED: "out"}


def channel_along(direction: str, directed: bool) -> int:
    """Returns the channel of a broadcast without weights. In an undirected graph all directions are the same."""
    return {"out": OUT, "in": IN, "all": ALL}[direction] if directed else OUT
