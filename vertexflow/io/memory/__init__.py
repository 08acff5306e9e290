"""Reads what the user already holds: tables, arrays, matrices, NetworkX graphs and Ray Datasets."""
