"""The built-in partitioners. `BY_NAME` holds those that `partitioner=` accepts as text."""

import vertexflow as vf

from .chunk import Chunk
from .hash import Hash

BY_NAME: dict[str, type[vf.Partitioner]] = {"chunk": Chunk, "hash": Hash}

__all__ = ["BY_NAME", "Chunk", "Hash"]
