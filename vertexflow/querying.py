"""Questions that a graph answers at once."""

from typing import Any

from vertexflow.engine import derive
from vertexflow.handle import Handle


class Querying(Handle):
    def parse_id(self, text: str) -> Any:
        """The id that this text spells, as a command line gives it."""
        return self._resident.use(lambda: self._cluster.call(0, derive.parse_id, self._resident.key, text))
