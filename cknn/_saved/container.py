"""One file that holds a JSON header and named arrays, with no pickle. See docs/file-format.md."""

from __future__ import annotations

import hashlib
import io
import json
import math
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Mapping
from functools import partial
from operator import call
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from cknn._machine import usable_cores
from cknn._saved.replacing import replace_file
from cknn._threads import run, spans

FORMAT_VERSION = 2

# Every array that is read starts on a multiple of the first, and is followed by this many readable bytes.
ALIGNMENT = 64
PADDING = 512

_HEADER_MEMBER = "header.json"
_PLAIN_KINDS = "biufSU"
_NPY_VERSION = (1, 0)
_LONGEST_NPY_HEADER = 10 + 0xFFFF
# ZIP's own checksums cover only its members, so the archive's comment holds one for all but the arrays.
_FRAME_LABEL = b"cknn sha256 of frame "
_WHOLE_LABEL = b"cknn sha256 "  # Version 1 has one for the whole file.
_CHECKSUM_SIZE = 64
_PIECE_SIZE = 1 << 22
# A member's own header: its fixed part, which ends in the lengths of its name and its extra fields.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ZIP64_FIELD_SIZE = 20
_FIELD_HEADER = struct.Struct("<HH")
_FILLER_FIELD = 0xD935

Places = dict[zipfile.ZipInfo, int]  # where each array's member starts in the file


def write_container(
    path: str | os.PathLike[str], header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    for name, array in arrays.items():
        if array.dtype.kind not in _PLAIN_KINDS:
            raise TypeError(
                f"Cannot save {name!r}: its dtype {array.dtype} is not numbers or fixed-width text."
            )
    text = json.dumps({"format_version": FORMAT_VERSION, "model": header}, indent=1)

    def write(file: IO[bytes]) -> None:
        # A bare ZipInfo has a fixed date, so equal models give equal files.
        with zipfile.ZipFile(file, "w") as archive:
            archive.comment = _FRAME_LABEL + bytes(_CHECKSUM_SIZE)
            archive.writestr(zipfile.ZipInfo(_HEADER_MEMBER), text)
            for name, array in arrays.items():
                with archive.open(
                    _aligned_member(f"{name}.npy", file.tell()), "w", force_zip64=True
                ) as member:
                    _write_array(member, array)
        file.write(_checksum(file, _places(file, archive)))

    replace_file(path, write)


def read_container(
    path: str | os.PathLike[str], is_mapped: bool = False
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and the arrays. Raises ValueError unless the file is whole and of a known version.

    Mapped arrays are read-only, and their checksums are not checked.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            header, places = _read_frame(file)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_mapped else None
            return header, {
                member.filename.removesuffix(".npy"): _read_array(file, mapped, member, start)
                for member, start in places.items()
            }
        except MemoryError:
            raise
        except Exception as error:  # The ZIP, JSON and NumPy parsers each raise several kinds.
            raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}") from error


def _aligned_member(name: str, position: int) -> zipfile.ZipInfo:
    member = zipfile.ZipInfo(name)
    gap = (
        -(position + _LOCAL_HEADER.size + len(name.encode()) + _FIELD_HEADER.size + _ZIP64_FIELD_SIZE)
        % ALIGNMENT
    )
    member.extra = _FIELD_HEADER.pack(_FILLER_FIELD, gap) + bytes(gap)
    return member


def _write_array(member: IO[bytes], array: np.ndarray) -> None:
    """As `npy.write_array`, which would copy all that it writes to a stream."""
    description = npy.header_data_from_array_1_0(array)
    npy.write_array_header_1_0(member, description)
    content = array.ravel("F" if description["fortran_order"] else "C").view(np.uint8)
    for span in spans(len(content), _PIECE_SIZE):
        member.write(content[span].data)
    member.write(bytes(PADDING))


def _places(file: IO[bytes], archive: zipfile.ZipFile) -> Places:
    places, end, size = {}, 0, file.seek(0, os.SEEK_END)
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("the file is damaged, or has compressed members, which cknn does not read.")
        if not end <= member.header_offset <= size - _LOCAL_HEADER.size:
            raise ValueError("the file is damaged, as its members overlap.")
        file.seek(member.header_offset)
        start = (
            member.header_offset
            + _LOCAL_HEADER.size
            + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        )
        if (end := start + member.file_size) > size - _CHECKSUM_SIZE:
            raise ValueError("the file is damaged, as its members claim more bytes than it has.")
        if member.filename != _HEADER_MEMBER:
            places[member] = start
    return places


def _checksum(file: IO[bytes], left_out: Places) -> bytes:
    """The digest of what precedes the checksum's place, where the file is left positioned."""
    stops = [*left_out.values(), file.seek(-_CHECKSUM_SIZE, os.SEEK_END)]
    starts = [0, *(start + member.file_size for member, start in left_out.items())]
    digest = hashlib.sha256()
    for start, stop in zip(starts, stops, strict=True):
        file.seek(start)
        for span in spans(stop - start, _PIECE_SIZE):
            digest.update(file.read(span.stop - span.start))
    return digest.hexdigest().encode()


def _read_frame(file: IO[bytes]) -> tuple[dict[str, Any], Places]:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _CHECKSUM_SIZE - len(_FRAME_LABEL)))
    ending = file.read()
    label, stored = ending[:-_CHECKSUM_SIZE], ending[-_CHECKSUM_SIZE:]
    if not label.endswith((_FRAME_LABEL, _WHOLE_LABEL)):
        raise ValueError("the file is truncated or damaged, or is not a saved cknn model.")
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, OSError, ValueError) as error:
        raise ValueError(f"the file is damaged: {error}") from error
    places = _places(file, archive)
    if _checksum(file, places if label == _FRAME_LABEL else {}) != stored:
        raise ValueError("the file is damaged, as it does not match its checksum.")
    document = json.loads(archive.read(_HEADER_MEMBER))
    version = document.get("format_version") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT_VERSION:
        raise ValueError(
            f"the file has the newer format version {version}, and this cknn reads up to {FORMAT_VERSION}. "
            "Upgrade cknn."
        )
    if type(version) is not int or version < 1 or not isinstance(document.get("model"), dict):
        raise ValueError("the file is damaged, as its header lacks a format version or a model.")
    return document["model"], places


def _read_array(file: IO[bytes], mapped: mmap.mmap | None, member: zipfile.ZipInfo, start: int) -> np.ndarray:
    if mapped is not None:
        array, n_after = _as_array(np.frombuffer(mapped, np.uint8, member.file_size, start), member)
        if n_after == PADDING and array.ctypes.data % ALIGNMENT == 0:
            return array
    array, _ = _as_array(_read_member(file, member, start), member)
    if array.size and array.ctypes.data % ALIGNMENT:
        raise ValueError(f"the file is damaged, as the header of {member.filename!r} has an odd length.")
    return array


def _read_member(file: Any, member: zipfile.ZipInfo, start: int) -> np.ndarray:
    """One thread sums each piece while another reads the next."""
    memory = np.empty(ALIGNMENT + member.file_size + PADDING, np.uint8)
    content = memory[-memory.ctypes.data % ALIGNMENT :][: member.file_size]
    pieces = [content[span] for span in spans(len(content), _PIECE_SIZE)]
    threads, checksum = min(usable_cores(), len(pieces)), 0
    file.seek(start)
    for earlier, piece in zip([content[:0], *pieces], [*pieces, content[:0]], strict=True):
        tasks = [partial(zlib.crc32, earlier.data, checksum), partial(file.readinto, piece)]
        checksum, _ = run(call, tasks, max(threads, 1))
    if checksum != member.CRC:
        raise ValueError(f"the file is damaged, as {member.filename!r} does not match its checksum.")
    return content


def _as_array(content: np.ndarray, member: zipfile.ZipInfo) -> tuple[np.ndarray, int]:
    """The array in a member, and how many bytes follow it there."""
    stream = io.BytesIO(content[:_LONGEST_NPY_HEADER].tobytes())
    if npy.read_magic(stream) != _NPY_VERSION:
        raise ValueError(f"{member.filename!r} is not in version 1.0 of NumPy's format.")
    shape, is_fortran, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in _PLAIN_KINDS or dtype.itemsize == 0:
        raise ValueError(f"{member.filename!r} has the dtype {dtype}, not numbers or fixed-width text.")
    n_after = len(content) - stream.tell() - math.prod(shape) * dtype.itemsize
    if n_after not in (0, PADDING) or min(shape, default=0) < 0:
        raise ValueError(f"the file is damaged, as {member.filename!r} does not fit its shape {shape}.")
    return np.ndarray(shape, dtype, content, stream.tell(), order="F" if is_fortran else "C"), n_after
