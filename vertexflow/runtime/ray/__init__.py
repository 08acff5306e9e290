"""Everything that calls Ray, and all that depends on its internals."""
