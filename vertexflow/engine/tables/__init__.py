"""Holds the jobs that work on a whole graph or result. A job's `key` names what it reads or makes in `Worker.held`.

- `derive` loads and rebuilds graphs. `reshape`, `joins` and `triplets` make other graphs with it.
- `updates` adds and removes edges without a rebuild, and `starts` puts an earlier result on a graph for a run.
- `listings` lists vertices and edges, `overviews` sums up a result's fields, and `export` orders rows for output.
- `saved_graphs` writes and opens archives, which `saved_tables` reads and `saved_rows` checks.
- `ranked_graphs` lays out a graph whose ids are sorted already.
- `copies` cuts a graph or a result into portions, for a resize or a loss, and `arrivals` restores it from those.
- `replay_digest` checks that a replay gave the same values.
- `checkpoint_digest` tells which graph a checkpoint belongs to.
- `partitioner_quality` compares partitioners.
"""
