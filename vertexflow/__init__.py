"""Graph algorithms in plain Python, compiled and run on a laptop or a Ray cluster."""

import pkgutil

# programs/ and partitioners/ lie beside this folder in a clone, and inside it once installed.
__path__ = pkgutil.extend_path(__path__, __name__)

from vertexflow import datasets, testing
from vertexflow.api.estimate import Estimate
from vertexflow.api.summaries import Summary
from vertexflow.api.tracebacks import short_tracebacks
from vertexflow.comparison import compare_partitioners, plot_partitioners
from vertexflow.compiler.kernels import Kernel as kernel
from vertexflow.errors import (
    ClusterError,
    CompileWarning,
    ConvergenceWarning,
    CycleError,
    DeadlineWarning,
    DivergenceError,
    Error,
    InputError,
    OutOfMemoryError,
    ProgramError,
    RecoveryWarning,
    StorageError,
)
from vertexflow.graph import Graph
from vertexflow.loading import attach, from_edges, from_hyperedges, from_networkx, from_tables, load, read, unpublish
from vertexflow.model.combiners import AnyOne, Combiner, Commonest, Max, Min, Or, Sum
from vertexflow.model.identity import Id
from vertexflow.model.outputs import Aggregator, KeyedAggregator, Table
from vertexflow.model.partitioner import Outline, Partitioner, ShardedPartitioner, Span
from vertexflow.model.peer import Arcs, Local, Message, Peer
from vertexflow.model.program import BSP, GAS, Messages, Pregel, Program
from vertexflow.model.shapes import Array
from vertexflow.model.state import Direction, Edge, Vertex, column
from vertexflow.model.stats import SuperstepStats
from vertexflow.result import Result
from vertexflow.rows import Rows

__all__ = [
    "BSP",
    "GAS",
    "Aggregator",
    "AnyOne",
    "Arcs",
    "Array",
    "ClusterError",
    "Combiner",
    "Commonest",
    "CompileWarning",
    "ConvergenceWarning",
    "CycleError",
    "DeadlineWarning",
    "Direction",
    "DivergenceError",
    "Edge",
    "Error",
    "Estimate",
    "Graph",
    "Id",
    "InputError",
    "KeyedAggregator",
    "Local",
    "Max",
    "Message",
    "Messages",
    "Min",
    "Or",
    "OutOfMemoryError",
    "Outline",
    "Partitioner",
    "Peer",
    "Pregel",
    "Program",
    "ProgramError",
    "RecoveryWarning",
    "Result",
    "Rows",
    "ShardedPartitioner",
    "Span",
    "StorageError",
    "Sum",
    "Summary",
    "SuperstepStats",
    "Table",
    "Vertex",
    "attach",
    "column",
    "compare_partitioners",
    "datasets",
    "from_edges",
    "from_hyperedges",
    "from_networkx",
    "from_tables",
    "kernel",
    "load",
    "plot_partitioners",
    "read",
    "short_tracebacks",
    "testing",
    "unpublish",
]
