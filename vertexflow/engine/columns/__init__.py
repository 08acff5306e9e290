"""Columns hold a program's fields, messages and parameters, for compiled and for interpreted code.

`column.py` says what every column offers, and `by_kind.py` has a class for each kind of value.
"""
