"""The driver's side: workers, rounds, recovery and the superstep loop. The only place that imports Ray."""
