"""Jobs that read a few vertices."""
