"""The built-in partitioners. `BY_NAME` holds those that `partitioner=` accepts as text, beside "column:NAME"."""

import vertexflow as vf

from .chunk import Chunk
from .column import Column
from .fennel import Fennel
from .greedy import Greedy
from .grid import Grid
from .hash import Hash
from .hdrf import Hdrf
from .metis import Metis
from .random_cut import RandomCut
from .range import Range

BY_NAME: dict[str, type[vf.Partitioner]] = {
    "hash": Hash,
    "range": Range,
    "chunk": Chunk,
    "fennel": Fennel,
    "metis": Metis,
    "random_cut": RandomCut,
    "grid": Grid,
    "greedy": Greedy,
    "hdrf": Hdrf,
}

__all__ = ["BY_NAME", "Chunk", "Column", "Fennel", "Greedy", "Grid", "Hash", "Hdrf", "Metis", "RandomCut", "Range"]
