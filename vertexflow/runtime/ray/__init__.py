"""Holds everything that calls Ray, and all that depends on its internals.

On a user's cluster only `internals.py` uses those, and it can do without each. `private.py` and `head.py` need theirs
to keep the private Ray private. tests/runtime/test_ray_internals.py fails when the installed Ray has changed one.
"""
