"""PageRank of the characters of Les Misérables, compiled, on two Ray actors."""

import vertexflow as vf
from vertexflow import programs

with vf.datasets.les_miserables(workers=2) as graph:
    print(f"{graph.num_vertices} characters and {graph.num_edges} pairs that meet, on these workers:\n")
    print(graph.layout, end="\n\n")
    result = programs.pagerank(graph, compile=True)
    print(f"PageRank after {result.supersteps} supersteps of compiled code:\n")
    print(result.top(10))
