"""Columns that hold a program's values, for compiled and interpreted code."""
