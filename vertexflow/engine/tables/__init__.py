"""Holds the jobs that work on a whole graph or result. A job's `key` names what it reads or makes in `Worker.held`.

- `derive` loads and rebuilds graphs, and lists their vertices and edges. `reshape`, `joins` and `triplets` make other
  graphs with it, and `rowwise` calls the user's functions for them.
- `export` orders a table's rows for output, and `saved` writes and opens archives.
- `copies` keeps a copy for recovery, and `contents` checks that a recovery gave the same values.
- `digests` tells which graph a checkpoint belongs to.
- `survey` compares partitioners.
"""
