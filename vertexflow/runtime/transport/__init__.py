"""Carries rounds and questions over ZeroMQ, which takes a fraction of the time of Ray's calls.

Only workers listen. A round goes like this:

1. The driver sends each worker the command, and says how many payloads it must wait for (`driver_end.py`).
2. Once they have come, the worker runs its job to the next `yield` (`worker_end.py`).
3. It sends each payload straight to its receiver, and then tells the driver its report and who those receivers are.

Nothing here imports Ray, through which the driver hands out the workers' addresses and their secret.
"""
