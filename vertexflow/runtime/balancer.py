"""Decides at each barrier whether moving work between the workers would pay."""

from collections.abc import Sequence

import numpy as np

from vertexflow.runtime.costs import PLAN_SECONDS_PER_ARC

SETTLING = 2  # supersteps after a start or a move, which build plans and compile
LEAST_SUPERSTEPS, LEAST_SECONDS = 6, 0.2  # to judge by
LEAST_BUSY = 0.003  # seconds of a superstep, below which the time is overhead that no move would shift
LEAST_SAVING = 0.15  # of a superstep
MOVE_SECONDS = 0.1  # even for the smallest graph
LEAST_LOSS = 0.25  # of the cost of a move, lost so far. A shared machine has many short spells that end sooner.
MARGIN = 1.5  # the gain over the cost


class Balancer:
    """Judges by supersteps in which most vertices run. In others, a worker's time tells where the frontier is."""

    def __init__(self, arcs: Sequence[int], vertices: int) -> None:
        self._vertices, self._patience = vertices, LEAST_SECONDS
        self.speeds: list[float] = []  # by worker, in shares of the work a second, as last seen
        self._cost = MOVE_SECONDS + 2 * PLAN_SECONDS_PER_ARC * max(arcs)
        self.begin([count + 1 for count in arcs])

    def begin(self, shares: Sequence[float]) -> None:
        self._shares = np.divide(shares, sum(shares))
        self._window: list[Sequence[float]] = []
        self._settling, self._seconds = SETTLING, 0.0

    def judge(self, active: int, seconds: float, busy: Sequence[float], left: int) -> list[float] | None:
        """Each worker's seconds per superstep, if it is time to move with that many supersteps left."""
        self._settling -= 1
        if self._settling >= 0 or 2 * active < self._vertices:
            return None
        self._window.append(busy)
        self._seconds += seconds
        if len(self._window) < LEAST_SUPERSTEPS or self._seconds < self._patience:
            return None
        window, superstep = np.array(self._window), self._seconds / len(self._window)
        usual = (window.sum(axis=0) - window.max(axis=0)) / (len(window) - 1) + 1e-9  # one hiccup is forgiven
        self.speeds = (self._shares / usual).tolist()
        saving = usual.max() - 1 / sum(self.speeds)
        steady = np.mean(window.argmax(axis=1) == usual.argmax()) >= 0.7
        uneven = steady and usual.max() >= LEAST_BUSY and saving >= LEAST_SAVING * superstep
        pays = uneven and saving * left >= MARGIN * self._cost
        if pays and saving * len(window) < LEAST_LOSS * self._cost:
            return None  # and the window grows
        self._window, self._seconds = [], 0.0
        if not pays:
            return None
        self._cost *= 2  # so that workers whose speeds keep changing are not chased for ever
        self._patience *= 4
        return usual.tolist()  # type: ignore[no-any-return]
