"""One worker's side of a run, in each model."""
