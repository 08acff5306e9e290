"""The Pregel superstep."""

from collections.abc import Callable
from typing import Any

from vertexflow.compiler.dialects import engine_code
from vertexflow.engine.messages.combining import CombiningPost, Messages
from vertexflow.engine.messages.mailbox import AWAKE, MAIL
from vertexflow.engine.messages.post import Post
from vertexflow.engine.messages.sorting import SortingPost, StackedMessages
from vertexflow.engine.run import interpreter, views
from vertexflow.engine.run.vertex_run import VertexRun
from vertexflow.engine.worker import Job


@engine_code
def _messages(lane: Any, slot: int, state: int) -> Any:
    if lane.outbox.combines:
        return Messages(lane.inbox.values, slot, 1 if state & MAIL else 0)
    start = lane.stack.bounds[2 * slot]
    return StackedMessages(lane.stack, start, lane.stack.bounds[2 * slot + 1] - start if state & MAIL else 0)


@engine_code
def _compute(lane: Any, slot: int, state: int) -> None:
    lane.inbox.status[slot] = AWAKE
    lane.Program(lane).compute(lane.Vertex(lane, slot), _messages(lane, slot, state))
    if lane.inbox.status[slot] == AWAKE:
        lane.outbox.stay(slot)


class PregelRun(VertexRun):
    def make_views(self) -> dict[str, Any]:
        edge = views.edge_view(self.schema, views.PregelEdgeView, "compute")
        return {
            "Edge": edge,
            "Vertex": views.vertex_view(self.schema, views.PregelVertexView, "compute", edge, self.edge_defaults),
            "Crossed": views.edge_view(self.schema, views.EdgeView, "relay"),
        }

    def make_post(self) -> Post:
        schema, relays = self.schema, self.schema.method("relay") is not None
        if schema.combiner:
            return CombiningPost(self, schema.message, schema.combiner, relays)
        return SortingPost(self, schema.message, relays)

    def lane_members(self) -> dict[str, Any]:
        return {"stack": getattr(self.post, "stack", None)}

    def make_loops(self) -> None:
        if self.compiled:
            self._compute = self.vertex_loop(_compute)
        else:
            interpreter.bind_broadcast(self.classes["Vertex"], self.post.outboxes[0])
            self._compute = self.loop(interpreter.pregel_pass(_messages), self.lanes[0], 0, 0)
        self.post.bind(self.lanes, broadcasts=self.may_use("broadcast"))

    def compute(self) -> Job[int]:
        yield from ()
        return self.each_vertex(self._compute, 0)

    def incoming(self, slot: int) -> Callable[[], dict[str, Any]]:
        inbox, stack = self.post.inbox, self.lanes[0].stack
        if not inbox.status[slot] & MAIL:
            messages = []
        elif stack is None:
            messages = [inbox.values.outside(slot)]
        else:
            messages = [stack.pool.outside(row) for row in stack.sources[slice(*stack.bounds[2 * slot : 2 * slot + 2])]]
        return lambda: {"messages": messages}
