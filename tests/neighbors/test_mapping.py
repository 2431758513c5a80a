"""The index in a saved file: served as it is, rebuilt where it does not suit, and never trusted."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cknn
from cknn import KNeighborsClassifier
from cknn._saved.container import read_container, write_container
from cknn._search import index, saving

MUTATIONS = int(os.environ.get("CKNN_MUTATIONS", 40))


def uniform(rng, count, width):
    return rng.random((count, width))


def correlated(rng, count, width):
    """Few directions hold the variance, and one row is very common."""
    rows = (rng.normal(size=(count, 3)) @ np.cos(np.arange(3 * width).reshape(3, -1) ** 2)).astype(np.float32)
    rows += 0.01 * rng.normal(size=rows.shape)
    rows[rng.random(count) < 0.1] = 0.5
    return rows


def scattered(rng, count, width):
    return sparse.csr_array(
        rng.random((count, width)) * (rng.random((count, width)) < 1 / np.arange(2, width + 2))
    )


def repeated(rng, count, width):
    return rng.integers(0, 3, (count, width)).astype(np.float32)


# The rows, their number and width, and the parameters that lead to each structure.
KINDS = {
    "tree": (uniform, 1500, 3, {}),
    "tree of copies": (repeated, 1500, 2, {"p": 1}),
    "tree of points": (uniform, 700, 2, {"metric": "haversine"}),
    "bytes": (uniform, 333, 20, {"p": 1, "algorithm": "brute"}),
    "halves": (lambda *given: uniform(*given).astype(np.float16), 333, 40, {"metric": "cosine"}),
    "panel tree": (correlated, 4200, 12, {"algorithm": "brute"}),
    "leading panels": (correlated, 1100, 128, {}),
    "floats": (uniform, 300, 9, {"p": 3}),
    "calibrated": (uniform, 300, 9, {"metric": "braycurtis"}),
    "bits": (lambda *given: uniform(*given) < 0.3, 700, 40, {"metric": "hamming"}),
    "sparse": (scattered, 1400, 300, {"metric": "cosine"}),
    "sparse, p=1": (scattered, 1400, 300, {"p": 1}),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
both_ways = pytest.mark.parametrize("mmap", [False, True])


def fitted(kind):
    make, count, width, parameters = KINDS[kind]
    rng = np.random.default_rng(0)
    model = KNeighborsClassifier(include_ties=True, n_jobs=1, **parameters)
    weights = 1.0 * (np.arange(count) % 50 > 0)
    model.fit(make(rng, count, width), np.arange(count) % 3, weights, groups=np.arange(count) % 5)
    if kind == "leading panels":
        model._model.index.segments[0].add_leading_panels(1)
        assert model._model.index.segments[0].leading is not None
    return model, make(rng, 40, width)


def answers(model, Q):
    return [
        model.predict_proba(Q),
        *model.kneighbors(Q[:2], 30),
        model.kneighbors(Q, same_group=2)[1],
        model.explain(Q[:1], among=range(60))["row"],
    ]


def refuse_building(monkeypatch):
    for name in ("build_segment", "build_sparse_segment"):
        monkeypatch.setattr(index, name, lambda *_: pytest.fail("A segment was built."))


@every_kind
@both_ways
def test_a_saved_index_is_used_as_it_is(kind, mmap, simd_level, tmp_path, monkeypatch):
    model, Q = fitted(kind)
    model.partial_fit(Q[:9], np.arange(9) % 3, groups=np.arange(9)).save(tmp_path / "model")
    with monkeypatch.context() as patch:
        refuse_building(patch)
        loaded = cknn.load(tmp_path / "model", mmap=mmap)
    np.testing.assert_equal(answers(loaded, Q), answers(model, Q))
    loaded.save(tmp_path / "again")
    np.testing.assert_equal(answers(cknn.load(tmp_path / "again"), Q), answers(model, Q))
    for each in (model, loaded):
        each.partial_fit(Q, np.arange(40) % 3, groups=np.arange(40)).remove(range(100, 250))
    np.testing.assert_equal(answers(loaded, Q), answers(model, Q))


@every_kind
def test_an_index_with_another_stamp_is_rebuilt(kind, tmp_path, monkeypatch):
    model, Q = fitted(kind)
    with monkeypatch.context() as patch:
        patch.setattr(
            saving, "FORMATS", [form._replace(layout=0, arrays=lambda _: {}) for form in saving.FORMATS]
        )
        model.save(tmp_path / "model")
    np.testing.assert_equal(answers(cknn.load(tmp_path / "model", mmap=True), Q), answers(model, Q))


SAVE_EVERY_KIND = """
import sys
sys.path.insert(0, sys.argv[1])
from test_mapping import KINDS, fitted
for kind in KINDS:
    fitted(kind)[0].save(f"{sys.argv[2]}/{kind}")
"""


def test_a_file_holds_no_stale_memory_and_suits_any_simd_level(tmp_path, simd_level):
    """glibc fills new memory with what this variable says."""
    if simd_level != cknn.build_info()["simd_available"][0]:
        pytest.skip("The files are written at one level.")
    environment = os.environ | {"MALLOC_PERTURB_": "165", "CKNN_SIMD": simd_level}
    command = [sys.executable, "-c", SAVE_EVERY_KIND, os.path.dirname(__file__), tmp_path]
    subprocess.run(command, env=environment, check=True)
    for kind in KINDS:
        fitted(kind)[0].save(tmp_path / "own")
        assert (tmp_path / "own").read_bytes() == (tmp_path / kind).read_bytes(), kind


def test_halves_stay_halves(tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 128)).astype(np.float16)
    cknn.NearestNeighbors().fit(X).save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.7 * X.nbytes
    assert_array_equal(cknn.load(tmp_path / "model", mmap=True).training_data()[0], X, strict=True)


def test_only_a_plain_load_checks_the_rows_checksum(tmp_path):
    model, _ = fitted("bytes")
    model.save(tmp_path / "model")
    row = model.training_data([1])[0].tobytes()
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes().replace(row, bytes(len(row))))
    with pytest.raises(ValueError, match="does not match its checksum"):
        cknn.load(tmp_path / "model")
    assert not cknn.load(tmp_path / "model", mmap=True).training_data([1])[0].any()


def test_saving_over_a_mapped_file_leaves_its_reader_alone(tmp_path):
    (model, Q), path = fitted("panel tree"), tmp_path / "model"
    model.save(path)
    mapped = cknn.load(path, mmap=True)
    if sys.platform == "win32":
        with pytest.raises(PermissionError, match="mmap=True"):
            fitted("tree")[0].save(path)
    else:
        fitted("tree")[0].save(path)
        assert cknn.load(path).n_features_in_ == 3
    np.testing.assert_equal(answers(mapped, Q), answers(model, Q))


def test_the_refusal_of_windows_to_replace_a_file_is_explained(tmp_path, monkeypatch):
    class AccessDenied(PermissionError):
        winerror = 5

    def refuse(*_):
        raise AccessDenied(13, "Access is denied")

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.raises(PermissionError, match=r"mmap=True\. Save under a new name"):
        fitted("floats")[0].save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


HOSTILE_WORDS = np.concatenate(
    (
        np.array([0, 1, -1, 2, 17, 1000, 5000, 2**31 - 1, -(2**31), 0x7FF00000, 0x7FE00000], np.int32),
        np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, -1, 1e-44], np.float32).view(np.int32),
    )
)
HOSTILE_VALUES = [None, 0, -1, 1, 10**12, 1e-250, 1e250, float("nan"), [], "cosine", "chebyshev", "canberra"]


def scalars_in(node):
    for key in list(node if isinstance(node, dict) else range(len(node))):
        if isinstance(node[key], dict | list):
            yield from scalars_in(node[key])
        else:
            yield node, key


def mutate(header, arrays, rng):
    name = rng.choice(sorted(arrays))
    content = arrays[name].ravel("K").view(np.uint8)
    words = content[: len(content) // 4 * 4].view(np.int32)
    way = rng.integers(10) if len(words) else 0
    if way < 2:
        places = list(scalars_in(header["training"]))
        node, key = places[rng.integers(len(places))]
        node[key] = rng.choice(np.array([*HOSTILE_VALUES, name], object))
    elif way == 2:
        arrays[name] = [arrays[name][1:], arrays[name][..., :-1], arrays[name].T, content][rng.integers(4)]
    elif way == 3:
        content[rng.integers(len(content), size=20)] ^= 1 << int(rng.integers(8))
    elif way == 4:
        words[rng.integers(len(words))] += rng.choice([-1, 1])
    elif way == 5:
        words[-rng.integers(1, min(len(words), 200) + 1) :] = rng.choice(HOSTILE_WORDS)
    else:
        words[rng.integers(len(words), size=rng.choice([1, 30, len(words)]))] = rng.choice(HOSTILE_WORDS)


@every_kind
@pytest.mark.filterwarnings("ignore")
def test_a_mutated_file_is_refused_or_searched_within_bounds(kind, simd_level, tmp_path):
    """The checksums are made anew, so both ways of loading meet the damage. Run it under .ci/sanitize too."""
    (model, Q), rng, outcomes = fitted(kind), np.random.default_rng(1), set()
    model.save(tmp_path / "model")
    for number in range(MUTATIONS):
        header, arrays = read_container(tmp_path / "model")
        mutate(header, arrays, rng)
        write_container(path := tmp_path / str(number), header, arrays)
        try:
            loaded = cknn.load(path, mmap=number % 4 > 0)
        except ValueError as error:
            assert "Cannot load" in str(error)
            outcomes.add("refused")
            continue
        try:
            found = [loaded.kneighbors(Q)[1], loaded.kneighbors(loaded.training_data(range(280))[0], 2)[1]]
            answers(loaded, Q)
        except ValueError:  # The damage may leave a query without neighbours, or a row with a refused value.
            continue
        assert all(rows.max() < loaded.n_samples_fit_ for rows in found)
        outcomes.add("searched")
    assert outcomes == {"refused", "searched"}


def test_the_serving_example_runs():
    example = Path(__file__).parents[2] / "examples" / "serve_workers.py"
    lines = subprocess.run(
        [sys.executable, example], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert "by rows [0, " in lines[0]
    assert lines[-1].startswith("Without rows 0 and 1") and "[0, " not in lines[-1]


def test_leading_panels_keep_halves_within_their_limit():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(6000, 256)) * 0.97 ** np.arange(256)).astype(np.float16)
    model = cknn.NearestNeighbors(algorithm="brute").fit(X)
    segment = model._model.index.segments[0]
    segment.add_leading_panels(1)
    assert segment.rows.nbytes + segment.panels.nbytes + segment.leading.panels.nbytes <= 1.7 * X.nbytes
