"""Everything that calls Ray, and all that depends on its internals.

tests/runtime/test_ray_internals.py fails when the installed Ray no longer has or uses one of those internals.
"""
