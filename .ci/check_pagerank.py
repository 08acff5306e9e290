"""Usage: check_pagerank.py EDGE_LIST SCORES_CSV. Fails unless the scores are those of NetworkX."""

import sys

import networkx as nx
import numpy as np
import pandas as pd

graph = nx.read_edgelist(sys.argv[1], create_using=nx.DiGraph, nodetype=int)
expected = pd.Series(nx.pagerank(graph, tol=1e-15, max_iter=1000)).sort_index()
scores = pd.read_csv(sys.argv[2], index_col="id")["score"].sort_index()
np.testing.assert_array_equal(scores.index, expected.index)
np.testing.assert_allclose(scores, expected, rtol=1e-4)
print(f"{len(scores)} scores agree with NetworkX")
