"""Write a file in one step: a reader sees the old one or the new, and a mapping keeps the old."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import stat
import sys
import uuid
from collections.abc import Callable
from typing import IO

if sys.platform != "win32":
    import fcntl

_DRAFT_NAME = re.compile(r"\.cknn-[0-9a-f]{32}\.tmp")
# Windows' "access denied", "sharing violation" and "user-mapped section open".
_IN_USE = (5, 32, 1224)


def replace_file(path: str | os.PathLike[str], write: Callable[[IO[bytes]], None]) -> None:
    """If anything fails, what was at `path` stays as it was."""
    _check_replaceable(path)
    target = os.path.realpath(os.fsdecode(path))
    folder = os.path.dirname(target)
    _remove_abandoned_drafts(folder)
    is_saved = False
    while not is_saved:
        draft = os.path.join(folder, f".cknn-{uuid.uuid4().hex}.tmp")
        try:
            is_saved = _save_through(draft, target, write)
        except OSError as error:
            if error.filename != draft:
                raise
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        finally:
            with contextlib.suppress(OSError):
                os.remove(draft)


def _check_replaceable(path: str | os.PathLike[str]) -> None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISREG(mode):
        kind = IsADirectoryError if stat.S_ISDIR(mode) else shutil.SpecialFileError
        raise kind(
            f"Cannot save to {os.fspath(path)!r}: it is not a regular file, and saving would replace it. "
            "Give the path of a file."
        )


def _save_through(draft: str, target: str, write: Callable[[IO[bytes]], None]) -> bool:
    """False if another save took the draft for abandoned, in the moment when it was not held."""
    with open(draft, "x+b") as file:
        with contextlib.suppress(OSError):  # Where nothing can be locked, no draft is removed either.
            _hold(file, wait=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        write(file)
        file.flush()
        os.fsync(file.fileno())
        if sys.platform == "win32":  # It cannot rename an open file.
            file.close()
        try:
            os.replace(draft, target)
        except FileNotFoundError:
            if os.path.exists(draft):
                raise
            return False
        except OSError as error:
            if getattr(error, "winerror", None) not in _IN_USE:
                raise
            raise PermissionError(
                f"Cannot save to {target!r}: Windows does not replace a file that is read-only or in use, "
                "as it is while any process has it loaded with mmap=True. Save under a new name."
            ) from error
    return True


def _hold(file: IO[bytes], wait: bool) -> None:
    """Lock a draft until it is closed or its process dies. On Windows an open file cannot be removed."""
    if sys.platform != "win32":
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_SH | fcntl.LOCK_NB)


def _remove_abandoned_drafts(folder: str) -> None:
    """Remove what killed saves have left. A running save holds its draft."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _DRAFT_NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):
                    with open(entry, "rb") as file:
                        _hold(file, wait=False)
                    os.remove(entry)
