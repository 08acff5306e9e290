"""The operations that compile in a vertex program. Whatever is not listed here is left to the interpreter.

Numba accepts much that it does not do as Python and NumPy do, so nothing compiles merely because Numba accepts it. Each
`*_operations.py` lists operations as they are spelt in Python, with the names of `operands.py` for what they take.
tests/compiler/test_listed.py makes its cases from these spellings, so a new entry is tested against the interpreter
as soon as it is added.
"""
