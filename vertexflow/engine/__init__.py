"""Holds one worker's data and loops, and knows nothing of Ray."""
