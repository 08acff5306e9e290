"""Names the engine's arrays by what their items mean. docs/glossary.md defines the words.

A comment such as "by slot" beside an array says what it is indexed by.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.generic]
"""Its items are the user's values, of whatever type."""

Integers: TypeAlias = NDArray[np.int32 | np.int64]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool]
Flags: TypeAlias = NDArray[np.uint8]
"""Each item is a small code or a few bits."""

Slots: TypeAlias = Integers
"""Its items are vertices, by their index in one worker's arrays. Layouts and adjacencies use 32 bits."""

VertexNumbers: TypeAlias = Integers
"""Its items are vertices, by the numbers that all workers know them by."""

Ranks: TypeAlias = Integers
"""Its items are vertices, by their position among the graph's sorted ids."""

Degrees: TypeAlias = Integers
Indices: TypeAlias = Integers
"""Its items index another array or a table, such as the positions of some arcs."""

Offsets: TypeAlias = NDArray[np.int64]
"""Its items ascend, and each pair of neighbouring ones bounds a range of another array."""
