"""Holds the jobs that answer a question about a few vertices, without running a program.

- `lookups` reads given vertices and their neighbours.
- `searches` walks outward from them, for a neighbourhood or a shortest path, and `lightest_path` does so by weight.
- `pattern_matches` finds the subgraphs that fit a pattern, which `patterns` parses and plans. It has
  `candidates` test each step, `reach` follow paths of a bounded length, and `arcs` read types and columns.
- `conditions` tests the `where` of a search or a pattern.
"""
