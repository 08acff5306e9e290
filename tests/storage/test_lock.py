"""The lock on a local folder, against the plain `flock` that released versions take."""

import pytest

import vertexflow as vf
from vertexflow.io.filesystem.folders import Folder
from vertexflow.storage.lock import LOCK, locked

fcntl = pytest.importorskip("fcntl")


def test_it_keeps_a_released_version_out_until_it_is_given_up(tmp_path):
    with open(tmp_path / LOCK, "ab") as file:
        with locked(Folder.at(tmp_path)), pytest.raises(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(vf.StorageError, match="another run is writing"), locked(Folder.at(tmp_path)):
            pass


def test_a_lock_that_cannot_be_opened_is_not_taken_for_another_run(tmp_path):
    (tmp_path / LOCK).mkdir()
    with pytest.raises(vf.StorageError, match="cannot write to"), locked(Folder.at(tmp_path)):
        pass
