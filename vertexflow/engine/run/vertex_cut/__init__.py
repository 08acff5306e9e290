"""Runs on a vertex cut, where the partitioner says which worker folds each edge, and that may own neither end.

Values go out to their mirrors in one round, and combined totals come back to their owners in the next. The owners keep
all their vertices' arcs too, for the programs that walk them.
"""

from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run.context import RunContext
from vertexflow.engine.run.gas import Gas
from vertexflow.engine.run.pregel import Pregel
from vertexflow.engine.run.vertex_cut.gather import gather_on_cut
from vertexflow.engine.run.vertex_cut.plan import with_cut
from vertexflow.engine.run.vertex_cut.router import CutRouter
from vertexflow.engine.run.vertex_model import Computation

__all__ = ["computation_on_cut", "with_cut"]


def computation_on_cut(context: RunContext, partition: Partition) -> Computation:
    """Returns the computation for a synchronous vertex program.

    A relay reads its edge's columns, and uncombined messages must all reach the receiver, so neither uses the cut.
    """
    if context.schema.model == "gas":
        return Gas(context, partition, CutRouter, gather_on_cut)
    if context.schema.method("relay"):
        return Pregel(context, partition)
    return Pregel(context, partition, CutRouter)
