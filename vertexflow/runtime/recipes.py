"""Makes a graph or a result again on other workers: from its saved parts, a copy on the driver, or a replay.

A replay uses the code, the parameters and the globals of the first call, and must reproduce that call's digest.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from vertexflow.engine import classes
from vertexflow.engine.partition.partition import Placement
from vertexflow.engine.tables.copies import CopiedPart
from vertexflow.engine.tables.replay_digest import Digest, digest_contents, total
from vertexflow.errors import ClusterError, StorageError
from vertexflow.runtime.cluster import Cluster
from vertexflow.runtime.crew import Crew, new_key
from vertexflow.runtime.saved_parts import SavedParts
from vertexflow.runtime.transfer import Delivery, delivery_of, receive, restore

_INPUT_DIFFERS = "the input has changed since the graph was made from it"
_REPLAY_DIFFERS = (
    "a replay did not give the same graph or result as before. A program or function may use `random`, the clock or "
    "a file, or depend on the partitions, as BSP, async and vf.AnyOne may. Run it again for a new result"
)


class Copy(NamedTuple):
    """Keeps the contents of a graph or a result on the driver, by rank, so that they suit any number of workers."""

    parts: Sequence[CopiedPart]
    base: Recipe | None  # the graph that has the edges, unless the parts do


class _PartsGone(Exception):
    """Says that a replay must be planned again, without some saved parts that it counted on."""


class Presence:
    """Says where a recipe's data lies. It refers to none of the user's objects, so a finaliser may hold it."""

    def __init__(self, key: int) -> None:
        self._key = key
        self.crews: weakref.WeakSet[Crew] = weakref.WeakSet()  # those that hold it, which are two during a resize
        self.saved: SavedParts | None = None

    def note_saved(self, saved: SavedParts | None) -> None:
        """Records the archive from which it is to be reopened after a loss, or that there is none."""
        before, self.saved = self.saved, saved
        if before:
            before.drop()

    def drop(self) -> None:
        """Frees what the workers hold."""
        crews, self.crews = self.crews, weakref.WeakSet()
        for crew in crews:
            crew.free(self._key)
        if self.saved:
            self.saved.drop()


class Recipe:
    """Says how to make `worker.held[key]`. It keeps the recipes of its parents, and nothing on the workers."""

    def __init__(self, build: Callable[[int], object], parents: Sequence[Recipe], placement: Placement | None) -> None:
        self.key = new_key()  # it is higher than those of its ancestors
        self.build: Callable[[int], object] | None = build  # makes it under the key that it is given
        self.parents = parents
        self.placement = placement
        self.value: object = None  # what `build` last returned
        self.copy: Copy | None = None
        self.wanted = True  # False once it is needed only to replay its descendants
        self.presence = Presence(self.key)
        self._digest: Digest | None = None
        self._digest_has_edges = True

    def note_digest(self, cluster: Cluster, with_edges: bool) -> None:
        """Records what the workers hold now as what every replay must give."""
        if self._digest is None:
            self._digest = total(cluster.run(digest_contents, self.key, with_edges))
            self._digest_has_edges = with_edges

    def note_copy(self, parts: Sequence[CopiedPart | None], base: Recipe | None) -> None:
        """Keeps a copy, if every worker's part of it was small enough to come."""
        if all(parts):
            self.copy = Copy([part for part in parts if part], base)

    def forget_lineage(self) -> None:
        """Lets go of all that a replay would need, with the recipes of earlier generations."""
        self.build, self.parents = None, ()

    def release_with(self, owner: object) -> Callable[[], object]:
        """Has the arrays freed when the owner is collected, and returns a function that frees them sooner.

        A finaliser keeps its arguments alive, and a recipe can lead to its owner, through a program and that program's
        globals. So the finaliser has only a weak reference to the recipe.
        """
        return weakref.finalize(owner, _release, weakref.ref(self), self.presence)

    def make(self, cluster: Cluster, crew: Crew, origin: SavedParts | Copy | None = None) -> None:
        """Reopens the parts or restores the copy, or else builds from the parents, which the crew must hold."""
        try:
            if isinstance(origin, SavedParts):
                self._reopen(cluster, origin)
            elif origin:
                self.take_delivery(cluster, delivery_of(origin.parts, cluster.size))
            else:
                self._build(cluster)
        except BaseException:
            crew.free(self.key)
            raise
        self.presence.crews.add(crew)

    def _reopen(self, cluster: Cluster, saved: SavedParts) -> None:
        """Opens its saved parts. If they have gone or are damaged, it forgets them and raises `_PartsGone`."""
        assert self.placement
        try:
            saved.reopen(cluster, self.key, self.placement)
        except StorageError as error:
            self.presence.note_saved(None)
            raise _PartsGone from error

    def _build(self, cluster: Cluster) -> None:
        """Builds it, and raises if that does not reproduce the digest."""
        if self.build is None:
            raise ClusterError("this was made from a graph or result that has been closed, and cannot be made again")
        value = self.build(self.key)
        if self._digest:
            digest = total(cluster.run(digest_contents, self.key, self._digest_has_edges))
            if not self._digest.matches(digest, up_to_rounding=bool(self.parents)):
                raise ClusterError(_REPLAY_DIFFERS if self.parents else _INPUT_DIFFERS)
        self.value = value

    def take_delivery(self, cluster: Cluster, delivery: Delivery) -> None:
        """Has the workers collect the portions, and restore it with the user's classes that its values need."""
        tokens = set[bytes]()
        for portions in delivery.steps:
            tokens.update(*cluster.run(receive, self.key, delivery.has_budget, each=portions))
        named = classes.named_in(b"".join([delivery.header, *tokens]))
        cluster.run(restore, self.key, delivery.header, cluster.ship(self.placement), cluster.ship(named))
        if self.presence.saved and not self.presence.saved.still_match(cluster, self.key):
            self.presence.note_saved(None)


def _release(reference: weakref.ref[Recipe], presence: Presence) -> None:
    """Frees the arrays, on the driver too if a replay can make them again. It is safe in a finaliser."""
    if recipe := reference():
        recipe.wanted = False
        if recipe.build:
            recipe.copy = None
    presence.drop()


def replay(cluster: Cluster, crew: Crew, target: Recipe) -> None:
    """Makes the target and the ancestors that the crew lacks, oldest first, and drops each that has served."""
    while crew not in target.presence.crews:
        with suppress(_PartsGone):
            return _take_steps(cluster, crew, _steps_to(target, crew))


def _take_steps(cluster: Cluster, crew: Crew, steps: Sequence[_Step]) -> None:
    """Makes each step's recipe, and drops those that are not wanted as soon as no later step needs them."""
    last_user = {source: step for step in steps for source in step.sources}
    try:
        for step in steps:
            step.recipe.make(cluster, crew, step.origin)
            for source in step.sources:
                if last_user[source] is step and not source.wanted:
                    source.presence.drop()
    finally:
        for step in steps:
            if not step.recipe.wanted:
                step.recipe.presence.drop()


class _Step(NamedTuple):
    """Says how a replay makes one recipe. It is fixed beforehand, as a finaliser may drop a copy at any time."""

    recipe: Recipe
    origin: SavedParts | Copy | None  # what to reopen or restore, if it need not be built
    sources: Sequence[Recipe]  # what the crew must hold first


def _steps_to(target: Recipe, crew: Crew) -> list[_Step]:
    """Returns the steps for the target and for all that it needs and the crew lacks, oldest first."""
    steps: dict[int, _Step] = {}
    waiting = [target]
    while waiting:
        recipe = waiting.pop()
        if recipe.key in steps or crew in recipe.presence.crews:
            continue
        origin, sources = recipe.presence.saved or recipe.copy, recipe.parents
        if origin:
            sources = [origin.base] if isinstance(origin, Copy) and origin.base else []
        steps[recipe.key] = _Step(recipe, origin, sources)
        waiting += sources
    return [steps[key] for key in sorted(steps)]
