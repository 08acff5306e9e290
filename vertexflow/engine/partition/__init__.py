"""A partition is one worker's share of a graph. This package has its parts, and builds them from lists of edges."""
