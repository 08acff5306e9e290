"""What is counted in each superstep."""

from typing import NamedTuple


class SuperstepStats(NamedTuple):
    """The counts of one superstep, over all workers, as `on_superstep` gets them.

    Attributes:
        superstep: Its number, from 0.
        active: The vertices that computed.
        messages: The messages sent, before combining. A broadcast counts once for each edge.
        seconds: How long it took.
        records_sent: The values that went between workers.
        bytes_sent: The bytes that went between workers.
        bytes_read: The bytes read from disk, under a memory budget.
    """

    superstep: int
    active: int
    messages: int
    seconds: float
    records_sent: int
    bytes_sent: int
    bytes_read: int = 0
