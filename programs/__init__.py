"""The algorithm library."""
