"""Keeps what runs work out about a partition's arcs, for later runs. engine/messages/ fills it."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple, Protocol, TypeVar

from vertexflow.engine.arrays import Array, Mask, Slots


class CachedPlan(Protocol):
    """The cache needs only this much of a plan, to report what the partition holds."""

    def arrays(self) -> Iterable[Array]: ...


P = TypeVar("P", bound=CachedPlan)


class SlotList(NamedTuple):
    """This remembers the slots that are true in a mask, in case the same mask comes again."""

    mask: Mask
    slots: Slots


class PlanCache:
    """Holds the plans of one partition by key, and a few facts that go with them."""

    def __init__(self) -> None:
        self._plans: dict[Hashable, CachedPlan] = {}
        self.slot_lists: dict[Hashable, SlotList] = {}  # the last dense list on each link to another worker
        self.cut_mirrors = 0  # how many mirrors the worker has in the slots of a vertex cut, once that is built
        self.buffers_hubs = False  # whether any plan folds arcs at their ends of lower degree

    def find(self, key: Hashable, cls: type[P]) -> P | None:
        """Returns the plan of that class under a key, if there is one."""
        plan = self._plans.get(key)
        return plan if isinstance(plan, cls) else None

    def add(self, key: Hashable, plan: P) -> P:
        """Keeps a plan, and returns it."""
        self._plans[key] = plan
        return plan

    def arrays(self) -> list[Array]:
        """Returns the arrays that the plans have built so far."""
        return [array for plan in self._plans.values() for array in plan.arrays()]
