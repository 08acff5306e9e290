"""Names the types of the library's arrays."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool]

Weights: TypeAlias = NDArray[np.integer | np.floating]
"""Its items are the weights of arcs, in whatever type the graph stores them."""
