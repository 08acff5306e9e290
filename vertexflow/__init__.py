"""Graph algorithms in plain Python, compiled and run on a laptop or a Ray cluster."""

import pkgutil

# programs/ and partitioners/ lie beside this folder in a clone, and inside it once installed.
__path__ = pkgutil.extend_path(__path__, __name__)
