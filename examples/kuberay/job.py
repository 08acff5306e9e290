"""PageRank of the characters of Les Misérables, on an actor for each node of the Ray at RAY_ADDRESS."""

import vertexflow as vf
from vertexflow import programs

with vf.datasets.les_miserables() as graph:  # or vf.read("s3://lake/edges/")
    print(graph.layout, end="\n\n")
    print(programs.pagerank(graph).top(5).to_csv())
