"""One worker's data and loops. Knows nothing of Ray."""
