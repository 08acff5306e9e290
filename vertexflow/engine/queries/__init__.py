"""Holds the jobs that answer a question about a few vertices, without running a program.

- `lookups` reads given vertices and their neighbours.
- `searches` walks outward from them, for a neighbourhood or a shortest path.
- `pattern_matches` finds the subgraphs that fit a pattern, which `patterns` parses and plans.
- `conditions` tests the `where` of a search or a pattern.
"""
