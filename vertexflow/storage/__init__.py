"""Stores saved graphs and checkpoints in one format, on any file system that Arrow reaches."""
