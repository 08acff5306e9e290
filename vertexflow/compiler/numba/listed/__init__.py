"""The operations that compile in a vertex program. Whatever is not listed here is left to the interpreter.

Numba accepts much that it does not do as Python and NumPy do, so nothing compiles merely because Numba accepts it. An
operation compiles if it matches an entry of the list, such as this one:

    *listed(by(own.rolled), "np.roll(vector, index)"),

The string is the entry's spelling: the operation as it is written in Python, with a kind from `operands.KINDS` in the
place of each operand. Before it stands the maker, which supplies the code. This one compiles the function `rolled` of
`array_library.py`. `table.py` describes the spellings and the makers. The first entry that matches is taken.

To add an operation:

1. Write it in its family's `*_library.py`, in the Python that compiles, unless one expression will do. If it is rare
   and hard to get right, `delegation.py` can have the interpreter do it instead.
2. Add its entry to `OPERATIONS` in the family's `*_operations.py`.
3. If no kind describes an operand, add one to `operands.KINDS`, and samples of it to tests/compiler/samples.py.
4. Run `pytest tests/compiler/test_listed.py -m "not chaos" -k roll`, with its name for `roll`. The cases are made from
   the spellings, so the entry is already compared with the interpreter.

The compiler comes in through `syntax.py`, which turns statements into calls, and `lookup.py`, which finds a call's
entry. What follows from the user's own class has rules and no entries: see `records.py`, `enums.py` and `patterns.py`,
which tests/compiler/test_constructs.py tests. The other modules serve the makers.
"""
