"""Wraps a user's function of a DataFrame, so that the workers can call it on their Arrow columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from vertexflow.api.tables import to_frame
from vertexflow.engine.pickled import whole
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded
from vertexflow.io.conversion import to_array

Expression = str | Callable[[pd.DataFrame], object]


@dataclass(frozen=True)
class Formula:
    """Computes a value for each row, with a function of the DataFrame or with text for `DataFrame.eval`."""

    option: str  # the argument that the user gave it as, which errors name
    expression: Expression
    index: Sequence[str] = ()  # the columns that index the DataFrame
    constants: Mapping[str, object] = field(default_factory=dict)  # that the text may name

    def __post_init__(self) -> None:
        if not (isinstance(self.expression, str) or callable(self.expression)):
            raise InputError(f"{self.option} is a function of a DataFrame or an expression, not {self.expression!r}")

    def values(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        """Returns the value for each row of these columns."""
        frame = to_frame(pa.table(columns), self.index)
        # Both are read now, as the user's function may change the DataFrame.
        rows, names = frame.index, ", ".join(frame.columns) or "none"
        try:
            if isinstance(self.expression, str):
                answer = frame.eval(self.expression, resolvers=[self.constants])
            else:
                answer = self.expression(frame)
            array = whole(to_array(self._align(answer, rows), self.option))
        except Exception as error:
            raise InputError(f"{self.option} raised {error!r}; its frame has the columns: {names}") from error
        if len(array) != len(rows):
            raise InputError(f"{self.option} gave {len(array):,} values for {len(rows):,} rows")
        return array

    def mask(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        """Returns whether each row meets the condition. A missing value counts as false."""
        values = decoded(self.values(columns))
        if values.type not in (pa.bool_(), pa.null()):
            raise InputError(f"{self.option} must give true or false for each row, not {values.type}")
        return values.cast(pa.bool_()).fill_null(False)

    def _align(self, answer: object, rows: pd.Index) -> object:
        """Repeats a scalar for each row, and puts a Series that was sorted or filtered back in the rows' order."""
        if isinstance(answer, pd.Series) and not answer.index.equals(rows):
            # Aligning it in pandas would turn integers into floats.
            found = answer.index.get_indexer(rows)
            if (found >= 0).sum() < len(answer):
                raise KeyError("the Series has labels that are not in the frame's index")
            return to_array(answer, self.option).take(pa.array(found, mask=found < 0))
        if answer is not None and pd.api.types.is_scalar(answer):
            return to_array([answer], self.option).take(np.zeros(len(rows), int))
        return answer
