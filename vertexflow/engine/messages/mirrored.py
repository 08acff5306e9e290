"""Lists, for each peer, the worker's own vertices whose values it needs."""

from collections.abc import Iterable, Mapping

import numpy as np

from vertexflow.engine.arrays import Array, Mask, Slots
from vertexflow.engine.directory.searching import distinct

_SEARCHED_SHARE = 64  # above one own vertex in so many, a mask of them is quicker than bisecting each list


def within(slots: Slots, run: range) -> Slots:
    """Returns those of some ascending slots that lie in a run, such as that of one peer's mirrors."""
    first, stop = slots.searchsorted(np.array([run.start, run.stop], slots.dtype))
    return slots[first:stop]


class Mirrored:
    """`by_peer` has ascending slots, and no entry for a peer that needs none. The worker owns `rows` vertices."""

    def __init__(self, rows: int, by_peer: Mapping[int, Slots]) -> None:
        self._rows = rows
        self.by_peer: dict[int, Slots] = {
            peer: slots.astype(np.int32, copy=False) for peer, slots in by_peer.items() if len(slots)
        }

    @staticmethod
    def union(rows: int, parts: Iterable["Mirrored"]) -> "Mirrored":
        """Returns the vertices that a peer needs in any of these."""
        lists: dict[int, list[Slots]] = {}
        for part in dict.fromkeys(parts):
            for peer, slots in part.by_peer.items():
                lists.setdefault(peer, []).append(slots)
        joined = {peer: distinct(np.concatenate(each)) if len(each) > 1 else each[0] for peer, each in lists.items()}
        return Mirrored(rows, joined)

    def where(self, mask: Mask) -> dict[int, Slots]:
        """Returns, by peer, the mirrored slots that are true in a mask. Peers that have none are left out."""
        chosen = {peer: mask.take(slots) for peer, slots in self.by_peer.items()}
        return {
            peer: self.by_peer[peer] if own.all() else self.by_peer[peer][own]
            for peer, own in chosen.items()
            if own.any()
        }

    def among(self, slots: Slots) -> dict[int, Slots]:
        """Returns, by peer, those of some distinct slots that it mirrors. Peers that have none are left out."""
        if _SEARCHED_SHARE * len(slots) > self._rows:
            mask = np.zeros(self._rows, bool)
            mask[slots] = True
            return self.where(mask)
        slots = slots.astype(np.int32, copy=False)
        found = {
            peer: slots[own.take(own.searchsorted(slots), mode="clip") == slots] for peer, own in self.by_peer.items()
        }
        return {peer: own for peer, own in found.items() if len(own)}

    def arrays(self) -> list[Array]:
        """Returns each peer's array of slots."""
        return list(self.by_peer.values())
