"""Turns an input into a partition on each worker.

`load.py` does so in memory and `streamed.py` within a memory budget. In both, a worker gathers the ids that it
reads with `collecting.py`, and `texts.py` where they are text. The workers then sort them together with `ranking.py`.
"""
