"""Keeps published graphs on a Ray cluster, with Ray's public calls alone.

- `keeper` is the actor that owns a graph's workers, and `leases` is the side of the processes that use them.
- `publications` has the records that pass between them, and imports no Ray.
"""
