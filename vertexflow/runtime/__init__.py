"""The driver's side of Vertexflow: it starts workers, takes them through their jobs, and replaces them when lost.

To follow a run, read `driver.py`, then `cluster.py`, and then a crew: `in_process.py` or `ray/actors.py`.
`rounds.py` says how a payload gets from one worker to another. Only `ray/` imports Ray.
"""
