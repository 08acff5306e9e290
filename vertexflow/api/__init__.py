"""Does the work behind the methods of `Graph`, `Result` and `Rows`, in plain functions that run on the driver.

A function here checks the user's arguments, runs a job of the engine on the workers, and turns their answers into
what the user gets. It takes a record from handle.py, and never one of the three classes, whose docstrings say what
the arguments mean.
"""
