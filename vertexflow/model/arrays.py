"""Names for the types of the arrays that the engine shows to BSP programs and partitioners."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.signedinteger]
"""The engine chooses their width, so a type checker lets them pass as `np.int32` and as `np.int64`."""

Floats: TypeAlias = NDArray[np.float64]
