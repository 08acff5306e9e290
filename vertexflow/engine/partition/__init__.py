"""One worker's partition of a graph, and how its rows are built."""
