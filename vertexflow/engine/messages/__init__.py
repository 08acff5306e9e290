"""Carries messages from a broadcast or a send to the next superstep's inbox. Start with router.py."""
