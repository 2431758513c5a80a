import copy
import math
import pickle
import random
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from vote_oracle import by_rank, tie_heavy

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from cknn._saved.container import read_container, write_container

SAVED = Path(__file__).parent / "saved"
X, Y, QUERIES = tie_heavy(0)
WEIGHTS = np.arange(120) % 4 / 3
WORDS = np.array(["b", "a\0", "é", ""], object)


def by_file(model, path):
    model.save(path)
    return cknn.load(path)


def by_joblib(model, path, mmap_mode=None):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode=mmap_mode)


WAYS = {
    "file": by_file,
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "joblib": by_joblib,
    "joblib map": lambda model, path: by_joblib(model, path, "r"),
}
MODELS = {
    "object labels": lambda: KNeighborsClassifier(class_weight={"é": 2}).fit(X, WORDS[Y], WEIGHTS),
    "StringDType": lambda: KNeighborsClassifier().fit(X, WORDS[Y].astype(np.dtypes.StringDType())),
    "huge integers": lambda: KNeighborsClassifier().fit(X, Y.astype(object) + 10**30),
    "bytes": lambda: KNeighborsClassifier().fit(X, Y.astype("S").astype(object)),
    "dates": lambda: KNeighborsClassifier(class_weight={np.datetime64(1, "D"): 3}).fit(X, Y.astype("M8[D]")),
    "booleans": lambda: KNeighborsClassifier(class_weight={True: 0.5}, p=np.inf).fit(X > 1, Y > 0),
    "NumPy scalars": lambda: KNeighborsClassifier(
        np.int16(7),
        p=np.float32(2.3),
        class_weight={np.int64(1): np.float32(0.1), 2: 0},
        include_ties=np.True_,
    ).fit(X.astype("f4") / 3, Y),
    "balanced": lambda: KNeighborsClassifier(class_weight="balanced", tie_break="nearest").fit(X, Y, WEIGHTS),
    "targets": lambda: KNeighborsRegressor(weights="distance").fit(X / 3, X[:, :2], WEIGHTS),
    "feature weights": lambda: NearestNeighbors(radius=np.inf, metric_params={"w": np.arange(3)}).fit(X),
    "cosine": lambda: NearestNeighbors(metric="cosine").fit(X / 7),
    "changed after fit": lambda: (
        KNeighborsClassifier().fit(X, Y).set_params(p=1, class_weight={0: 9}, n_neighbors=2)
    ),
}


def answers(model, queries=QUERIES):
    methods = [name for name in ("kneighbors", "predict", "predict_proba") if hasattr(model, name)]
    return [np.asarray(getattr(model, name)(queries)) for name in methods]


def assert_same_answers(model, other, queries=QUERIES):
    for ours, theirs in zip(answers(model, queries), answers(other, queries), strict=True):
        assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", MODELS)
def test_a_model_comes_back_the_same(name, way, tmp_path):
    if (name, way) == ("StringDType", "deepcopy") and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("early versions of NumPy crash on a deep copy of any StringDType array")
    model = MODELS[name]()
    restored = WAYS[way](model, tmp_path / "model")
    assert type(restored) is type(model)
    assert_equal(restored.get_params(), model.get_params())
    assert_same_answers(restored, model)


@pytest.mark.parametrize("way", WAYS)
def test_a_restored_model_keeps_its_feature_names_and_can_grow(way, tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b", "c"])
    model = WAYS[way](KNeighborsClassifier().fit(frame[:60], Y[:60]), tmp_path / "model")
    assert model.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_same_answers(model.partial_fit(frame[60:], Y[60:]), KNeighborsClassifier().fit(frame, Y), frame)


@pytest.mark.parametrize("way", ["file", "joblib map"])
def test_a_precomputed_model_comes_back_the_same(way, tmp_path):
    model = KNeighborsClassifier(metric="precomputed").fit(cknn.distances.pairwise(X), Y)
    assert_same_answers(WAYS[way](model, tmp_path / "model"), model, None)


def test_changing_the_parameters_in_place_does_not_reach_the_stored_model(tmp_path):
    w, class_weight = np.ones(3), {0: 2}
    model = KNeighborsClassifier(metric_params={"w": w}, class_weight=class_weight).fit(X, Y)
    w[0] = class_weight[0] = 50
    assert_same_answers(by_file(model, tmp_path / "model"), model)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_changing_a_series_of_weights_does_not_reach_the_stored_model(library, tmp_path):
    w = pytest.importorskip(library).Series([1.0, 2.0, 3.0])
    model = KNeighborsClassifier(metric_params={"w": w}).fit(X, Y)
    w[0] = 50
    assert_same_answers(by_file(model, tmp_path / "model"), model)


@pytest.mark.parametrize("outer", [list, tuple])
def test_changing_a_nested_list_does_not_reach_the_stored_model(outer, tmp_path):
    covariance = outer(np.eye(3).tolist())
    model = KNeighborsClassifier(metric="mahalanobis", metric_params={"V": covariance}).fit(X, Y)
    covariance[0][0] = 50
    assert_same_answers(by_file(model, tmp_path / "model"), model)


def test_a_parameter_given_as_a_nullable_frame_comes_back(tmp_path):
    covariance = pytest.importorskip("pandas").DataFrame(np.eye(3) + 0.1, dtype="Float64")
    model = KNeighborsClassifier(metric="mahalanobis", metric_params={"V": covariance}).fit(X, Y)
    assert_same_answers(by_file(model, tmp_path / "model"), model)


def test_pickles_hold_no_index_and_a_newer_one_is_refused():
    model = MODELS["balanced"]()
    assert b"_search" not in pickle.dumps(model)
    with pytest.raises(ValueError, match="version 3"):
        KNeighborsClassifier().__setstate__({**model.__getstate__(), "state_version": 3})


def test_an_unfitted_model_and_a_users_attribute_are_pickled():
    model = NearestNeighbors(p=3)
    model.note = "kept"
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)


class Subclass(KNeighborsClassifier):
    pass


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(weights=by_rank), KNeighborsClassifier(metric=math.dist), Subclass()]
)
def test_what_a_file_cannot_hold_is_sent_to_pickle(model, tmp_path):
    model.fit(X, Y)
    with pytest.raises(TypeError, match="Use pickle"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())
    assert_same_answers(pickle.loads(pickle.dumps(model)), model)


def test_a_seeded_fuzz_of_damaged_bytes_gives_only_clear_errors(tmp_path):
    whole, rng, path = (SAVED / "classifier-1.cknn").read_bytes(), random.Random(0), tmp_path / "model"
    for _ in range(300):
        place = rng.randrange(len(whole))
        changed = bytes([whole[place] ^ rng.randrange(1, 256)])
        path.write_bytes(whole[:place] + rng.choice([b"", changed + whole[place + 1 :], whole[place + 1 :]]))
        with pytest.raises(ValueError, match="Cannot load"):
            cknn.load(path)


WRONG_VALUES = [
    None,
    True,
    -1,
    0,
    10**30,
    0.5,
    float("nan"),
    "x",
    "precomputed",
    [],
    [[1]],
    {},
    {"array": "rows"},
]
WRONG_VALUES += [
    {"objects": [None]},
    {"tuple": [1]},
    {"mapping": [[[], 1]]},
    {"times": ["O", 1]},
    {"scalar": []},
]
ARRAY_FAULTS = [
    lambda array: array[1:],
    lambda array: array[:0],
    lambda array: array[None],
    lambda array: array.ravel(),
    lambda array: array.astype("U3"),
    lambda array: np.full(array.shape, -5),
    lambda array: np.full(array.shape, 2**40),
    lambda array: np.full(array.shape, np.nan),
]


def places_in(node):
    for key in list(node if isinstance(node, dict) else range(len(node))):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places_in(node[key])


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", ["classifier", "regressor", "neighbors"])
def test_a_seeded_fuzz_of_wrong_content_gives_a_clear_error_or_a_working_model(name, tmp_path):
    rng, path, n_refused = random.Random(0), tmp_path / "model", 0
    for _ in range(200):
        header, arrays = read_container(SAVED / f"{name}-1.cknn")
        if rng.random() < 0.3:
            key = rng.choice(sorted(arrays))
            arrays[key] = rng.choice(ARRAY_FAULTS)(arrays[key])
        else:
            node, key = rng.choice(list(places_in(header)))
            node[key] = rng.choice(WRONG_VALUES)
            if rng.random() < 0.1:
                del node[key]
        write_container(path, header, arrays)
        try:
            model = cknn.load(path)
        except ValueError as error:
            assert "Cannot load" in str(error)
            n_refused += 1
        else:
            found = answers(model.set_params(n_neighbors=1), np.zeros((2, model.n_features_in_)))
            assert all(len(answer) == 2 for answer in found)
    assert n_refused > 100
