import hashlib
import io
import json
import os
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cknn._saved.container import FORMAT_VERSION, read_container, write_container

HEADER = {"estimator": "Model", "p": float("inf"), "names": ["größe", None]}
ARRAYS = {
    "rows": np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3)),
    "classes": np.array(["a", "ünï"]),
    "flags": np.array([True, False]),
    "none": np.empty((0, 2), np.int8),
}


@pytest.fixture
def path(tmp_path):
    write_container(tmp_path / "model.cknn", HEADER, ARRAYS)
    return tmp_path / "model.cknn"


def write_as_documented(path, document, members=(), compression=zipfile.ZIP_STORED):
    """A file with a right checksum, made by following docs/file-format.md."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.comment = b"cknn sha256 " + bytes(64)
        archive.writestr("header.json", json.dumps(document))
        for name, content in members:
            archive.writestr(name, content)
    body = buffer.getvalue()[:-64]
    path.write_bytes(body + hashlib.sha256(body).hexdigest().encode())


def npy_header(descr, shape):
    buffer = io.BytesIO()
    np.lib.format.write_array_header_1_0(buffer, {"descr": descr, "fortran_order": False, "shape": shape})
    return buffer.getvalue()


def test_what_is_written_is_read_back(path):
    header, arrays = read_container(path)
    assert header == HEADER
    assert arrays.keys() == ARRAYS.keys()
    for name, array in ARRAYS.items():
        assert_array_equal(arrays[name], array, strict=True)


def test_numpy_alone_opens_the_file(path):
    with np.load(path, allow_pickle=False) as archive:
        assert_array_equal(archive["rows"], ARRAYS["rows"])


def test_every_truncation_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        changed = bytearray(whole)
        changed[place] ^= 1 << place % 8
        for content in (whole[:place], changed):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=r"model\.cknn.*damaged"):
                read_container(path)


def test_a_newer_format_is_refused(path):
    write_as_documented(path, {"format_version": FORMAT_VERSION, "model": {"k": 1}})
    assert read_container(path) == ({"k": 1}, {})
    write_as_documented(path, {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(ValueError, match=r"newer format.*Upgrade"):
        read_container(path)


@pytest.mark.parametrize("document", [[], {}, {"format_version": "1", "model": {}}, {"format_version": 1}])
def test_a_malformed_header_is_refused(path, document):
    write_as_documented(path, document)
    with pytest.raises(ValueError, match="header lacks"):
        read_container(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy_header("<f8", (10**15,)), "does not fit its shape"),
        (npy_header("|O", (1,)) + bytes(8), "dtype object"),
        (npy_header("|S0", (10**15,)), "dtype"),
        (b"not an array", "Cannot load"),
    ],
    ids=["huge", "objects", "no width", "junk"],
)
def test_a_malformed_array_is_refused_before_it_is_allocated(path, content, message):
    write_as_documented(path, {"format_version": 1, "model": {}}, [("rows.npy", content)])
    with pytest.raises(ValueError, match=message):
        read_container(path)


def test_compressed_members_are_refused(path):
    write_as_documented(path, {"format_version": 1, "model": {}}, compression=zipfile.ZIP_DEFLATED)
    with pytest.raises(ValueError, match="compressed"):
        read_container(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    with pytest.raises(TypeError, match="'labels'"):
        write_container(path, {}, {"labels": np.array([None])})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_container(path, {}, {})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_reported_with_the_path_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.cknn"):
        write_container(tmp_path / "absent" / "model.cknn", {}, {})


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_stays_private_when_it_is_replaced(path):
    path.chmod(0o600)
    write_container(path, {}, {})
    assert path.stat().st_mode & 0o777 == 0o600


SAVE_THAT_STALLS = """
import os, sys
from cknn._saved.container import write_container
os.fsync = lambda descriptor: (print(flush=True), sys.stdin.read())
write_container(sys.argv[1], {"from": "child"}, {})
"""


@pytest.mark.parametrize("is_killed", [True, False])
def test_the_next_save_removes_the_draft_of_a_killed_save_only(path, is_killed):
    other = path.with_name("other.cknn")
    command = [sys.executable, "-c", SAVE_THAT_STALLS, other]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        (draft,) = path.parent.glob(".cknn-*")
        if is_killed:
            child.kill()
            child.wait()
        write_container(path, {}, {})
        assert draft.exists() != is_killed
    assert set(path.parent.iterdir()) == ({path} if is_killed else {path, other})


def test_a_save_leaves_alone_another_in_the_same_process(path, monkeypatch):
    def save_meanwhile(descriptor):
        monkeypatch.undo()
        (draft,) = path.parent.glob(".cknn-*")
        write_container(path, {"order": 1}, {})
        assert draft.exists()

    monkeypatch.setattr(os, "fsync", save_meanwhile)
    write_container(path, {"order": 2}, {})
    assert read_container(path)[0] == {"order": 2}


def test_a_save_whose_draft_was_removed_writes_another(path, monkeypatch):
    def lose_draft(draft, target):
        monkeypatch.undo()
        os.remove(draft)
        os.replace(draft, target)

    monkeypatch.setattr(os, "replace", lose_draft)
    write_container(path, {"new": True}, {})
    assert read_container(path)[0] == {"new": True}


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_what_is_not_a_regular_file_is_refused_and_kept(tmp_path):
    pipe, link = tmp_path / "pipe", tmp_path / "link"
    os.mkfifo(pipe)
    link.symlink_to(pipe)
    for target in (pipe, link, tmp_path):
        with pytest.raises(OSError, match="not a regular file"):
            write_container(target, {}, {})
    assert pipe.is_fifo()
    assert set(tmp_path.iterdir()) == {pipe, link}
