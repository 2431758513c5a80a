"""One file that holds a JSON header and named arrays, with no pickle. See docs/file-format.md."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import re
import shutil
import stat
import sys
import uuid
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

if sys.platform != "win32":
    import fcntl

FORMAT_VERSION = 1

_HEADER_MEMBER = "header.json"
_PLAIN_KINDS = "biufSU"
_NPY_VERSION = (1, 0)
# ZIP's own checksums leave out its directory, so the archive's comment holds one for the whole file.
_CHECKSUM_LABEL = b"cknn sha256 "
_CHECKSUM_SIZE = 64
_READ_SIZE = 1 << 20
_DRAFT_NAME = re.compile(r"\.cknn-[0-9a-f]{32}\.tmp")


def write_container(
    path: str | os.PathLike[str], header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Write the file in one step: if anything fails, what was at `path` stays as it was."""
    for name, array in arrays.items():
        if array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(
                f"Cannot save {name!r}: its dtype {array.dtype} is not numbers or fixed-width text."
            )
    text = json.dumps({"format_version": FORMAT_VERSION, "model": header}, indent=1)

    def write(file: IO[bytes]) -> None:
        _write_archive(file, text, arrays)
        file.write(_checksum(file))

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


def read_container(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays. Raises ValueError unless the file is whole and of a known version."""
    with open(os.fspath(path), "rb") as file:
        try:
            size = _check_integrity(file)
            with zipfile.ZipFile(file) as archive:
                return _read_archive(archive, size)
        except MemoryError:
            raise
        except Exception as error:  # The ZIP, JSON and NumPy parsers each raise several kinds.
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}") from error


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


def _write_archive(file: IO[bytes], header_text: str, arrays: Mapping[str, np.ndarray]) -> None:
    # A bare ZipInfo has a fixed date, so equal models give equal files.
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = _CHECKSUM_LABEL + bytes(_CHECKSUM_SIZE)
        archive.writestr(zipfile.ZipInfo(_HEADER_MEMBER), header_text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                npy.write_array(member, array, version=_NPY_VERSION, allow_pickle=False)


def _checksum(file: IO[bytes]) -> bytes:
    """The digest of all that precedes the checksum's place, where the file is left positioned."""
    end = file.seek(-_CHECKSUM_SIZE, os.SEEK_END)
    file.seek(0)
    digest = hashlib.sha256()
    for start in range(0, end, _READ_SIZE):
        digest.update(file.read(min(_READ_SIZE, end - start)))
    return digest.hexdigest().encode()


def _check_integrity(file: IO[bytes]) -> int:
    """Check the file against its checksum, and return its size."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _CHECKSUM_SIZE - len(_CHECKSUM_LABEL)))
    label = file.read(len(_CHECKSUM_LABEL))
    stored = file.read()
    if label != _CHECKSUM_LABEL or len(stored) != _CHECKSUM_SIZE:
        raise ValueError("the file is truncated or damaged, or is not a saved cknn model.")
    if _checksum(file) != stored:
        raise ValueError("the file is damaged, as it does not match its checksum.")
    return size


def _read_archive(archive: zipfile.ZipFile, size: int) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("the file has compressed members, which this version of cknn does not read.")
    if sum(member.file_size for member in members) > size:
        raise ValueError("the file is damaged, as its members claim more bytes than it has.")
    document = json.loads(archive.read(_HEADER_MEMBER))
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"the file has the newer format version {version}, and this cknn reads up to {FORMAT_VERSION}. "
            "Upgrade cknn."
        )
    if type(version) is not int or version < 1 or not isinstance(document.get("model"), dict):
        raise ValueError("the file is damaged, as its header lacks a format version or a model.")
    arrays = {
        member.filename.removesuffix(".npy"): _read_array(archive, member)
        for member in members
        if member.filename != _HEADER_MEMBER
    }
    return document["model"], arrays


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as stream:
        if npy.read_magic(stream) != _NPY_VERSION:
            raise ValueError(f"{member.filename!r} is not in version 1.0 of NumPy's format.")
        shape, _, dtype = npy.read_array_header_1_0(stream)
        if dtype.kind not in _PLAIN_KINDS or dtype.itemsize == 0:
            raise ValueError(f"{member.filename!r} has the dtype {dtype}, not numbers or fixed-width text.")
        # NumPy allocates what the shape asks for before it reads a byte.
        if math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"the file is damaged, as {member.filename!r} does not fit its shape {shape}.")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
