"""Stands for what the workers hold between jobs, and brings it to new workers after a loss or in a resize."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar, cast, overload

from vertexflow.engine.partition.partition import Partition, Placement
from vertexflow.engine.results import ResultPart, partition_of
from vertexflow.engine.tables.copies import CopiedPart, Held, Original, shares_edges
from vertexflow.engine.worker import Job, Worker
from vertexflow.errors import InputError
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.crew import Crew, WorkerLost
from vertexflow.runtime.recipes import Recipe, replay
from vertexflow.runtime.saved_parts import SavedParts
from vertexflow.runtime.transfer import Delivery
from vertexflow.storage.archive import Archive

T = TypeVar("T")
V = TypeVar("V", covariant=True)

# A result or a derived graph on actors is copied to the driver up to this size, which takes some tens of milliseconds.
# It then survives a loss unchanged, even where a replay on other workers would round or choose differently. A loaded
# graph is copied only in a resize.
COPIED_BYTES = 32 << 20


class _Survey(NamedTuple):
    """Holds what a worker reports of something that it holds."""

    is_result: bool
    shares_edges: bool  # with the relatives that were asked about
    base: int | None  # the relative that a copy builds on
    part: CopiedPart | None  # the worker's part of a copy, if that is small enough


def _survey(worker: Worker, key: int, relatives: Sequence[int], most_bytes: float) -> _Survey | None:
    """Describes what a worker holds under a key, or returns None if that is neither a graph nor a result.

    `relatives` are the keys of what it may share edges with, from the nearest to the oldest.
    """
    held = worker.held.get(key)
    if not isinstance(held, Partition | ResultPart):
        return None
    is_result = isinstance(held, ResultPart)
    present = {other: worker.held.get(other) for other in relatives}
    sharing = {other: found for other, found in present.items() if found is not None and shares_edges(held, found)}
    graphs = [other for other in relatives if isinstance(sharing.get(other), Partition)]
    # A result builds on the graph that it ran on, and a graph on the oldest, so that a loop leaves no chain of copies.
    base = graphs[0 if is_result else -1] if graphs else None
    part = _copy(worker, held, {} if base is None else {base: sharing[base]}, most_bytes)
    return _Survey(is_result=is_result, shares_edges=bool(sharing), base=base, part=part)


def _copy(worker: Worker, held: Held, base: Mapping[int, Held], most_bytes: float) -> CopiedPart | None:
    """Returns the worker's part of a copy, unless that is above its share of `most_bytes`.

    A graph under a budget is copied only if `most_bytes` is infinite, and that copy stays on the driver's disk.
    """
    if most_bytes == math.inf:
        return Original(held, base).copy()
    if not most_bytes or partition_of(held).placement.memory:
        return None
    original, allowed = Original(held, base), most_bytes / worker.count
    if original.size > allowed:
        return None  # which spares the work of copying what is far too large
    part = original.copy()
    return part if sum(len(part.portions[index]) for index in range(len(part.portions))) <= allowed else None


class Resident(Generic[V]):
    """Stands for `worker.held[key]` on every worker, which `build(key)` makes from the parents' data.

    The data is freed when this is closed or collected. So `build` should refer to its parents by their keys: it would
    keep their arrays alive otherwise. A loaded graph has no parents, and its descendants inherit its `placement` and
    `has_budget`. `is_exact` says that `build` uses none of the user's code and no input that can change, so that a
    replay needs no check.

    In this process nothing can be lost, and a resize carries the contents across. So what is made here needs no
    snapshot of the user's globals and no digest, and forgets its lineage at once.
    """

    def __init__(
        self,
        cluster: Cluster,
        build: Callable[[int], V],
        *parents: Resident[object],
        placement: Placement | None = None,
        has_budget: bool = False,
        is_exact: bool = False,
    ) -> None:
        for parent in parents:
            parent._check_open()
        placement = parents[0]._recipe.placement if parents else placement
        self._recipe: Recipe = Recipe(build, [parent._recipe for parent in parents], placement)
        self.cluster = cluster
        self.key = self._recipe.key
        self.closed = False
        self._is_exact = is_exact
        self._is_loaded = not parents  # from an input, and not derived
        self.has_budget: bool = parents[0].has_budget if parents else has_budget
        self._is_copyable = False  # only graphs and results are, which the workers tell once it is built
        # The graphs whose edges it shares: the one that a result ran on, and last the oldest that has them.
        self._relatives: list[Resident[object]] = []
        self._release = self._recipe.release_with(self)
        try:
            cluster.recovering(lambda crew: self._build_first(crew, parents))
        except BaseException:
            self.close()
            raise

    @property
    def value(self) -> V:
        """What `build` last returned."""
        return cast("V", self._recipe.value)

    @property
    def placement(self) -> Placement | None:
        """How its graph is spread. On actors that has been shipped."""
        return self._recipe.placement

    def use(self, action: Callable[[], T]) -> T:
        """Returns `action()`, called with this on the workers, and called again if they are lost."""

        def attempt(crew: Crew) -> T:
            self._check_open()
            self.bring_to(crew)
            return action()

        return self.cluster.recovering(attempt)

    @overload
    def gather(self, job: Callable[..., Job[T]], *arguments: object) -> list[T]: ...

    @overload
    def gather(self, job: Callable[..., T], *arguments: object) -> list[T]: ...

    def gather(self, job: Callable[..., object], *arguments: object) -> list[Any]:
        """Returns each worker's result of `job(worker, key, *arguments)`, which is run again after a loss."""
        return self.use(lambda: self.cluster.run(job, self.key, *arguments))

    def close(self) -> None:
        """Frees the data. Its recipe lives on for as long as a descendant may need it for a replay."""
        self.closed = True
        self._relatives = []
        self._release()

    def is_on(self, crew: Crew) -> bool:
        """Tells whether that crew holds it."""
        return crew in self._recipe.presence.crews

    def bring_to(self, crew: Crew) -> None:
        """Makes it on the crew, unless it is there, after those of its ancestors that it needs."""
        if not self.is_on(crew):
            with self.cluster.replaying:
                alive = list(self.cluster.residents.values())  # so that no ancestor is collected halfway
                replay(self.cluster, crew, self._recipe)
                del alive

    def key_for_parts(self) -> int | None:
        """Returns the key under which survivors of a loss may keep their parts, if the lost one can be read again."""
        saved = self._recipe.presence.saved
        return saved.key if saved and not self.closed and len(saved.layout) == self.cluster.size else None

    def note_parts_kept(self, crew: Crew) -> None:
        """Records that survivors in that crew have kept their parts, which must be freed if they are never used."""
        if saved := self._recipe.presence.saved:
            saved.kept_on.add(crew)

    def note_saved(self, archive: Archive | None) -> None:
        """Records that an archive has this graph's parts as the workers hold them now, or that none has any more."""
        saved = SavedParts.of(self.cluster, self.key, archive) if archive and self._can_keep_parts() else None
        self._recipe.presence.note_saved(saved)

    def costly_to_lose(self) -> Resident[object] | None:
        """Returns the graph that a loss would have all workers make again for this one, unless its parts were saved."""
        graph: Resident[object] = self
        while graph._recipe.copy and graph._relatives:
            graph = graph._relatives[-1]
        is_safe = graph._recipe.copy or graph.key_for_parts() is not None or graph.closed
        return graph if self._can_keep_parts() and not is_safe else None

    def _can_keep_parts(self) -> bool:
        """Tells whether a loss can leave survivors, and they have room to open the graph again as it was saved."""
        return self.cluster.size > 1 and not self.has_budget

    def prepare_for_actors(self) -> None:
        """Keeps what is needed to have it again if the actors that a resize takes it to are lost.

        What was made in this process has no recipe, and so is copied. A loaded graph is copied if it is small, since
        nothing checks that its input is still there.
        """
        recipe = self._recipe
        if not self._is_copyable or recipe.copy or (recipe.build and not self._is_loaded):
            return
        self._take_survey(self._relatives, COPIED_BYTES if recipe.build else math.inf)
        if recipe.copy:
            recipe.forget_lineage()
        else:
            recipe.note_digest(self.cluster, with_edges=True)

    def take_delivery(self, delivery: Delivery) -> None:
        """Restores it on the crew that a resize is filling."""
        self._recipe.take_delivery(self.cluster, delivery)

    def note_arrival(self, crew: Crew) -> None:
        """Records that the crew holds it, or frees it there if it has been closed since the resize began."""
        self._recipe.presence.crews.add(crew)
        if not self._recipe.wanted:
            self._recipe.presence.drop()

    def settle_in_process(self) -> None:
        """Frees what only a loss would need, now that this process holds it."""
        if self._is_copyable:
            self._recipe.copy = None
            if not self._is_loaded:
                self._recipe.forget_lineage()

    def _check_open(self) -> None:
        if self.closed and not self._recipe.presence.crews:
            raise InputError("this graph or result is closed")

    def _build_first(self, crew: Crew, parents: Sequence[Resident[object]]) -> None:
        """Builds it for the first time, and keeps what is needed to have it again after a loss."""
        cluster, recipe = self.cluster, self._recipe
        for parent in parents:
            parent.bring_to(crew)
        recipe.make(cluster, crew)
        is_result = self._guard_against_loss(parents)
        if not cluster.admit(self, crew):
            raise WorkerLost("the workers were replaced")
        if cluster.in_process:
            self.settle_in_process()
        elif recipe.copy and not is_result:
            # A result keeps its recipe, so that its copy can go when only a large descendant is left.
            recipe.forget_lineage()

    def _guard_against_loss(self, parents: Sequence[Resident[object]]) -> bool:
        """On actors, takes a copy of what was just built, or else a digest. Returns whether this is a result.

        A copy leaves out the edges of a relative that has the very same ones, its base. The relatives are the parents,
        and the oldest graph with each parent's edges. After `b = a.with_vertices(...)` and `c = b.with_vertices(...)`,
        those of `c` are `b` and `a`, and its base is `a`, so that `b` can go.
        """
        cluster, recipe = self.cluster, self._recipe
        relatives = [relative for parent in parents for relative in (parent, *parent._relatives[-1:])]
        most_bytes = 0 if cluster.in_process or self._is_loaded else COPIED_BYTES
        survey = self._take_survey(relatives, most_bytes)
        if survey is None:
            return False
        self._is_copyable = True
        if survey.base is not None:
            bases = [relative for relative in relatives if relative.key == survey.base]
            self._relatives = relatives if survey.is_result else bases
        if not (cluster.in_process or recipe.copy or self._is_exact):
            recipe.note_digest(cluster, with_edges=not survey.shares_edges)
        return survey.is_result

    def _take_survey(self, relatives: Sequence[Resident[object]], most_bytes: float) -> _Survey | None:
        """Returns the first worker's survey. The recipe keeps a copy if that is within `most_bytes`."""
        surveys = self.cluster.run(_survey, self.key, [relative.key for relative in relatives], most_bytes)
        if surveys[0]:
            base = next((relative._recipe for relative in relatives if relative.key == surveys[0].base), None)
            self._recipe.note_copy([survey.part if survey else None for survey in surveys], base)
        return surveys[0]
