"""Lets a BSP program go through its arcs and its messages in bounded pieces."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

import vertexflow as vf

from .arrays import Integers

# A round costs a barrier and a pass over the slots, so a batch has at least so many arcs, and one for every two slots.
LEAST_BATCH = 2**17
LARGEST_BATCH = 2**28  # so that positions in a batch, and counts over it, fit in 32 bits
GOLDEN_RATIO = 0x9E3779B1  # in 32 bits. Its multiples spread any regular run of numbers evenly over rounds or cells.
UNEVENNESS = 1.25  # the size of the largest round, as a rule, over the mean
ARCS_FOR_THREADS = 20_000  # Fewer are swept sooner than a thread wakes.
PIECES_PER_THREAD = 16  # which even out the work that the counts of arcs don't show


def batch_arcs(peer: vf.Peer) -> int:
    """Returns about how many arcs a peer may send or receive in one round. It follows the peer's own share."""
    least = max(LEAST_BATCH, peer.local.size // 2)
    if peer.budget is not None:
        return min(least, LARGEST_BATCH)
    return min(least + 2 * len(peer.local.arcs("all").neighbors), LARGEST_BATCH)


def rounds_for(peer: vf.Peer, arcs: int) -> int:
    """Returns how many rounds the peer needs to send or receive so many arcs. It is at least one."""
    return max(1, -(-arcs // batch_arcs(peer)))


def usual_batch(peer: vf.Peer) -> int:
    """Returns the arcs to make room for from the start, so that a budget that is too small is mostly refused then.

    Rounds are only about even, and a small graph fills no batch.
    """
    local = peer.local
    arcs = int(local.out_degrees.sum()) + (int(local.in_degrees.sum()) if peer.directed else 0)
    return min(arcs, int(UNEVENNESS * batch_arcs(peer)))


def reserve_at_least(peer: vf.Peer, size: int) -> None:
    """Declares so many bytes, or the most that the peer has declared before, as messages outlast their superstep."""
    peer.state["reserved"] = max(size, peer.state.get("reserved", 0))
    peer.reserve(peer.state["reserved"])


def sweep_rows(peer: vf.Peer, offsets: Integers, arc_bytes: int, task: Callable[[int, int, int], object]) -> None:
    """Calls `task(thread, first, stop)` for runs of compressed rows, a block at a time and on all threads."""
    for first, stop in peer.blocks(offsets, arc_bytes):
        if peer.threads == 1 or offsets[stop] - offsets[first] < ARCS_FOR_THREADS:
            task(0, first, stop)
            continue
        marks = np.linspace(offsets[first], offsets[stop], PIECES_PER_THREAD * peer.threads + 1).astype(np.int64)
        cuts = first + np.searchsorted(offsets[first:stop], marks[1:-1])
        pieces = iter(list(itertools.pairwise([first, *cuts.tolist(), stop])))
        peer.parallel(lambda thread, pieces=pieces: [task(thread, *piece) for piece in pieces])  # type: ignore[misc]


def end_to_end(parts: Sequence[Sequence[Integers]]) -> list[Integers]:
    """Joins the first arrays of one or more parts, then the second, and so on. A single part is not copied."""
    return list(parts[0]) if len(parts) == 1 else [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def offsets_of(sizes: Integers) -> Integers:
    """Returns the offsets of compressed rows that have these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets
