"""The loops that fold a dense broadcast over tiles."""

from typing import Any

from vertexflow.compiler.frames import prefetch
from vertexflow.engine.messages.mailbox import MAIL, RETIRED


def fold_tiles(courier: Any, tiles: Any, totals: Any, live: Any, first: int, stop_band: int, parts: int) -> None:
    """Combines into `totals`, whose rows must hold the identity or a total so far."""
    for segment in range(tiles.stride - 1):
        base = tiles.segments[segment]
        for band in range(first, stop_band if live[segment] else 0, parts):
            tile, top = 3 * (band * tiles.stride + segment), tiles.bands[band]
            at, singles, position = tiles.firsts[tile], tiles.firsts[tile + 1], tiles.firsts[tile + 2]
            while at < singles:
                prefetch(tiles.rows, at + 256)
                position = _fold_slice(courier, tiles, totals, (base, top), at + 1, position)
                at += 9
            for single in range(singles, tiles.firsts[tile + 3]):
                row, message = (
                    top + tiles.rows[single],
                    courier.carry(tiles, position, base + tiles.senders[position], 0),
                )
                totals[row] = _combined(courier, row, totals[row], message)
                position += 1


def _fold_slice(courier: Any, tiles: Any, totals: Any, corner: tuple[int, int], at: int, position: int) -> Any:
    base, top = corner
    pair = position >> 1
    stop = pair + 4 * tiles.rows[at - 1]
    a, b = _two(courier, tiles, base, pair)
    c, d = _two(courier, tiles, base, pair + 1)
    e, f = _two(courier, tiles, base, pair + 2)
    g, h = _two(courier, tiles, base, pair + 3)
    pair += 4
    while pair < stop:
        prefetch(tiles.pairs, pair + 512)
        if courier.weighs:
            prefetch(tiles.weights, 2 * pair + 1024)
        a, b = _two_more(courier, tiles, corner, at, pair, a, b)
        c, d = _two_more(courier, tiles, corner, at + 2, pair + 1, c, d)
        e, f = _two_more(courier, tiles, corner, at + 4, pair + 2, e, f)
        g, h = _two_more(courier, tiles, corner, at + 6, pair + 3, g, h)
        pair += 4
    sums = a, b, c, d, e, f, g, h
    for turn in range(8):
        row = top + tiles.rows[at + turn]
        totals[row] = _combined(courier, row, totals[row], sums[turn])
    return 2 * stop


def _two(courier: Any, tiles: Any, base: int, pair: int) -> tuple[Any, Any]:
    senders = tiles.pairs[pair]
    return (
        courier.carry(tiles, 2 * pair, base + (senders & 0xFFFF), 0),
        courier.carry(tiles, 2 * pair + 1, base + (senders >> 16), 0),
    )


def _two_more(courier: Any, tiles: Any, corner: Any, at: int, pair: int, a: Any, b: Any) -> tuple[Any, Any]:
    (left, right), top = _two(courier, tiles, corner[0], pair), corner[1]
    return _combined(courier, top + tiles.rows[at], a, left), _combined(courier, top + tiles.rows[at + 1], b, right)


def _combined(courier: Any, row: int, total: Any, message: Any) -> Any:
    if courier.overflows:
        courier.slot = row
    return courier.quickly(total, message)


def pull_tiles(
    courier: Any, tiles: Any, inbox: Any, arcs: Any, live: Any, span: tuple[int, int, int], sure: int
) -> None:
    """Folds the bands in the range `span` into the inbox, and marks who has mail.

    `sure` is 2 if every arc has a sender, 1 if no total of messages can be the identity, and else 0.
    """
    totals, status, blank = inbox.values, inbox.status, courier.identity[0]
    for band in range(*span):
        for row in range(tiles.bands[band], _band_end(tiles, band)):
            totals[row] = totals[row] if status[row] & MAIL else blank
    fold_tiles(courier, tiles, totals, live, *span)
    for band in range(*span):
        rows = range(tiles.bands[band], _band_end(tiles, band))
        if sure == 2:
            for row in rows:
                status[row] |= MAIL * (tiles.heard[row] & (status[row] != RETIRED))
            continue
        for row in rows:
            status[row] |= MAIL * ((totals[row] != blank) & (status[row] != RETIRED))
        for row in range(0) if sure else rows:
            if tiles.heard[row] & (status[row] < MAIL):
                for position in range(arcs.offsets[row], arcs.offsets[row + 1]):
                    if courier.channels[arcs.neighbors[position]]:
                        status[row] |= MAIL
                        break


def _band_end(tiles: Any, band: int) -> Any:
    """A band without arcs counts as having no rows."""
    tile = 3 * band * tiles.stride
    return tiles.bands[band + (tiles.firsts[tile] < tiles.firsts[tile + 3 * tiles.stride - 3])]
