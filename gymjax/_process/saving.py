"""Writing a file in one step, so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
import stat
from pathlib import Path


def require_replaceable(path: str | os.PathLike[str]) -> None:
    """Raise if `path` is something that `open(path, "w")` would refuse, or is no regular file."""
    with contextlib.suppress(FileNotFoundError):
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(f"{os.fspath(path)} is not a regular file, so it cannot be replaced.")
        # Renaming asks only the folder, so it would get around the file's own protection.
        os.close(os.open(path, os.O_WRONLY))


def save_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """Make `data` the content of `path`, or of the file that it links to, with its permissions."""
    require_replaceable(path)
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _write_like(target, temporary, data)
        os.replace(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, os.fspath(temporary)):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _write_like(old: Path, new: Path, data: bytes) -> None:
    replaces = old.exists()
    # Nobody may open it before it has the old permissions. A first file gets those of `open`.
    mode = 0o600 if replaces else 0o666
    with open(os.fspath(new), "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        if replaces:
            _copy_owner(old, new)
            shutil.copystat(old, new)  # With the access control list.
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _copy_owner(old: Path, new: Path) -> None:
    """Only root can give a file away, but any member of a group can give it to that group."""
    if hasattr(os, "chown"):
        status = old.stat()
        for user, group in (-1, status.st_gid), (status.st_uid, -1):
            with contextlib.suppress(OSError):
                os.chown(new, user, group)
