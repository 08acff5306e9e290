"""Holds the parts of `Output`: what bytes a table becomes in each format, and how they replace an earlier result."""
