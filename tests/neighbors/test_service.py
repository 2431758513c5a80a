"""Filters, removal, reading back and explaining, each against a model fitted on just the rows in question."""

import datetime
import math
import pickle
import threading
import uuid

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

import cknn
from cknn import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
)
from cknn._search import filtering

pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")


def by_rank(distances):
    """It depends on the whole line, so it shows any padding."""
    return 1 + distances.max(axis=1, keepdims=True) - distances


VOTERS = {
    "plain": KNeighborsClassifier(4),
    "ties": KNeighborsClassifier(4, include_ties=True, weights="distance", tie_break="nearest"),
    "function": KNeighborsClassifier(4, weights=by_rank, include_ties=True),
    "balanced": KNeighborsClassifier(4, class_weight="balanced", include_ties=True),
    "weightless class": KNeighborsClassifier(4, class_weight={0: 0, 1: 2}),
    "radius": RadiusNeighborsClassifier(9, class_weight="balanced", weights="distance"),
    "regressor": KNeighborsRegressor(4, weights="distance", include_ties=True),
    "radius regressor": RadiusNeighborsRegressor(9),
}


def data(n_rows=240, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 7, (n_rows, 3)).astype(float)
    return X, rng.choice(3, n_rows, p=[0.5, 0.3, 0.2]), rng.choice(list("abcd"), n_rows), rng


def answers(model, Q, **filters):
    return getattr(model, "predict_proba", model.predict)(Q, **filters)


@pytest.mark.parametrize("name", VOTERS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("way", [filtering.MASKED, filtering.LISTED, filtering.NARROWED])
def test_a_filtered_vote_is_that_of_a_model_of_the_allowed_rows(name, weighted, way, monkeypatch):
    def choose(self, n_queries, n_allowed, lines_of, may_list=True):
        return np.full(len(n_queries), way if may_list else filtering.NARROWED)

    monkeypatch.setattr(filtering.FilteredSearch, "_choose", choose)
    X, y, groups, rng = data()
    weights = rng.choice([0, 0.3, 1.7], len(X), p=[0.1, 0.5, 0.4]) if weighted else None
    model = clone(VOTERS[name]).fit(X, y, weights, groups=groups)
    Q, _, own, _ = data(40, seed=1)
    mask = rng.random(len(X)) < 0.7
    for filters, allowed in [
        ({"among": mask}, lambda group: mask),
        ({"same_group": own}, lambda group: groups == group),
        ({"other_group": own}, lambda group: groups != group),
        ({"among": np.flatnonzero(mask), "other_group": own}, lambda group: mask & (groups != group)),
    ]:
        found, columns = answers(model, Q, **filters), model.explain(Q, **filters)
        for group in "abcd":
            rows = allowed(group)
            fresh = clone(model).fit(X[rows], y[rows], weights[rows] if weighted else None)
            assert_array_equal(found[own == group], answers(fresh, Q[own == group]))
            assert rows[columns["row"][own[columns["query"]] == group]].all()
        summed = np.zeros(found.shape)
        if "label" in columns:
            np.add.at(summed, (columns["query"], columns["label"]), columns["share"])
        else:
            np.add.at(summed, columns["query"], columns["share"] * columns["target"])
        assert_allclose(summed, found, atol=1e-14)


def test_leaving_out_a_group_equals_a_fit_without_it():
    X, y, groups, _ = data()
    model = KNeighborsClassifier(class_weight="balanced").fit(X, y, groups=groups)
    found = model.predict_proba(None, other_group=groups)
    for group in "abcd":
        fresh = clone(model).fit(X[groups != group], y[groups != group])
        assert_array_equal(found[groups == group], fresh.predict_proba(X[groups == group]))
    assert model.score(None, y, other_group=groups) == np.mean(found.argmax(axis=1) == y)


@pytest.mark.parametrize("weights", ["uniform", "distance", by_rank])
def test_a_vote_uses_the_rows_that_there_are_but_kneighbors_needs_k(weights):
    X, y, groups = np.arange(8.0)[:, None], [0, 1, 1, 0, 1, 0, 0, 1], list("aaaaaabb")
    model = KNeighborsClassifier(4, weights=weights).fit(X, y, groups=groups)
    fresh = KNeighborsClassifier(2, weights=weights).fit(X[6:], y[6:])
    found = model.predict_proba([[1.5], [1.5]], same_group=["a", "b"])
    assert_array_equal(found[1:], fresh.predict_proba([[1.5]]))
    for method in (model.kneighbors, model.kneighbors_graph):
        with pytest.raises(ValueError, match="query 1 only 2 training rows, but n_neighbors = 4"):
            method([[1], [1]], same_group=["a", "b"])
    for method in (model.predict, model.explain):
        with pytest.raises(ValueError, match="query 1 no training row"):
            method([[1], [1]], same_group=["a", "unseen"])
        with pytest.raises(ValueError, match="query 0 no training row"):
            method([[1]], among=[])


DAYS = np.array(["2024-01-01", "2024-01-02"] * 2, "datetime64[D]")
IDS = [uuid.UUID(int=1), uuid.UUID(int=2)]


@pytest.mark.parametrize(
    ("groups", "second"),
    [
        ([0.5, 1.5] * 2, 1.5),
        (np.array([7, 8] * 2, np.uint8), 8.0),
        (pd.Series(["x", "y"] * 2, dtype="category"), np.str_("y")),
        (pl.Series(["x", "y"] * 2), "y"),
        ([("eu", 1), ("us", 1)] * 2, ("us", 1)),
        (["x", 2] * 2, 2),
        (IDS * 2, IDS[1]),
        (DAYS, datetime.date(2024, 1, 2)),
        (pd.Series(DAYS.astype("datetime64[ns]")), np.datetime64("2024-01-02")),
        (pd.Series(DAYS).dt.tz_localize("Asia/Tokyo"), pd.Timestamp("2024-01-02", tz="Asia/Tokyo")),
        (pl.Series(DAYS), pd.Timestamp("2024-01-02")),
        (DAYS.tolist(), DAYS[1]),
    ],
)
def test_groups_may_be_of_any_type(groups, second, tmp_path):
    model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [2], [3]], groups=groups)
    copies = [model, pickle.loads(pickle.dumps(model))]
    if second is not IDS[1]:
        model.save(tmp_path / "model")
        copies.append(cknn.load(tmp_path / "model"))
    for each in copies:
        assert each.kneighbors([[0]], same_group=second)[1].tolist() == [[1, 3]]
        assert each.kneighbors([[0]], other_group=[second])[1].tolist() == [[0, 2]]
        assert each.kneighbors(None, 1, False, same_group=groups).ravel().tolist() == [2, 3, 0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.predict([[0]], among=[True, False]), "an entry for each of 4 row numbers"),
        (lambda m: m.predict([[0]], among=[0, -1]), "among holds -1"),
        (lambda m: m.predict([[0]], among=[0.0, 1.0]), "boolean mask or row numbers"),
        (lambda m: m.predict([[0]], same_group=[1, 2]), "X has 1 and same_group has 2"),
        (lambda m: m.predict([[0]], other_group="1"), "of another type"),
        (lambda m: m.predict([[0], [0]], other_group=[1, None]), "missing label, first at row 1"),
        (lambda m: clone(m).fit([[0]], [0]).predict([[0]], same_group=1), "pass groups to fit"),
        (lambda m: m.partial_fit([[0]], [0]), "fitted with groups"),
        (lambda m: m.partial_fit([[0]], [0], groups=[np.nan]), "missing label"),
        (lambda m: m.remove([1, 4]), "rows holds 4"),
        (lambda m: m.remove([1, 3]), "Row 3 has been removed"),
        (lambda m: m.training_data([3]), "Row 3 has been removed"),
        (lambda m: m.remove([0, 1, 2]), "last of them cannot be removed"),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(call, message):
    model = KNeighborsClassifier(1).fit([[0], [1], [2], [3]], [0, 1, 0, 1], groups=[1, 1, 2, 2]).remove(3)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        call(model)
    assert pickle.dumps(model) == before


def test_a_bad_query_is_named_by_its_own_number_whichever_way_its_group_goes(monkeypatch):
    monkeypatch.setattr(
        filtering.FilteredSearch, "_choose", lambda self, counts, *_: np.arange(len(counts)) % 3
    )
    X, y, groups, _ = data()
    Q = X.copy()
    Q[200, 1] = np.nan
    with pytest.raises(ValueError, match="row 200, column 1"):
        KNeighborsClassifier().fit(X, y, groups=groups).predict(Q, same_group=groups)


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_changes_equals_a_fresh_fit(seed, tmp_path):
    rng = np.random.default_rng(seed)
    width, algorithm, density = [(2, "kd_tree", 1), (20, "brute", 1), (300, "auto", 0.02)][seed % 3]
    as_given = sparse.csr_array if density < 1 else np.asarray
    n_outputs = 1 + (seed % 4 == 3)

    def batch(size):
        X = rng.integers(1, 9, (size, width)) * (rng.random((size, width)) < density) / 2
        y = rng.geometric(0.5, (size, n_outputs))
        weights = rng.choice([0, 1, 0.1], size, p=[0.1, 0.6, 0.3]) if seed % 2 else np.ones(size)
        return X, y if n_outputs > 1 else y[:, 0], weights, rng.integers(0, 3, size)

    def arguments(X, y, weights, groups):
        return {"X": as_given(X), "y": y, "sample_weight": weights if seed % 2 else None, "groups": groups}

    kept, is_live, Q = batch(150), np.ones(150, bool), batch(10)[0]
    model = KNeighborsClassifier(3, algorithm=algorithm, class_weight="balanced" if seed < 8 else None)
    model.fit(**arguments(*kept))
    for step in rng.choice(["append", "remove", "remove", "pickle", "load", "map"], 14):
        if step == "append":
            more = batch(rng.choice([2, 9, 120]))
            more[2][0] = 1
            model.partial_fit(**arguments(*more))
            kept = [np.concatenate(pair) for pair in zip(kept, more, strict=True)]
            is_live = np.append(is_live, np.ones(len(more[0]), bool))
        elif step == "remove":
            gone = rng.permutation(np.flatnonzero(is_live))[40:][: rng.choice([1, 5, 80])]
            model.remove(gone)
            is_live[gone] = False
        elif step == "pickle":
            model = pickle.loads(pickle.dumps(model))
        else:
            model.save(path := tmp_path / f"{rng.integers(1 << 60)}")
            model = cknn.load(path, mmap=bool(step == "map"))
        live, (X, y, weights, groups) = np.flatnonzero(is_live), [each[is_live] for each in kept]
        fresh = clone(model).fit(**arguments(X, y, weights, groups))
        for queries, filters in [
            (Q, {}),
            (None, {}),
            (Q, {"same_group": 1}),
            (None, {"other_group": groups}),
        ]:
            distances, rows = fresh.kneighbors(queries, **filters)
            assert_array_equal(model.kneighbors(queries, **filters), (distances, live[rows]))
            np.testing.assert_equal(answers(model, queries, **filters), answers(fresh, queries, **filters))
        held, labels = model.training_data()
        assert_array_equal(held.toarray() if density < 1 else held, X, strict=True)
        assert_array_equal(labels, y, strict=True)
        assert model.n_samples_fit_ == len(is_live) == model.kneighbors_graph(Q).shape[1]


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("kind", [KNeighborsClassifier, KNeighborsRegressor])
def test_nothing_of_a_removed_row_is_saved(kind, algorithm, tmp_path):
    rng = np.random.default_rng(0)
    X, y, weights = rng.random((300, 8)), rng.integers(0, 2, 300).astype(float), rng.random(300)
    y[17], groups = 123456789, ["someone"] * 300
    groups[17] = "the one to forget"
    model = kind(algorithm=algorithm).fit(X, y, weights, groups=groups)
    traces = [X[17, 0].tobytes(), y[17].tobytes(), weights[17].tobytes(), groups[17].encode()]

    def stored():
        model.save(tmp_path / "model")
        return (tmp_path / "model").read_bytes(), pickle.dumps(model)

    assert all(trace in each for each in stored() for trace in traces)
    model.remove(17)
    assert not any(trace in each for each in stored() for trace in traces)


@pytest.mark.parametrize("as_given", [np.asarray, sparse.csr_array])
def test_removal_from_a_precomputed_matrix_takes_the_column_too(as_given):
    matrix = np.random.default_rng(0).random((20, 20)) + 0.1
    model = NearestNeighbors(n_neighbors=3, metric="precomputed").fit(as_given(matrix)).remove(range(8))
    assert matrix[12, 3].tobytes() not in pickle.dumps(model)
    fresh = clone(model).fit(matrix[8:, 8:])
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.kneighbors()[1], fresh.kneighbors()[1] + 8)
        assert_array_equal(each.kneighbors(as_given(matrix))[1], fresh.kneighbors(matrix[:, 8:])[1] + 8)


def test_what_is_derived_from_all_rows_follows_a_removal():
    X, y, _, rng = data()
    X = X + rng.random(X.shape)
    factor = pickle.loads(pickle.dumps(LocalOutlierFactor(5, novelty=True).fit(X).remove(range(10))))
    fresh = clone(factor).fit(X[10:])
    assert_array_equal(factor.negative_outlier_factor_, fresh.negative_outlier_factor_)
    assert_array_equal(factor.score_samples(X[:10]), fresh.score_samples(X[:10]))
    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(X, y)
    assert model.predict([[99, 99, 99]]) == [0]
    assert model.remove(np.flatnonzero(y == 0)[1:]).predict([[99, 99, 99]]) == [1]


def test_queries_on_other_threads_see_the_model_before_a_removal_or_after():
    model = KNeighborsRegressor(1).fit(np.arange(400.0)[:, None], np.arange(400))
    seen, is_done = [], threading.Event()

    def query():
        while not is_done.is_set():
            seen.append(model.predict(np.full((50, 1), -1.0)))

    (thread := threading.Thread(target=query)).start()
    for first in range(0, 390, 3):
        model.remove([first, first + 1, first + 2])
    is_done.set()
    thread.join()
    assert (np.ptp(seen, axis=1) == 0).all()
    assert (np.array(seen) % 3 == 0).all()


def test_an_explanation_is_a_frame_with_a_column_for_each_output():
    X, y, _, _ = data()
    Y = np.column_stack((y, y == 1))
    model = KNeighborsClassifier(3, class_weight="balanced").fit(X, Y)
    frame = pd.DataFrame(model.explain(X[:5]))
    assert list(frame) == ["query", "row", "distance", "label_0", "label_1", "share_0", "share_1"]
    assert_array_equal(frame["row"], model.kneighbors(X[:5])[1].ravel())
    shares = frame["share_1"].where(frame["label_1"] == 1, 0).groupby(frame["query"]).sum()
    assert_allclose(shares, model.predict_proba(X[:5])[1][:, 1])


def test_shares_survive_weights_whose_product_overflows():
    model = KNeighborsClassifier(2, weights="distance").fit([[1e-300], [3e-300]], [0, 1], [1e300, 1e300])
    assert_allclose(model.explain([[0]])["share"], [0.75, 0.25])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int16, bool])
def test_training_rows_come_back_in_their_type(dtype):
    X = data()[0].astype(dtype)
    rows, labels = NearestNeighbors().fit(X).training_data([5, 2, 5])
    assert_array_equal(rows, X[[5, 2, 5]], strict=True)
    assert labels is None


def test_a_category_that_only_a_removed_row_had_is_not_saved(tmp_path):
    frame = pd.DataFrame({"age": [20.0, 31.0, 77.125, 45.0], "town": ["Ayr", "Ely", "Forgotten", "Ayr"]})
    model = KNeighborsClassifier(2, metric="gower").fit(frame, [0, 1, 1, 0]).remove(2)
    assert model.training_data([1])[0].tolist() == [[31.0, "Ely"]]
    model.save(tmp_path / "model")
    for content in ((tmp_path / "model").read_bytes(), pickle.dumps(model)):
        assert b"Forgotten" not in content and np.float64(77.125).tobytes() not in content
    for copy in (cknn.load(tmp_path / "model", mmap=True), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.kneighbors(frame), model.kneighbors(frame))


@pytest.mark.parametrize("metric", [math.dist, cknn.distances.vectorized(cdist), "hamming", "cosine"])
def test_any_distance_takes_filters_and_gaps(metric):
    X, _, groups, _ = data()
    X = X % 2 if metric == "hamming" else X
    model = NearestNeighbors(metric=metric, algorithm="brute").fit(X, groups=groups).remove(range(0, 240, 3))
    model.remove([1, 2])
    is_live = (np.arange(240) % 3 > 0) & (np.arange(240) > 2)
    for filters, allowed in [
        ({}, True),
        ({"same_group": "a"}, groups == "a"),
        ({"other_group": "a"}, groups != "a"),
    ]:
        rows = np.flatnonzero(is_live & allowed)
        distances, places = clone(model).fit(X[rows]).kneighbors(X[:40])
        assert_array_equal(model.kneighbors(X[:40], **filters), (distances, rows[places]))
