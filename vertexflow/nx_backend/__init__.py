"""The NetworkX backend. NetworkX loads it on the first call that names it, and looks functions up here by name."""

from .centrality import *  # noqa: F403
from .conversion import can_run, convert_from_nx, convert_to_nx  # noqa: F401
from .paths import *  # noqa: F403
from .structure import *  # noqa: F403
