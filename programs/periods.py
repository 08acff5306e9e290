"""A program in stages gives each a period of virtual time. The run skips whatever a stage leaves of its period."""

PERIOD = 2**32  # supersteps, which is more than twice the vertices of any graph
