"""Holds the compiler proper, and all that depends on Numba's internals. It is imported when code is first needed.

`cache` asks `unit` for the code that it lacks. A unit takes each function through these steps.

1. `reading` turns its bytecode into Numba's untyped IR, which a `body.Body` holds.
2. `rewrites` edits that IR, and has `broadcasts` add its trials.
3. `inference` finds the type of each variable, and a rule for each operation.
4. `lowering` emits LLVM IR by running the code of those rules.

`rules` says what a rule is. They come from the modules named `*_rules`, from `attributes` and `operations`, and in a
vertex program from `listed/`. tests/compiler/test_numba_internals.py names the internals whose loss would be silent.
"""
