"""Reads graphs from files and from memory, and writes tables.

An input gets from a path to batches of edges in five steps. The first four run on the driver, in `files.py`.

1. `inputs/` finds the files that the path stands for, on any file system that `filesystem/` reaches.
2. `formats/detection.py` picks one of the formats in `formats/registry.py`, by the files' heads and suffixes.
3. That format makes a `Reader` for each file. For a table, `roles/` decides which columns are the ends and the
   weight, and `delimited/` first works out how a text file is written. A format that can't be split, such as GraphML,
   is parsed whole instead.
4. The readers become a `Source` (`source.py`), whose `split` cuts their bytes into a `Share` for each worker.
5. Each worker calls its share's `edges`, which yields Arrow tables of `source`, `target` and the edge columns.

Data in memory takes the last two steps too, through `tables.py`, `hyperedges.py` and `memory/`. `typed.py` joins
several such sources into that of a graph with types.

A new file format is one module in `formats/` and one entry in `FORMATS`, in `formats/registry.py`. If it is a table
with typed columns, subclass `TypedReader` and list a `TableFormat`. Follow `formats/json_lines.py` for text. For a
binary format follow `BatchReader` in `formats/columnar.py`, and give the entry `is_binary=True`. If it is no table,
write a function that returns a `RowSource`, as `formats/pajek.py` does, and list a `GraphFormat`. Then take it out of
`_UNREAD` in `formats/detection.py` if it is there, and add it to docs/input-output.md.

`writers/output.py` writes tables, in the formats that `writers/formats.py` lists.
"""

from vertexflow.io.files import file_source
from vertexflow.io.hyperedges import hyperedge_source
from vertexflow.io.memory.datasets import DatasetBlocks
from vertexflow.io.memory.objects import networkx_source
from vertexflow.io.source import EdgeOptions, Share, Source
from vertexflow.io.tables import table_source
from vertexflow.io.typed import typed_source
from vertexflow.io.writers.output import Output
from vertexflow.io.writers.text import csv_text

__all__ = [
    "DatasetBlocks",
    "EdgeOptions",
    "Output",
    "Share",
    "Source",
    "csv_text",
    "file_source",
    "hyperedge_source",
    "networkx_source",
    "table_source",
    "typed_source",
]
