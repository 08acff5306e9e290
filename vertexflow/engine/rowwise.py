"""Calls a user's function on a worker's rows, and refuses one whose answer for a row depends on other rows.

Each worker has only some of the rows, so the answer of `age > age.mean()` would change with the layout. Such a
function shows itself when a few rows are put to it again: alone, twice over, and among those of the other workers.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vertexflow.engine.columns.objects import user_values
from vertexflow.engine.partition.edges import Columns, concatenate, take
from vertexflow.engine.worker import Job, Worker, all_gather
from vertexflow.errors import InputError
from vertexflow.io.categories import decoded

RowFunction = Callable[[Columns], pa.Array]  # gives an answer for each row

# This many rows of each batch are asked about again, together, which costs about as much as asking about one.
_SPREAD_ROWS = 32
# Floats are compared with these tolerances, as NumPy may round a row differently alone than in a vector of many.
_FLOAT64_TOLERANCE = 1e-9
_FLOAT32_TOLERANCE = 1e-5


class RowwiseFunction:
    """Wraps the function that the user gave as `option`. Call it on each batch of rows, and then `check` it."""

    def __init__(self, option: str, function: RowFunction) -> None:
        self._option, self._function = option, function
        self._samples: list[tuple[Columns, pa.Array]] = []  # rows, and the answers that they got in their batch

    def __call__(self, rows: Columns) -> pa.Array:
        answers = self._function(rows)
        extremes = _extreme_rows(answers)
        for row in extremes:
            self._ask_again(take(rows, np.array([row])), user_values(answers.take([row])))
        spread = np.linspace(0, len(answers) - 1, _SPREAD_ROWS).astype(np.int64)
        sample = np.union1d(spread, extremes)
        self._samples.append((take(rows, sample), answers.take(sample)))
        return answers

    def check(self, worker: Worker) -> Job[None]:
        """Raises `InputError` unless the rows sampled by all workers get the same answers in other company."""
        samples = [sample for part in (yield from all_gather(worker, self._samples)) for sample in part]
        if samples:
            rows = concatenate([rows for rows, _ in samples])
            expected = [answer for _, answers in samples for answer in user_values(answers)]
            for chosen in _selections(len(expected)):
                self._ask_again(take(rows, chosen), [expected[row] for row in chosen])

    def _ask_again(self, rows: Columns, expected: list[object]) -> None:
        """Calls the function on these rows, and raises `InputError` unless it answers as it did before."""
        try:
            answers = self._function(rows)
        except InputError:
            return  # A sound function may fail on rows that it was never meant to get, such as an id that repeats.
        tolerance = _FLOAT32_TOLERANCE if answers.type == pa.float32() else _FLOAT64_TOLERANCE
        if not all(_same(*pair, tolerance) for pair in zip(user_values(answers), expected, strict=True)):
            raise InputError(
                f"the answer of {self._option} for a row changes with the other rows, or from call to call, and each "
                "worker sees only some rows. Work out a mean, a rank or a random draw beforehand: put it in as a "
                "number, or add it to the graph as a column"
            )


def _extreme_rows(answers: pa.Array) -> list[int]:
    """Picks the first and the last row, and one each with the least, the greatest and a missing answer."""
    rows = {0, len(answers) - 1, pc.index(answers.is_null(), True).as_py()}
    values = decoded(answers)
    values = values.cast(pa.int64()) if pa.types.is_duration(values.type) else values
    try:
        rows.update(pc.index(values, extreme).as_py() for extreme in pc.min_max(values).values())
    except pa.ArrowNotImplementedError:  # the answers have no order
        rows.add(pc.index(answers.is_valid(), True).as_py())
    return sorted(rows - {-1})


def _selections(count: int) -> Iterator[NDArray[np.int64]]:
    """Yields all rows, all in reverse, the later half, and all twice."""
    rows = np.arange(count)
    yield from (rows, rows[::-1], rows[count // 2 :], np.tile(rows, 2))


def _same(one: object, other: object, tolerance: float) -> bool:
    """Tells whether two answers are equal, up to the rounding of floats. NaN equals NaN."""
    if one != other and isinstance(one, int | float) and isinstance(other, int | float):
        both_nan = math.isnan(one) and math.isnan(other)
        rounded = isinstance(one, float) or isinstance(other, float)
        return both_nan or (rounded and math.isclose(one, other, rel_tol=tolerance, abs_tol=tolerance**2))
    return one == other
