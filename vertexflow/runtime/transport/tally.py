"""Counts the payloads that are on their way to each worker, without a step for each pair of workers.

A tally is one integer, with a 16-bit digit for each receiver. So the driver adds up a sender's with one addition.
"""

import struct
from collections.abc import Iterable, Sequence

_DIGIT_BYTES = 2


def tally_of(receivers: Iterable[int]) -> int:
    """Returns the tally of one payload for each of these workers."""
    return sum(1 << (8 * _DIGIT_BYTES * receiver) for receiver in receivers)


def counts_in(tally: int, workers: int) -> Sequence[int]:
    """Returns each worker's number of payloads in a sum of tallies."""
    return struct.unpack(f"<{workers}H", tally.to_bytes(_DIGIT_BYTES * workers, "little"))
