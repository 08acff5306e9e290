"""A lane is all that one thread's calls into a program can reach. Each model's lane adds members to these."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame, Namespace
from vertexflow.compiler.intrinsics import named_id, settle
from vertexflow.engine.arrays import Slots
from vertexflow.engine.columns.column import Column
from vertexflow.engine.columns.log import Log
from vertexflow.engine.messages.frontier import FrontierFrame
from vertexflow.engine.messages.mailbox import Mailbox
from vertexflow.engine.messages.outbox import Outbox
from vertexflow.engine.run.clock import Clock
from vertexflow.engine.run.edge_fields import EdgeField
from vertexflow.engine.run.graph_frame import GraphFrame
from vertexflow.engine.run.id_texts import IdTexts
from vertexflow.engine.run.loops import NO_VERTEX


class UsersMethods(Protocol):
    """The engine calls those of these that a program has. Their arguments are the views of views.py."""

    def init(self, vertex: object) -> None: ...
    def compute(self, vertex: object, messages: object) -> None: ...
    def relay(self, message: object, edge: object) -> object: ...
    def order(self, vertex: object, message: object) -> float: ...
    def gather(self, vertex: object, edge: object, neighbor: object) -> object: ...
    def apply(self, vertex: object, total: object) -> None: ...
    def scatter(self, vertex: object, edge: object, neighbor: object) -> object: ...
    def priority(self, vertex: object) -> float: ...
    def superstep(self, peer: object, messages: object) -> None: ...


class Lane(Frame):
    """Every model's lanes have these members. One whose name has a capital is a class of views."""

    slot = Counter(NO_VERTEX)  # the vertex at work
    clock: Clock
    parameters: Namespace[Frame]
    outputs: Namespace[Frame]
    Program: "Callable[[Lane], UsersMethods]"


class VertexLane(Lane):
    """The lanes of Pregel and GAS have these members."""

    has_private_counters = True

    last_drawer = Counter(NO_VERTEX)  # the vertex that last drew a random number in this pass
    draws = Counter()  # how many it has drawn
    stays_active = Counter()  # 0 or 1: whether the GAS vertex at work has asked to

    graph: GraphFrame
    fields: Namespace[Column]
    read_only_fields: Namespace[Column]  # for `order`, and in GAS for all methods but `init` and `apply`
    settles: bool  # whether any field can be changed in place
    id_texts: IdTexts  # if the graph's ids are text, and the program is compiled
    has_text_ids: bool
    edge_fields: Namespace[EdgeField]
    removed: Log  # slots, if the program may mutate
    added: Log  # edges, likewise
    new_vertices: Log  # if it may add any
    logs_originals: bool  # whether those two have the user's own ids
    alarms: Log  # slots and times in turn, if the program may set any

    frontier: FrontierFrame
    found: Slots  # room for a short list of the frontier's slots
    inbox: Mailbox
    outbox: Outbox

    @engine_code
    def leave(self, slot: int) -> None:
        """Is told that a method which may change a vertex has returned."""
        if self.settles:
            settle(self.fields, slot)

    @engine_code
    def id_at(self, ids: Column, slot: int) -> object:
        """Returns the id that a column has for a slot."""
        if self.has_text_ids:
            return named_id(ids[slot], self.id_texts, slot)
        return ids[slot]


LaneMembers: TypeAlias = Sequence[Mapping[str, object]]
"""These are the members of a `VertexLane` for each thread."""

VertexClass: TypeAlias = Callable[[VertexLane, int], object]
"""It is called with a lane and a slot."""

EdgeClass: TypeAlias = Callable[[VertexLane, int, int], object]
"""It is called with a lane, the slot at the edge's other end, and an arc number."""
