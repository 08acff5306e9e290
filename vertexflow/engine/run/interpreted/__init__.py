"""Runs a program as Python, where every call that the engine makes for a vertex, an edge or a message counts.

- passes.py visits the frontier in batches, for which NumPy does the bookkeeping.
- short_cuts.py replaces the views' busiest members. Each handles the plainest case, and leaves the others to the code
  that compiled programs share.
- garbage.py keeps Python's collector from going through all messages again and again.
- forks.py has an actor's other cores take batches, and effects.py brings back what those did.
"""
