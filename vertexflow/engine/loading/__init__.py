"""From an input to a partition on each worker."""
