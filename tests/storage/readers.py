"""Programs that read globals of many kinds. Their checkpoints are in version-1/, so none of them may change."""

import argparse
import dataclasses
import enum
import logging
import math

import numpy as np

import vertexflow as vf

log = logging.getLogger("readers")
arguments = argparse.Namespace(rate=3)
total = argparse.Namespace()  # has the name of a field, and is never read
PRICES = {"low": 1, "high": 5}
STEPS = np.array([1.5, 2.5])


class Mood(enum.Enum):
    CALM = 1
    WILD = 2


@dataclasses.dataclass(frozen=True)
class Tariff:
    base: int


class Doubler:
    def __class_getitem__(cls, value):
        return 2 * value


TARIFF = Tariff(7)


class Tally(vf.Vertex):
    total: float = 0.0


class Adds(vf.Pregel[Tally, float]):
    def compute(self, vertex, messages):
        vertex.total += self.amount()
        if self.superstep == 6:
            vertex.vote_to_halt()


class Covered(Adds):
    """Reads only what the first release's digest took in."""

    bonus: dict[str, int] = {"a": 1, "b": 2}  # noqa: RUF012
    extras: list[float] = [0.5, 0.25]  # noqa: RUF012

    def amount(self):
        log.debug("adding")
        try:
            price = PRICES["high" if False else "low"]
        except KeyError:
            price = 0
        known = self.bonus.get("b") + ("a" in self.bonus) + sum(self.extras)
        return price + known + STEPS[self.superstep % 2] + Mood.WILD.value + TARIFF.base + math.sqrt(4)


class ReadsNamespace(Adds):
    def amount(self):
        return arguments.rate


class ReadsOrder(Adds):
    def amount(self):
        return PRICES[next(iter(PRICES))]


class CallsDunder(Adds):
    def amount(self):
        return Doubler[3]


class Imports(Adds):
    def amount(self):
        from tests.storage.readers import TARIFF

        return TARIFF.base


class Guards(Adds):
    def amount(self):
        try:
            price = PRICES["low"]
            price += PRICES["high"]
        except KeyError:
            return 0
        return price


class Bag(vf.Vertex):
    seen: frozenset = frozenset()


def union(first, second):
    return first | second


class Gathers(vf.Pregel[Bag, frozenset]):
    combine = vf.Combiner(union, frozenset())

    def compute(self, vertex, messages):
        seen = vertex.seen.union({vertex.id}, *messages)
        if seen != vertex.seen:
            vertex.seen = seen
            vertex.broadcast(seen)
        vertex.vote_to_halt()
