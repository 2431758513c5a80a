import gc
import itertools
import os
import pickle
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors  # noqa: E402
from cknn.distances import vectorized  # noqa: E402
from cknn.distributed import (  # noqa: E402
    DaskKNeighborsClassifier,
    DaskKNeighborsRegressor,
    DaskNearestNeighbors,
    confusion,
)
from cknn.distributed._evaluation import without_losing_workers  # noqa: E402
from cknn.distributed._worker import shards  # noqa: E402
from cknn.distributed._worker.shards import Shard  # noqa: E402
from cknn.metrics import ConfusionMatrix  # noqa: E402

# Empty partitions, partitions smaller than k, and more partitions than one task merges.
CHUNKS = (0, 90, 2, 0, 1, 47, 30, 3, 40, 7, 20, 60, 0)
RNG = np.random.default_rng(0)
X = RNG.integers(0, 3, (300, 2)).astype(float)
X[::4] += RNG.random((75, 2))
Y = np.concatenate([RNG.choice(["m", "z"], 100), RNG.choice(["a", "m", "long"], 200)])
SAMPLE_WEIGHT = RNG.random(300) * (RNG.random(300) > 0.2)
SAMPLE_WEIGHT[90:92] = 0
QUERIES = np.vstack([X[:20], RNG.integers(0, 6, (20, 2)) / 2])
TARGETS = RNG.normal(size=(300, 2))
BY_PLACE = np.lexsort(X.T)


def spread(array, chunks=CHUNKS):
    return da.from_array(array, chunks=(chunks, *[1] * (array.ndim - 1)))


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def no_cluster():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_equal_to_one_fit(settings, sample_weight):
    expected = KNeighborsClassifier(**settings).fit(X, Y, sample_weight)
    weights = None if sample_weight is None else spread(sample_weight, 77)
    model = DaskKNeighborsClassifier(**settings).fit(spread(X), spread(Y, 128), weights)
    assert_array_equal(model.classes_, expected.classes_, strict=True)
    assert_array_equal(model.kneighbors(QUERIES), expected.kneighbors(QUERIES))
    assert_array_equal(model.predict(QUERIES), expected.predict(QUERIES), strict=True)
    assert_array_equal(model.predict_proba(QUERIES), expected.predict_proba(QUERIES), strict=True)


@pytest.mark.parametrize("sample_weight", [None, SAMPLE_WEIGHT], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n_neighbors": 120, "weights": "distance", "p": 1, "algorithm": "brute"},
        {"n_neighbors": 4, "tie_break": "nearest", "algorithm": "kd_tree"},
        {"class_weight": "balanced", "metric": "cosine"},
        {"class_weight": {"a": 0, "m": 0.3}, "weights": lambda distances: np.exp(-distances)},
        {"include_ties": True, "class_weight": "balanced", "weights": "distance"},
        {"include_ties": True, "n_neighbors": 2, "tie_break": "nearest", "metric": "hamming"},
        {"metric": "inner_product", "include_ties": True},
        {"metric": "gower"},
        {"metric": vectorized(lambda Q, X: abs(Q[:, None] - X).max(axis=2))},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_every_option_equals_one_fit(no_cluster, settings, sample_weight):
    assert_equal_to_one_fit(settings, sample_weight)


@pytest.mark.parametrize("include_ties", [False, True])
def test_worker_processes_equal_one_fit(client, include_ties):
    settings = {"include_ties": include_ties, "class_weight": "balanced", "tie_break": "nearest"}
    assert_equal_to_one_fit(settings, SAMPLE_WEIGHT)


def test_dask_queries_give_dask_arrays(client):
    expected = KNeighborsClassifier(include_ties=True).fit(X, Y)
    model = DaskKNeighborsClassifier(include_ties=True).fit(spread(X, 100), Y)
    queries = spread(QUERIES, (15, 0, 25))
    found = [model.predict(queries), model.predict_proba(queries), *model.kneighbors(queries, 3)]
    del model
    wanted = [expected.predict(QUERIES), expected.predict_proba(QUERIES), *expected.kneighbors(QUERIES, 3)]
    for lazy, array in zip(found, wanted, strict=True):
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (array.shape, array.dtype)
        assert_array_equal(lazy.compute(), array)


@pytest.mark.parametrize("queries", [X, None], ids=["queries", "own rows"])
def test_a_lazy_result_outlives_a_refit_and_then_frees_its_shards(client, queries):
    model = DaskKNeighborsClassifier().fit(spread(X, 100), Y)
    keys = {shard.key for shard in model._model.training.shards}
    lazy = model.predict(None if queries is None else spread(queries, 150).persist())
    model.fit(spread(X[:9], 9), Y[:9])
    gc.collect()
    assert_array_equal(lazy.compute(), KNeighborsClassifier().fit(X, Y).predict(queries))
    del lazy
    gc.collect()
    client.nthreads()  # A round trip, after which the client has acted on the deletion.
    assert not keys & set(client.futures)


def test_what_is_not_a_collection_of_rows_is_refused_by_name(no_cluster):
    with pytest.raises(TypeError, match="sample_weight must be an array"):
        DaskKNeighborsClassifier().fit(spread(X), Y, 2.0)
    with pytest.raises(TypeError, match="X must be a Dask array or frame"):
        DaskKNeighborsClassifier().fit(spread(X).to_delayed()[0, 0], Y)


def test_training_rows_leave_themselves_out(no_cluster):
    expected = KNeighborsClassifier(include_ties=True).fit(X, Y)
    model = DaskKNeighborsClassifier(include_ties=True).fit(spread(X, (0, 2, 148, 150)), Y)
    assert_array_equal(model.kneighbors(return_distance=False).compute(), expected.kneighbors()[1])
    assert_array_equal(model.predict_proba(None).compute(), expected.predict_proba(None))


def test_many_queries_are_answered_in_blocks(no_cluster, monkeypatch):
    monkeypatch.setattr("cknn.distributed._blocks._MOST_QUERIES_A_BLOCK", 3000)
    monkeypatch.setattr("cknn.distributed._blocks._BYTES_A_GRAPH", 300_000)
    queries = RNG.random((20_000, 2))
    model = DaskKNeighborsClassifier(verbose=True).fit(spread(X, 150), Y)
    assert_array_equal(model.kneighbors(queries), KNeighborsClassifier().fit(X, Y).kneighbors(queries))


@pytest.mark.parametrize("include_ties", [False, True])
def test_a_weights_function_sees_all_the_queries_at_once(no_cluster, monkeypatch, include_ties):
    monkeypatch.setattr("cknn.distributed._blocks._MOST_QUERIES_A_BLOCK", 16)
    monkeypatch.setattr("cknn.distributed._blocks._BYTES_A_GRAPH", 1000)
    settings = {"weights": lambda d: np.exp(-((d / (0.01 + d.mean())) ** 2)), "include_ties": include_ties}
    expected = KNeighborsClassifier(**settings).fit(X, Y)
    model = DaskKNeighborsClassifier(**settings).fit(spread(X, 150), Y)
    for given, queries in [(QUERIES, QUERIES), (spread(QUERIES, (0, 15, 25)), QUERIES), (None, None)]:
        assert_array_equal(np.asarray(model.predict_proba(given)), expected.predict_proba(queries))


def test_frames_of_unknown_lengths_equal_one_fit(client):
    dd = pytest.importorskip("dask.dataframe")
    frame = pytest.importorskip("pandas").DataFrame({"u": X[:, 0], "v": X[:, 1], "label": Y, "n": range(300)})
    lazy = dd.from_pandas(frame, npartitions=4)
    lazy, frame = (rows[(rows.n < 70) | (rows.n > 160)] for rows in (lazy, frame))
    features = ["u", "v"]
    expected = KNeighborsClassifier().fit(frame[features], frame.label)
    model = DaskKNeighborsClassifier().fit(lazy[features], lazy.label)
    assert list(model.feature_names_in_) == features
    assert_array_equal(model.predict(lazy[features]).compute(), expected.predict(frame[features]))
    assert model.score(lazy[features], lazy.label) == expected.score(frame[features], frame.label)
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[["v", "u"]])


def test_training_rows_never_reach_the_client(client):
    def only_on_a_worker(block, client_process=os.getpid()):  # noqa: B008
        assert os.getpid() != client_process
        return block

    rows = da.random.default_rng(0).random((200_000, 8), chunks=(50_000, 8))
    model = DaskKNeighborsClassifier().fit(rows.map_blocks(only_on_a_worker, meta=X[:0]), rows[:, 0] > 0.5)
    assert_array_equal(model.kneighbors(rows[[7, 123_456]].compute(), 1)[1], [[7], [123_456]])
    assert len(pickle.dumps(model)) < rows.nbytes / 1000


def test_shards_of_an_overloaded_worker_are_shared_out(client):
    rows = client.persist(spread(X, 75).map_blocks(np.copy), workers=min(client.nthreads()))
    model = DaskKNeighborsClassifier().fit(rows, Y)
    shares = {worker: len(numbers) for (worker,), numbers in model._model.training.batches}
    assert shares == dict.fromkeys(client.nthreads(), 2)
    assert_array_equal(model.kneighbors(QUERIES), KNeighborsClassifier().fit(X, Y).kneighbors(QUERIES))


def test_a_shard_that_is_moved_is_rebuilt_and_uses_one_thread(monkeypatch):
    asked = []
    monkeypatch.setattr("cknn._model.model.thread_count", lambda n_jobs: asked.append(n_jobs) or 1)
    shard = Shard(X, KNeighborsClassifier(n_jobs=-1).get_params())
    assert_array_equal(pickle.loads(pickle.dumps(shard)).index.rows(), X)
    assert asked == [1, 1]


def test_bad_input_is_refused_and_the_model_is_kept(no_cluster):
    model = DaskKNeighborsClassifier()
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(QUERIES)
    before = model.fit(spread(X), Y).predict(QUERIES)
    with_nan = X.copy()
    with_nan[91, 1] = np.nan
    for call, message in [
        (lambda: model.fit(spread(with_nan), Y), r"(?s)row 1, column 1.*partition 2 of X"),
        (lambda: model.fit(spread(X), Y[1:]), "X has 300 and y has 299"),
        (lambda: model.fit(spread(X), Y, -SAMPLE_WEIGHT), "negative"),
        (lambda: model.fit(spread(X), Y, 0 * SAMPLE_WEIGHT), "weight zero"),
        (lambda: model.fit(spread(X)[:0], Y[:0]), "empty"),
        (lambda: model.fit(spread(X)[:, 0], Y), "2D"),
        (lambda: model.fit(spread(X), spread(X)), "one label a row"),
        (lambda: model.fit(X, Y), "must be a Dask array"),
        (lambda: clone(model).set_params(p=-1).fit(spread(X), Y), "p must be"),
        (lambda: model.predict(with_nan), "row 91, column 1"),
        (lambda: model.predict(spread(X)[:, :1]), "X has 1 features"),
        (lambda: model.kneighbors(QUERIES, 301), "n_neighbors = 301"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            call()
    assert_array_equal(model.predict(QUERIES), before)


@pytest.mark.parametrize("weights", [None, np.arange(300) % 4])
def test_confusion_equals_one_count_however_the_labels_are_partitioned(client, weights):
    predicted = Y[::-1]
    expected = ConfusionMatrix.from_predictions(Y, predicted, sample_weight=weights)
    found = confusion(spread(Y), spread(predicted, 128), sample_weight=weights)
    assert_array_equal(found.labels, expected.labels)
    assert_array_equal(found.counts, expected.counts)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        confusion(spread(Y), spread(Y[1:], 128))


@pytest.mark.parametrize("order", [slice(None), BY_PLACE], ids=["mixed", "by place"])
@pytest.mark.parametrize(
    ("settings", "targets", "weights"),
    [
        ({}, TARGETS[:, 0], None),
        ({"weights": "distance", "n_neighbors": 40}, TARGETS[:, :1], SAMPLE_WEIGHT),
        ({"include_ties": True}, TARGETS, SAMPLE_WEIGHT),
        ({"weights": lambda d: 1 / (d + d.mean()), "include_ties": True}, TARGETS * 1e170, None),
    ],
)
def test_a_regressor_equals_one_fit(no_cluster, settings, targets, weights, order):
    rows = X[order]
    expected = KNeighborsRegressor(**settings).fit(rows, targets, weights)
    model = DaskKNeighborsRegressor(**settings).fit(spread(rows), spread(targets, 128), weights)
    assert_array_equal(model.predict(QUERIES), expected.predict(QUERIES), strict=True)
    assert_array_equal(dask.compute(*model.predict(None, return_std=True)), expected.predict(None, True))
    found = model.score(spread(rows, (90, 2, 208)), spread(targets, 77), SAMPLE_WEIGHT)
    assert_allclose(found, expected.score(rows, targets, SAMPLE_WEIGHT), rtol=1e-12)


def test_a_constant_target_scores_one_if_it_is_met_and_otherwise_zero(no_cluster):
    model = DaskKNeighborsRegressor(1).fit(spread(X), np.full(300, 0.1))
    assert [model.score(spread(X), np.full(300, value)) for value in (0.1, 0.3)] == [1, 0]


@pytest.mark.parametrize("order", [slice(None), BY_PLACE], ids=["mixed", "by place"])
def test_a_radius_query_equals_one_fit(client, order):
    expected, model = NearestNeighbors().fit(X[order]), DaskNearestNeighbors().fit(spread(X[order]))
    radii = np.linspace(0, 2, len(QUERIES))
    for given, queries, radius in [
        (QUERIES, QUERIES, None),
        (spread(QUERIES, (15, 0, 25)), QUERIES, radii),
        (None, None, 0.3),
    ]:
        found = dask.compute(*model.radius_neighbors(given, radius))
        for own, wanted in zip(found, expected.radius_neighbors(queries, radius), strict=True):
            np.testing.assert_equal(list(own), list(wanted))
    assert model.radius_neighbors([[50, 50]], return_distance=False)[0].tolist() == []


@pytest.fixture
def searched(monkeypatch):
    """The number of queries in each search of a shard."""
    sizes, search = [], shards.nearest_matrices
    monkeypatch.setattr(
        shards, "nearest_matrices", lambda *given: sizes.append(len(given[1])) or search(*given)
    )
    return sizes


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_rows_partitioned_by_place_cost_about_one_search_a_query(no_cluster, searched, metric):
    rng = np.random.default_rng(0)
    rows = np.vstack([(rng.random((1000, 2)) + cell) / 4 for cell in np.ndindex(4, 4)])
    queries = rng.random((2000, 2))
    model = DaskNearestNeighbors(metric=metric).fit(spread(rows, 1000))
    searched.clear()
    assert_array_equal(
        model.kneighbors(queries), NearestNeighbors(metric=metric).fit(rows).kneighbors(queries)
    )
    assert 2000 < sum(searched) < 3500


@pytest.mark.parametrize("unit", [1, 0.1, 1e-170, 1e-320, 1e160, 1e307])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"p": 0.5},
        {"metric": "sqeuclidean"},
        {"metric": "seuclidean", "metric_params": {"V": [0.01, 3, 100]}},
        {"p": 3, "metric_params": {"w": [1e-3, 0, 7]}},
        {"metric": "chebyshev", "metric_params": {"w": [0.1, 0, 9]}},
        {"metric": "manhattan", "metric_params": {"w": [1e-90, 1e200, 1]}},
    ],
    ids=str,
)
def test_skipping_keeps_rows_that_tie_at_the_edge_of_a_box(no_cluster, monkeypatch, settings, unit):
    monkeypatch.setattr("cknn.distributed._worker.boxes._LEAST_SKIPPED", 0)
    rng = np.random.default_rng(0)
    rows = rng.integers(-6, 7, (300, 3))
    rows, queries = rows[(-rows[:, 0]).argsort()] * unit, rng.integers(-16, 17, (200, 3)) / 2 * unit
    model = DaskNearestNeighbors(**settings).fit(spread(rows))
    assert model._model.training.boxes is not None
    assert_array_equal(model.kneighbors(queries), NearestNeighbors(**settings).fit(rows).kneighbors(queries))


def test_skipping_reaches_over_the_date_line_and_the_poles(no_cluster):
    places = np.radians([(north, east) for east in range(-180, 181, 5) for north in range(-90, 91, 5)])
    model = DaskNearestNeighbors(metric="haversine").fit(spread(places, 200))
    assert model._model.training.boxes is not None
    assert_array_equal(
        dask.compute(*model.kneighbors()), NearestNeighbors(metric="haversine").fit(places).kneighbors()
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_query_is_named_though_shards_are_skipped(no_cluster, bad):
    model, queries = DaskNearestNeighbors().fit(spread(X[BY_PLACE], 30)), QUERIES.copy()
    queries[33, 1] = bad
    for query in (model.kneighbors, model.radius_neighbors):
        with pytest.raises(ValueError, match="row 33, column 1"):
            query(queries)


@pytest.mark.parametrize(
    "settings",
    [{"metric": "cosine"}, {"p": 1, "include_ties": True, "weights": lambda d: 1 / (1 + d)}],
    ids=["cosine", "ties"],
)
def test_sparse_partitions_equal_one_dense_fit(client, settings):
    rows = np.random.default_rng(0).poisson(0.02, (300, 200)).astype(float)
    rows[100:200] += 1  # This partition is indexed as a dense one.
    lazy = da.from_array(rows, ((100, 0, 100, 100), 200)).map_blocks(sparse.csr_array)
    expected = KNeighborsClassifier(**settings).fit(rows, Y)
    model = DaskKNeighborsClassifier(**settings).fit(lazy, Y)
    for given, queries in [(lazy, rows), (sparse.coo_matrix(rows), rows), (rows, rows), (None, None)]:
        assert_array_equal(np.asarray(model.predict_proba(given)), expected.predict_proba(queries))
    shard = Shard(sparse.csr_array(rows[:100]), NearestNeighbors().get_params())
    assert_array_equal(pickle.loads(pickle.dumps(shard)).index.rows().toarray(), rows[:100])


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_sparse_queries_skip_dense_shards(no_cluster, metric):
    model = DaskNearestNeighbors(metric=metric).fit(spread(X[BY_PLACE] / 2, 30))
    assert model._model.training.boxes is not None
    assert_array_equal(model.kneighbors(sparse.csr_array(QUERIES / 2)), model.kneighbors(QUERIES / 2))


def kill(client, victim):
    pytest.importorskip("psutil").Process(client.run(os.getpid)[victim]).kill()
    # A query sent before the scheduler notices is answered too, but only after Dask's connection timeout.
    deadline = time.monotonic() + 10
    while victim in client.nthreads() and time.monotonic() < deadline:
        time.sleep(0.05)
    client.wait_for_workers(2, timeout=60)


def test_a_killed_workers_shards_are_rebuilt(client):
    model = DaskKNeighborsClassifier(include_ties=True).fit(spread(X, 30), spread(Y, 30))
    n_shards = client.run(lambda dask_worker: sum(isinstance(v, Shard) for v in dask_worker.data.values()))
    victim = max(n_shards, key=n_shards.get)
    assert n_shards[victim] > 0
    kill(client, victim)
    expected = KNeighborsClassifier(include_ties=True).fit(X, Y)
    assert_array_equal(model.predict_proba(QUERIES), expected.predict_proba(QUERIES))


def test_shards_that_are_skipped_outlive_a_worker_too(client):
    rows, targets = X[BY_PLACE], TARGETS[BY_PLACE]
    model = DaskKNeighborsRegressor(include_ties=True).fit(spread(rows, 30), spread(targets, 30))
    assert model._model.training.boxes is not None
    kill(client, model._model.training.batches[0][0][0])
    expected = KNeighborsRegressor(include_ties=True).fit(rows, targets)
    assert_array_equal(model.predict(QUERIES), expected.predict(QUERIES))


def _in_random_order(rows):
    return rows.sample(frac=1)


REORDERINGS = {
    "merge": lambda F: F.merge(F[["n"]].assign(extra=1), on="n", broadcast=False),
    "set_index": lambda F: F.set_index("group"),
    "sort_values": lambda F: F.sort_values("group"),
    "shuffle": lambda F: F.shuffle("group"),
    "shuffle by tasks": lambda F: F.shuffle("group", shuffle_method="tasks"),
    "sample": lambda F: F.sample(frac=0.8),
    "own sample": lambda F: F.map_partitions(_in_random_order),
}


def scheduled_by(scheduler, client):
    if scheduler == "cluster":
        return dask.config.set(scheduler=client)
    return dask.config.set({"scheduler": scheduler, "dataframe.shuffle.method": "disk"})


def labelled_frame():
    """Rows whose label and weight follow from x, so that any mismatch shows."""
    n = np.random.default_rng(0).permutation(600)
    frame = pytest.importorskip("pandas").DataFrame({"n": n, "group": n % 7, "x": n % 4, "y": n % 4})
    return pytest.importorskip("dask.dataframe").from_pandas(frame.assign(w=1.0 * (n % 4 > 0)), npartitions=3)


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
@pytest.mark.parametrize("reorder", REORDERINGS)
def test_columns_of_a_reordered_frame_stay_row_for_row(client, scheduler, reorder):
    with scheduled_by(scheduler, client):
        F = REORDERINGS[reorder](labelled_frame())
        model = DaskKNeighborsClassifier().fit(F[["x"]], F.y, F.w)
        queries = pytest.importorskip("pandas").DataFrame({"x": range(4)})
        assert_array_equal(model.predict_proba(queries), np.eye(4)[[1, 1, 2, 3]])
        assert model.score(F[["x"]], F.y, F.w) == 1
        assert confusion(F.y.clip(1, 3), model.predict(F[["x"]])).accuracy() == 1
        assert confusion(F.x, F.y).accuracy() == 1


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
@pytest.mark.parametrize("reorder", REORDERINGS)
def test_arrays_of_a_reordered_frame_stay_row_for_row_or_are_refused(client, scheduler, reorder):
    with scheduled_by(scheduler, client):
        F = REORDERINGS[reorder](labelled_frame())
        if "sample" not in reorder:
            for y in (F.y.values, F.y, np.zeros(600)):
                with pytest.raises(ValueError, match=r"X and y cannot be matched.*persist"):
                    DaskKNeighborsClassifier().fit(F[["x"]].values, y)
            with pytest.raises(ValueError, match="y_true and y_pred cannot be matched"):
                confusion(F.x.values, F.y.values)
            F = F.persist()
        rows = F[["x"]].to_dask_array(lengths=True)
        assert DaskKNeighborsClassifier().fit(rows, F.y.values).score(rows, F.y) == 1


@pytest.mark.parametrize("changing", ["X", "y", "sample_weight"])
def test_partitions_that_come_back_in_another_order_are_refused(client, changing):
    given = {"X": X, "y": Y, "sample_weight": SAMPLE_WEIGHT}
    given = {name: da.from_array(array, chunks=(75, 2)[: array.ndim]) for name, array in given.items()}
    given[changing] = given[changing].map_blocks(lambda part: np.random.default_rng().permutation(part))
    model = DaskKNeighborsClassifier().fit(**given)
    training = model._model.training
    lost = (training.shards if changing == "X" else training.columns)[0]
    kill(client, client.who_has()[lost.key][0])
    with pytest.raises(RuntimeError, match=f"partition of {changing} was lost.*Fit again"):
        model.predict(QUERIES)


def test_an_evaluation_that_loses_a_worker_starts_again(client, monkeypatch):
    seen = iter([{"a": 1, "b": 1}, {"a": 1}, {"a": 1}, {"a": 1, "c": 1}])
    monkeypatch.setattr(client, "nthreads", seen.__next__)
    assert without_losing_workers(itertools.count(1).__next__) == 2
    monkeypatch.setattr(client, "nthreads", lambda: {object(): 1})
    with pytest.raises(RuntimeError, match="Workers were lost"):
        without_losing_workers(list)
