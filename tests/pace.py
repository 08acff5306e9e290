"""Leaves to `make slow` what would take `make test` past ten minutes from a cold cache, most of which is compiling.

`make test` keeps the API, the readers, storage, each model and the library's answers, in process and on some actors.
"""

from pathlib import Path

import pytest

SLOW_FILES = {
    "compiler": "broadcasts cache_folders constructs listed rewrites",
    "engine": "budget combiners forks fused lane_mailboxes ordering shortage spans tiles",
    "programs": "awkward_graphs centralities communities components louvain negative_weights searches_by_copy weights",
    "runtime": "asking classes placement recipes transport",
    "storage": "failures lost_parts",
}
ON_THREE_WORKERS = ("test_textbook_programs_give_one_answer", "test_the_graph_is_what_the_files_say")  # in `make test`


def is_slow(item):
    path = Path(item.path)
    if path.stem.removeprefix("test_") in SLOW_FILES.get(path.parent.name, "").split():
        return True
    return "3-workers" in item.name and not item.name.startswith(ON_THREE_WORKERS)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)
