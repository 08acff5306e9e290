"""The loops that fold a dense broadcast over tiles. They are always compiled."""

from typing import Any

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.intrinsics import compare_and_swap, prefetch, simd_gather, simd_load
from vertexflow.engine.messages.mailbox import MAIL, RETIRED

# How to tell who has mail: all who have an arc; those whose total is not the identity; or by their neighbours too.
BY_ARCS, BY_TOTALS, BY_SENDERS = range(3)


@engine_code
def fold_tiles(
    courier: Any, tiles: Any, inbox: Any, arcs: Any, live: Any, stages: Any, span: tuple[int, ...], telling: int
) -> None:
    """Combines some bands into `inbox.values`, where no sum may overflow. For a gather, they must hold identities.

    A band's stages are to be blanked, to take each segment, and to be marked. A lane takes its own bands through
    them, and then helps with the others. `stages` has each band's next, or -1 while a lane is at it.
    """
    first, stop, lane, lanes = span
    for helping in range(2):
        for stage in range(tiles.stride + 1):
            for band in range(stop - 1, first - 1, -1) if helping else range(first + lane, stop, lanes):
                if not compare_and_swap(stages, band, stage, -1):
                    continue
                if 0 < stage < tiles.stride:
                    if live[stage - 1]:
                        _fold_tile(courier, tiles, inbox.values, band, stage - 1)
                elif courier.marks_mail:
                    if stage:
                        _mark(courier, tiles, inbox, arcs, _rows_of(tiles, band), telling)
                    else:
                        _blank(inbox, _rows_of(tiles, band), courier.identity[0])
                compare_and_swap(stages, band, -1, stage + 1)


@engine_code
def _fold_tile(courier: Any, tiles: Any, totals: Any, band: int, segment: int) -> None:
    tile, base, top = 3 * (band * tiles.stride + segment), tiles.segments[segment], tiles.bands[band]
    at, singles, position = tiles.firsts[tile], tiles.firsts[tile + 1], tiles.firsts[tile + 2]
    while at < singles:
        prefetch(tiles.rows, at + 256)
        stop, sums = position + 8 * tiles.rows[at], _carry_eight(courier, tiles, base, position)
        position += 8
        while position < stop:
            sums = courier.quickly(sums, _carry_eight(courier, tiles, base, position))
            position += 8
        for turn in range(8):
            row = top + tiles.rows[at + 1 + turn]
            totals.data[row] = courier.quickly(totals.data[row], sums[turn])
        at += 9
    for single in range(singles, tiles.firsts[tile + 3]):
        row = top + tiles.rows[single]
        totals[row] = courier.quickly(totals[row], courier.carry(tiles, position, base + tiles.senders[position], 0))
        position += 1


@engine_code
def _carry_eight(courier: Any, tiles: Any, base: int, position: int) -> Any:
    prefetch(tiles.senders, position + 1024)
    sent = simd_gather(courier.values.data, base, tiles.senders, position)
    if courier.weighs:
        prefetch(tiles.weights, position + 1024)
        if courier.adds:
            return sent + simd_load(tiles.weights, position)
        return sent * simd_load(tiles.weights, position)
    return sent


@engine_code
def _rows_of(tiles: Any, band: int) -> range:
    """A band without arcs counts as having no rows."""
    tile = 3 * band * tiles.stride
    return range(
        tiles.bands[band], tiles.bands[band + (tiles.firsts[tile] < tiles.firsts[tile + 3 * tiles.stride - 3])]
    )


@engine_code
def _blank(inbox: Any, rows: range, identity: Any) -> None:
    for row in rows:
        inbox.values[row] = inbox.values[row] if inbox.status[row] & MAIL else identity


@engine_code
def _mark(courier: Any, tiles: Any, inbox: Any, arcs: Any, rows: range, telling: int) -> None:
    status, identity = inbox.status, courier.identity[0]
    if telling == BY_ARCS:
        for row in rows:
            status[row] |= MAIL * (tiles.heard[row] & (status[row] != RETIRED))
        return
    for row in rows:
        status[row] |= MAIL * ((inbox.values[row] != identity) & (status[row] != RETIRED))
    for row in rows if telling == BY_SENDERS else range(0):
        if tiles.heard[row] & (status[row] < MAIL):
            for position in range(arcs.offsets[row], arcs.offsets[row + 1]):
                if courier.channels[arcs.neighbors[position]]:
                    status[row] |= MAIL
                    break
