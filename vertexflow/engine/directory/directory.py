"""The directory joins a graph's ids to its layout, so that it can translate between ids and slots."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from vertexflow.engine.directory.ids import Ids
from vertexflow.engine.directory.layout import Layout


class Directory:
    """Every worker has the whole directory. `keep` stores an array for as long as the graph lives."""

    def __init__(self, ids: Ids, layout: Layout, keep: Callable[[NDArray[np.int64]], NDArray[np.int64]]) -> None:
        self.ids = ids
        self.layout = layout
        self._keep = keep

    @cached_property
    def program_ids(self) -> NDArray[np.int64]:
        """For each slot, what stands for its id inside a program: its rank if ids are opaque, and else itself."""
        ranks = self.layout.ranks
        return self._keep(ranks.astype(np.int64) if self.ids.opaque else self.ids.sides[0].to_numpy()[ranks])

    def id_at(self, slot: int) -> object:
        """Returns the user's id of the vertex in a slot."""
        return self.ids.original(int(self.layout.ranks[slot]))
