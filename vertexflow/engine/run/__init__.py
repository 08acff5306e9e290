"""Runs a program on one worker. job.py picks a model for it, and loop.py takes that through its supersteps."""
