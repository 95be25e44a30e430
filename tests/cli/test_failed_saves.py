"""A config or a video that cannot be saved leaves the old file whole."""

import contextlib
import errno
import os
import tempfile
from pathlib import Path

import pytest

from gymjax._cli.arguments import parse
from gymjax.config import HyperParameters, load, save

resource = pytest.importorskip("resource")
NOBODY = 65534
CONFIG = HyperParameters({"sizes": list(range(100))})


@pytest.fixture
def folder():
    """One that belongs to a user to whom permissions apply, which they do not to root."""
    with tempfile.TemporaryDirectory() as name:
        save(CONFIG, Path(name, "finishes_imports.yaml"))
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0:
            os.seteuid(NOBODY)
            stack.callback(os.seteuid, 0)
        yield Path(stack.enter_context(tempfile.TemporaryDirectory()))


@pytest.mark.parametrize("protected", ["file", "folder"])
def test_what_is_protected_is_refused(folder, protected):
    (path := folder / "run.yaml").write_text("old: 1")
    (path if protected == "file" else folder).chmod(0o555)
    with pytest.raises(PermissionError, match=r"run\.yaml"):
        save(CONFIG, path)
    assert path.read_text() == "old: 1" and list(folder.iterdir()) == [path]


def test_a_protected_video_is_refused_before_filming(folder, capsys):
    (path := folder / "old.gif").touch(0o444)
    with pytest.raises(SystemExit):
        parse(["run", "CartPole-v1", "--video", str(path)])
    assert "Permission denied" in capsys.readouterr().err


def test_a_write_that_stops_halfway(tmp_path):
    (path := tmp_path / "run.yaml").write_text("old: 1")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, before[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*run\.yaml"):
            save(CONFIG, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert path.read_text() == "old: 1" and list(tmp_path.iterdir()) == [path]


def test_a_video_on_a_full_disk(command, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    (path := tmp_path / "old.gif").write_bytes(b"old")
    code, _, err = command("run CartPole-v1 --backend host --video-steps 1 --video", path)
    assert code == 1 and "No space left" in err
    assert path.read_bytes() == b"old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_stays(tmp_path):
    (path := tmp_path / "run.yaml").write_text("old: 1")
    os.chown(path, NOBODY, NOBODY)
    save(CONFIG, path)
    assert (path.stat().st_uid, path.stat().st_gid, load(path)) == (NOBODY, NOBODY, CONFIG)
