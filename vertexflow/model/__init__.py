"""What users subclass: programs, vertices, edges, combiners and partitioners.

These classes only declare. A member under `if TYPE_CHECKING:` is there for editors and type checkers, and the engine
supplies it while a program runs. `schema.py` reads the declarations into the one record that the engine works from.
"""
