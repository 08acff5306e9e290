"""One worker's side of a run. job.py picks a model for the program, and loop.py takes it through its supersteps."""
