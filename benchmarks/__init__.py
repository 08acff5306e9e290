"""Measures Vertexflow beside other libraries: `python -m benchmarks [SUITE ...]`.

Each module lists its suites in `SUITES`. Our targets are the `least`, `most` and `target` arguments in those suites.
docs/performance.md has the latest figures, and says where a comparison favours us.
"""
