"""Users' functions of DataFrames, as the workers call them on their columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.engine.pickled import whole
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.frames import to_array
from vertexflow.tables import to_frame

Expression = str | Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Formula:
    """A value for each row, from a function of the frame or from text for `DataFrame.eval`."""

    option: str  # for messages
    expression: Expression
    index: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.expression, str) or callable(self.expression)):
            raise InputError(f"{self.option} is a function of a DataFrame or an expression, not {self.expression!r}")

    def values(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        frame, expression = to_frame(pa.table(columns), self.index), self.expression
        rows, names = frame.index, ", ".join(frame.columns) or "none"
        try:
            values = frame.eval(expression) if isinstance(expression, str) else expression(frame)
            if isinstance(values, pd.Series) and not values.index.equals(rows):
                # It was sorted or filtered. Aligning it in pandas would turn integers into floats.
                found = values.index.get_indexer(rows)
                if (found >= 0).sum() < len(values):
                    raise KeyError("the Series has labels that are not in the frame's index")
                values = to_array(values, self.option).take(pa.array(found, mask=found < 0))
            elif values is not None and pd.api.types.is_scalar(values):
                values = to_array([values], self.option).take(np.zeros(len(rows), int))
            array = whole(to_array(values, self.option))
        except Exception as error:
            raise InputError(f"{self.option} raised {error!r}; its frame has the columns: {names}") from error
        if len(array) != len(rows):
            raise InputError(f"{self.option} gave {len(array):,} values for {len(rows):,} rows")
        return array

    def mask(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        values = decoded(self.values(columns))
        if values.type not in (pa.bool_(), pa.null()):
            raise InputError(f"{self.option} must give true or false for each row, not {values.type}")
        return values.cast(pa.bool_()).fill_null(False)
