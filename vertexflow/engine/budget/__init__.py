"""The option `memory=` lives here. Under it a partition's arcs lie on disk, and are read a block at a time.

The rest of the engine sees only the interface in partition/memory.py, which blocks.py implements, and limited.py for a
graph that was derived or mutated. Beside this package, loading/streamed.py loads a graph within a budget, and
run/footprint.py adds up what a run must hold.
"""
