"""Folds a dense broadcast of plain numbers over tiles. These loops are always compiled."""

import enum
import functools
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import SIMD_WIDTH, Simd, compare_and_swap, prefetch, simd_gather, simd_load
from vertexflow.engine.arrays import Flags, Mask
from vertexflow.engine.columns.column import Column
from vertexflow.engine.messages.arc_set import ArcSet
from vertexflow.engine.messages.context import LoopMaker
from vertexflow.engine.messages.fold_lane import FoldLane
from vertexflow.engine.messages.mailbox import MAIL, RETIRED, Mailbox
from vertexflow.engine.messages.tiles import ARCS, SINGLES, SLICES, STARTS_PER_TILE, Schedule, Tiles
from vertexflow.engine.partition.adjacency import NO_ADJACENCY, Adjacency
from vertexflow.engine.partition.memory import NO_SLOTS
from vertexflow.engine.partition.partition import Partition

_ROWS_AHEAD, _ARCS_AHEAD = 256, 1024  # so that both streams are in the cache before the loop reaches them
_BUSY = -1  # stands for a band's next tile while a lane is at it


class MailBy(enum.IntEnum):
    """Tiles combine the identities of silent neighbours too. This says how to tell afterwards who really has mail."""

    ARCS = 0  # all receivers that have an arc, as everyone has sent
    TOTALS = 1  # the receivers whose total is not the identity
    SENDERS = 2  # those, and any other who finds a sender among its neighbours


_BY_ARCS, _BY_SENDERS = int(MailBy.ARCS), int(MailBy.SENDERS)  # for compiled code


class TileFold:
    """This combines the lanes' values into `inbox.values`, where no sum may overflow.

    Lanes without channels do a gather, which leaves the statuses alone. Its totals must start as the identity.
    """

    def __init__(self, loops: LoopMaker, partition: Partition, lanes: Sequence[FoldLane], inbox: Mailbox) -> None:
        self._maker, self._worker, self._memory = loops, partition.worker, partition.memory
        self._lanes, self._inbox = lanes, inbox
        self._loop: Callable[..., int] | None = None

    def run(self, arcs: ArcSet, channels: Flags | None = None, mail_by: MailBy = MailBy.ARCS) -> None:
        """Folds across an arc set that has tiles. Given `channels`, it skips segments in which nobody has sent."""
        tiles, lanes, inbox = arcs.tiles, self._lanes, self._inbox
        assert tiles is not None
        rows = arcs.unweighted_pull if mail_by is MailBy.SENDERS else NO_ADJACENCY
        live, next_tiles = tiles.live_segments(channels), tiles.first_tiles.copy()
        if self._loop is None:
            examples = lanes[0], tiles, inbox, rows, live, next_tiles, NO_SLOTS, 0, 0, 0
            self._loop = self._maker.make(_fold_bands, *examples, compiled=True)
        loop = self._loop

        def fold_part(schedule: Schedule, part: int) -> None:
            loop(lanes[part], tiles, inbox, rows, live, next_tiles, schedule, int(mail_by), part, len(lanes))

        for schedule in tiles.schedules(len(lanes), self._memory, live):
            self._worker.parallel(functools.partial(fold_part, schedule))


@engine_code
def _fold_bands(
    lane: FoldLane,
    tiles: Tiles,
    inbox: Mailbox,
    arcs: Adjacency,
    live: Mask,
    next_tiles: NDArray[np.int64],
    schedule: Schedule,
    mail_by: int,
    part: int,
    parts: int,
) -> None:
    """Folds some bands' tiles in order. It resets a band's totals before its first, and marks mail after its last.

    A lane takes all its own bands through one segment before the next, so that the segment's values stay in its cache.
    It then helps with the other lanes' bands, from the back.
    """
    for turn in range(len(schedule)):
        tile = int(schedule[turn])
        band, is_helping = tiles.tile_bands[tile], 2 * turn >= len(schedule)
        if not (is_helping or band % parts == part) or next_tiles[band] != tile:
            continue
        if not compare_and_swap(next_tiles, band, tile, _BUSY):
            continue
        rows = range(tiles.bands[band], tiles.bands[band + 1])
        if lane.has_channels:  # noqa: SIM102 (a constant, which must stand alone for its branch not to be compiled)
            if tile == tiles.first_tiles[band]:
                _reset_totals(inbox, rows, lane.identity[0])
        if live[tiles.tile_segments[tile]]:
            _fold_tile(lane, tiles, inbox.values, tile)
        if lane.has_channels:  # noqa: SIM102
            if tile + 1 == tiles.first_tiles[band + 1]:
                _mark_mail(lane, tiles, inbox, arcs, rows, mail_by)
        compare_and_swap(next_tiles, band, _BUSY, tile + 1)


@engine_code
def _fold_tile(lane: FoldLane, tiles: Tiles, totals: Column, number: int) -> None:
    tile = STARTS_PER_TILE * number
    first_sender, first_row = tiles.segments[tiles.tile_segments[number]], tiles.bands[tiles.tile_bands[number]]
    at, singles, position = tiles.starts[tile + SLICES], tiles.starts[tile + SINGLES], tiles.starts[tile + ARCS]
    while at < singles:
        prefetch(tiles.rows, at + _ROWS_AHEAD)
        stop, sums = position + SIMD_WIDTH * tiles.rows[at], _carry_vector(lane, tiles, first_sender, position)
        position += SIMD_WIDTH
        while position < stop:
            sums = lane.fast_combine(sums, _carry_vector(lane, tiles, first_sender, position))
            position += SIMD_WIDTH
        for index in range(SIMD_WIDTH):
            row = first_row + tiles.rows[at + 1 + index]
            totals.data[row] = lane.fast_combine(totals.data[row], sums[index])
        at += 1 + SIMD_WIDTH
    for single in range(singles, tiles.starts[tile + STARTS_PER_TILE + SLICES]):
        row, sender = first_row + tiles.rows[single], first_sender + tiles.senders[position]
        message = lane.weighed(tiles.weights, position, sender) if lane.weighs else lane.values[sender]
        totals[row] = lane.fast_combine(totals[row], message)
        position += 1


@engine_code
def _carry_vector(lane: FoldLane, tiles: Tiles, first_sender: int, position: int) -> Simd:
    """Returns the messages that cross the next `SIMD_WIDTH` arcs."""
    prefetch(tiles.senders, position + _ARCS_AHEAD)
    sent = simd_gather(lane.values.data, first_sender, tiles.senders, position)
    if lane.weighs:
        prefetch(tiles.weights, position + _ARCS_AHEAD)
        if lane.multiplies:
            return sent * simd_load(tiles.weights, position)
        return sent + simd_load(tiles.weights, position)
    return sent


@engine_code
def _reset_totals(inbox: Mailbox, rows: range, identity: object) -> None:
    for row in rows:
        inbox.values[row] = inbox.values[row] if inbox.status[row] & MAIL else identity


@engine_code
def _mark_mail(lane: FoldLane, tiles: Tiles, inbox: Mailbox, arcs: Adjacency, rows: range, mail_by: int) -> None:
    """Sets MAIL where it is due. It multiplies by conditions, as loops without branches are vectorised."""
    status, identity = inbox.status, lane.identity[0]
    if mail_by == _BY_ARCS:
        for row in rows:
            status[row] |= MAIL * (tiles.has_arcs[row] & (status[row] != RETIRED))
        return
    for row in rows:
        status[row] |= MAIL * ((inbox.values[row] != identity) & (status[row] != RETIRED))
    if mail_by == _BY_SENDERS:
        for row in rows:
            if tiles.has_arcs[row] & (status[row] & (MAIL | RETIRED) == 0):
                for position in range(arcs.offsets[row], arcs.offsets[row + 1]):
                    if lane.channels[arcs.neighbors[position]]:
                        status[row] |= MAIL
                        break
