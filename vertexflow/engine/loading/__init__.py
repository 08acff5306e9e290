"""Turns an input into a partition on each worker.

`load.py` does so in memory and `streamed.py` within a memory budget. Both find the ids with `ranking.py`.
"""
