"""What is counted in each superstep."""

from typing import NamedTuple


class SuperstepStats(NamedTuple):
    superstep: int
    active: int  # vertices that computed
    messages: int  # messages sent, before combining; a broadcast counts once per edge
    seconds: float
    records_sent: int  # between workers
    bytes_sent: int
    bytes_read: int = 0  # from disk, under a memory budget
