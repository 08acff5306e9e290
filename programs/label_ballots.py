"""Label propagation in which votes have weights, or in which only some vertices, the seeds, begin with a label.

Every vertex sends its label in every superstep. Its neighbours' ballots come in order of id, so their weights add up
alike on any layout.
"""

from typing import NamedTuple, TypeVar

import vertexflow as vf

NO_LABEL = -1


class Member(vf.Vertex):
    label: vf.Id


class Follower(vf.Vertex):
    _choice: int = NO_LABEL  # an index into the seeds' labels


class NumberedFollower(Follower):
    label: int | None = None


class NamedFollower(Follower):
    label: str | None = None


class Ballot(NamedTuple):
    label: vf.Id
    weight: float


class SeededBallot(NamedTuple):
    label: int
    weight: float


V = TypeVar("V", bound=vf.Vertex)
F = TypeVar("F", NumberedFollower, NamedFollower)
B = TypeVar("B", Ballot, SeededBallot)


class Voting(vf.Pregel[V, B]):
    """Moves each vertex to the label with the heaviest ballots.

    With `iterations`, all vertices move at once. Without, each outvoted one does with a chance of a half.
    """

    iterations: int | None
    outvoted = vf.Aggregator[bool](vf.Max)

    def count(self, vertex: V, ballots: vf.Messages[B], own: B) -> B:
        """Returns the vertex's own ballot, or that of the heaviest label if it moves. The least wins a tie."""
        totals = {own.label: 0.0}
        for ballot in ballots:
            totals[ballot.label] = totals.get(ballot.label, 0.0) + ballot.weight
        best = own
        for ballot in ballots:
            if totals[ballot.label] > totals[best.label] or (
                totals[ballot.label] == totals[best.label] > 0 and ballot.label < best.label
            ):
                best = ballot
        if self.iterations is not None:
            return best
        is_outvoted = totals[best.label] > totals[own.label]
        self.outvoted.add(is_outvoted)
        return best if is_outvoted and vertex.random() < 0.5 else own

    def master(self) -> None:
        has_settled = self.iterations is None and self.superstep > 0 and not self.outvoted.value
        if has_settled or self.superstep == self.iterations:
            self.halt()


class WeightedVoting(Voting[Member, Ballot]):
    """Begins with each vertex's own id for its label."""

    def relay(self, message: Ballot, edge: vf.Edge) -> Ballot:
        return Ballot(message.label, edge.weight)

    def compute(self, vertex: Member, messages: vf.Messages[Ballot]) -> None:
        vertex.label = self.count(vertex, messages, Ballot(vertex.label, 0.0)).label
        vertex.broadcast(Ballot(vertex.label, 1.0), along="all")


class SeededVoting(Voting[F, SeededBallot]):
    """Spreads the labels of the seeds, which keep theirs."""

    seeds: dict[vf.Id, int]  # each with an index into `labels`
    weighted: bool

    def relay(self, message: SeededBallot, edge: vf.Edge) -> SeededBallot:
        return SeededBallot(message.label, float(edge.weight) if self.weighted else 1.0)

    def show(self, vertex: F) -> None:
        """Writes the label of the vertex's choice."""
        raise NotImplementedError

    def compute(self, vertex: F, messages: vf.Messages[SeededBallot]) -> None:
        choice = self.seeds.get(vertex.id, NO_LABEL)
        if choice == NO_LABEL:
            choice = self.count(vertex, messages, SeededBallot(vertex._choice, 0.0)).label
        if choice != vertex._choice:
            vertex._choice = choice
            self.show(vertex)
        if choice != NO_LABEL:
            vertex.broadcast(SeededBallot(choice, 1.0), along="all")


class NumberedSeeds(SeededVoting[NumberedFollower]):
    """Spreads labels that are integers."""

    labels: list[int]

    def show(self, vertex: NumberedFollower) -> None:
        vertex.label = self.labels[vertex._choice]


class NamedSeeds(SeededVoting[NamedFollower]):
    """Spreads labels that are text."""

    labels: list[str]

    def show(self, vertex: NamedFollower) -> None:
        vertex.label = self.labels[vertex._choice]
