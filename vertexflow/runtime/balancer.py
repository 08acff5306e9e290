"""Decides at each barrier whether moving work between the workers would pay."""

from collections.abc import Sequence

import numpy as np

from vertexflow.runtime.costs import PLAN_SECONDS_PER_ARC, TINY_SECONDS

# What is watched
SETTLING_SUPERSTEPS = 2  # these are ignored after a start or a move, as they build plans and compile
LEAST_SUPERSTEPS = 6  # a judgement needs a window of so many supersteps,
LEAST_SECONDS = 0.2  # which must also have taken this long

# What counts as uneven
LEAST_STEADINESS = 0.7  # the slowest worker must have been the slowest in this fraction of the window
LEAST_BUSY_SECONDS = 0.003  # less time at work in a superstep is overhead, which no move would shift
LEAST_SAVING = 0.15  # as a fraction of a superstep's time

# When a move pays
MOVE_SECONDS = 0.1  # what a move costs even for the smallest graph
PLANS_PER_MOVE = 2  # beyond that, it costs as much as planning the largest partition this many times
MARGIN = 1.5  # the gain must be this many times the cost, as both are estimates
LEAST_LOSS = 0.25  # this fraction of the cost must be lost already, as a shared machine has many short slow spells

# Each move makes the next one harder, so that workers whose speeds keep changing are not chased for ever.
COST_GROWTH = 2
WINDOW_GROWTH = 4


class Balancer:
    """Watches how long each worker is busy, given the arcs that each holds and the graph's number of vertices.

    It judges only by supersteps in which most vertices run. In others, a worker's time tells where the frontier is.
    """

    def __init__(self, arcs: Sequence[int], vertices: int) -> None:
        self.speeds: list[float] = []  # by worker, in shares of the work a second, as last seen
        self._vertices = vertices
        self._least_seconds = LEAST_SECONDS
        self._move_seconds = MOVE_SECONDS + PLANS_PER_MOVE * PLAN_SECONDS_PER_ARC * max(arcs)
        self.begin([count + 1 for count in arcs])  # no share may be zero

    def begin(self, shares: Sequence[float]) -> None:
        """Starts to watch anew, now that each worker has this share of the work."""
        self._shares = np.divide(shares, sum(shares))
        self._settling = SETTLING_SUPERSTEPS
        self._clear_window()

    def judge(self, active: int, seconds: float, busy: Sequence[float], supersteps_left: int) -> list[float] | None:
        """Takes note of a superstep. If it is time to move work, returns each worker's usual seconds at work.

        The superstep ran `active` vertices in `seconds`, and each worker was `busy` for a part of that time.
        """
        self._settling -= 1
        if self._settling >= 0 or 2 * active < self._vertices:
            return None
        self._window.append(busy)
        self._window_seconds += seconds
        if len(self._window) < LEAST_SUPERSTEPS or self._window_seconds < self._least_seconds:
            return None
        return self._judge_window(supersteps_left)

    def _judge_window(self, supersteps_left: int) -> list[float] | None:
        window = np.array(self._window)
        superstep_seconds = self._window_seconds / len(window)
        # Each worker's slowest superstep is left out, so that one hiccup is forgiven.
        usual = (window.sum(axis=0) - window.max(axis=0)) / (len(window) - 1) + TINY_SECONDS
        self.speeds = (self._shares / usual).tolist()
        saving = usual.max() - 1 / sum(self.speeds)  # in each superstep, if all workers ended together
        is_steady = np.mean(window.argmax(axis=1) == usual.argmax()) >= LEAST_STEADINESS
        is_uneven = is_steady and usual.max() >= LEAST_BUSY_SECONDS and saving >= LEAST_SAVING * superstep_seconds
        pays = is_uneven and saving * supersteps_left >= MARGIN * self._move_seconds
        if pays and saving * len(window) < LEAST_LOSS * self._move_seconds:
            return None  # it is too early to tell, and the window goes on growing
        self._clear_window()
        if not pays:
            return None
        self._move_seconds *= COST_GROWTH
        self._least_seconds *= WINDOW_GROWTH
        return [float(seconds) for seconds in usual]

    def _clear_window(self) -> None:
        self._window: list[Sequence[float]] = []  # the seconds at work, by superstep and worker
        self._window_seconds = 0.0
