"""Reads each file format. `registry` lists them all, and `detection` tells which one some files have."""
