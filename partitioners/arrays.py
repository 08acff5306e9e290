"""Names for the types of the partitioners' arrays."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.signedinteger]
Floats: TypeAlias = NDArray[np.float64]

Parts: TypeAlias = NDArray[np.integer]
"""Its items are parts, numbered from 0. A part is one worker's share of the graph."""
