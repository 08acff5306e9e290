"""The built-in partitioners. `BY_NAME` holds those that `partitioner=` accepts as text."""

from .chunk import Chunk
from .hash import Hash

import vertexflow as vf

BY_NAME: dict[str, type[vf.Partitioner]] = {"chunk": Chunk, "hash": Hash}

__all__ = ["BY_NAME", "Chunk", "Hash"]
