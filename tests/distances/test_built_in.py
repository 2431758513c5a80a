import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from cknn import KNeighborsClassifier, NearestNeighbors
from cknn.distances import pairwise

ALGORITHMS = ["auto", "kd_tree", "brute"]
X, QUERIES = np.split(np.random.default_rng(0).integers(-2, 3, (340, 5)) * 0.75, [301])
WEIGHTS = np.array([0.5, 0, 2, 1, 7])


def assert_search_agrees_with_pairwise(X, queries, metric, algorithm, k=7, **params):
    matrix = pairwise(queries, X, metric, **params)
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    p = params.pop("p", 2)
    model = NearestNeighbors(n_neighbors=k, metric=metric, p=p, metric_params=params, algorithm=algorithm)
    found_distances, found_rows = model.fit(X).kneighbors(queries)
    assert_array_equal(found_rows, rows)
    assert_array_equal(found_distances, np.take_along_axis(matrix, rows, axis=1))


@pytest.mark.parametrize("w", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("name", "scipy_name", "params"),
    [
        *[(name, "euclidean", {}) for name in ("euclidean", "l2", "minkowski")],
        *[(name, "cityblock", {}) for name in ("manhattan", "cityblock", "l1", "taxicab")],
        *[(name, "chebyshev", {}) for name in ("chebyshev", "infinity", "linf")],
        *[("minkowski", "minkowski", {"p": p}) for p in (0.5, 1, 2.5, 3, np.inf)],
        ("p", "minkowski", {"p": 4}),
        ("sqeuclidean", "sqeuclidean", {}),
        ("hamming", "hamming", {}),
    ],
)
def test_each_name_gives_scipys_distance(name, scipy_name, params, w):
    expected = cdist(QUERIES, X, scipy_name, w=w, **params)
    assert_allclose(pairwise(QUERIES, X, name, w=w, **params), expected, rtol=1e-13)
    for algorithm in ALGORITHMS:
        assert_search_agrees_with_pairwise(X, QUERIES, name, algorithm, w=w, **params)


@pytest.mark.parametrize(
    "settings", [{}, {"p": 1}, {"p": np.inf}, {"p": 3}, {"metric": "l1"}, {"metric": "cosine"}], ids=str
)
def test_the_effective_metric_is_scikit_learns(settings):
    ours, theirs = NearestNeighbors(**settings).fit(X), neighbors.NearestNeighbors(**settings).fit(X)
    assert ours.effective_metric_ == theirs.effective_metric_
    assert ours.effective_metric_params_ == theirs.effective_metric_params_


def test_p_in_metric_params_overrides_the_estimators():
    with pytest.warns(SyntaxWarning, match="Parameter p is found in metric_params"):
        model = NearestNeighbors(p=1, metric_params={"p": 3}).fit(X)
    assert_array_equal(model.kneighbors(QUERIES), NearestNeighbors(p=3).fit(X).kneighbors(QUERIES))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("estimator", [KNeighborsClassifier, NearestNeighbors])
def test_the_warning_about_p_points_at_the_callers_line(estimator, method):
    with pytest.warns(SyntaxWarning) as caught:
        getattr(estimator(metric_params={"p": 3}), method)(X, X[:, 0] > 0)
    assert [warning.filename for warning in caught] == [__file__]


def test_changing_the_weights_after_fit_changes_nothing():
    w = WEIGHTS.copy()
    model = NearestNeighbors(metric_params={"w": w}).fit(X)
    before = model.kneighbors(QUERIES)
    w[:] = w[::-1].copy()
    assert_array_equal(model.kneighbors(QUERIES), before)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"metric": "euclidian"}, ValueError, "one of .*euclidean.*got 'euclidian'"),
        ({"metric": 3}, TypeError, "metric must be"),
        ({"p": 0}, ValueError, "p must be"),
        ({"p": np.nan}, ValueError, "p must be"),
        ({"p": "2"}, TypeError, "p must be"),
        ({"p": None}, TypeError, "p must be"),
        ({"metric_params": [1]}, TypeError, "metric_params must be"),
        ({"metric_params": {"V": 1}}, ValueError, "'V'.*takes p and w"),
        ({"metric": "cosine", "metric_params": {"w": WEIGHTS}}, ValueError, "takes none"),
        ({"metric_params": {"w": [1, 2]}}, ValueError, "each of 5 features"),
        ({"metric_params": {"w": [1, 1, -1, 1, 1]}}, ValueError, "weight 2 is -1"),
        ({"metric_params": {"w": [1, None, 1, 1, 1]}}, ValueError, "weight 1 is nan"),
        ({"metric_params": {"w": [0] * 5}}, ValueError, "all zeros"),
        ({"metric": "haversine"}, ValueError, "2 features"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, error, message):
    with pytest.raises(error, match=message):
        NearestNeighbors(**settings).fit(X)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("width", [1, 3, 70])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cosine_is_scikit_learns_with_zero_vectors_too(algorithm, width, dtype):
    rng = np.random.default_rng(width)
    rows = (rng.normal(size=(260, width)) * 10 ** rng.uniform(-3, 3, (260, 1))).astype(dtype)
    rows[[0, 17, 250]] = 0
    rows[40:50] = 2 * rows[30:40]
    train, queries = rows[:220], np.vstack([rows[220:], rows[30:35], -rows[30:35]])
    expected = cosine_distances(queries.astype(float), train.astype(float))
    assert_allclose(pairwise(queries, train, "cosine"), expected, atol=1e-14)
    for k in (7, 220):
        assert_search_agrees_with_pairwise(train, queries, "cosine", algorithm, k)


def test_cosine_does_not_depend_on_a_rows_length():
    rows = np.random.default_rng(1).normal(size=(20, 6))
    expected = pairwise(rows, metric="cosine")
    assert_array_equal(np.diag(expected), 0)
    assert_allclose(pairwise(rows * 1e200, rows * 1e-200, "cosine"), expected, atol=1e-14)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_haversine_crosses_the_poles_and_the_date_line(algorithm):
    rng = np.random.default_rng(2)
    degrees = np.vstack(
        [
            rng.uniform([-90, -180], [90, 180], (300, 2)),
            rng.uniform([89.9, -180], [90, 180], (100, 2)),
            rng.uniform([-1, 179.9], [1, 180], (100, 2)) * rng.choice([-1, 1], (100, 2)),
            [[90, 0], [90, 77], [-90, 10], [0, 180], [0, -180], [0, 0], [10, 350]],
        ]
    )
    places = rng.permutation(np.radians(degrees))
    # The usual formula loses half of its digits at opposite points.
    assert_allclose(pairwise(places, metric="haversine"), haversine_distances(places), rtol=2e-8, atol=1e-14)
    assert_search_agrees_with_pairwise(places, places, "haversine", algorithm)


def test_haversine_runs_on_the_tree():
    model = NearestNeighbors(n_neighbors=1, metric="haversine", algorithm="kd_tree")
    distances, rows = model.fit(np.radians([[0, 170], [0, -179.5]])).kneighbors(np.radians([[0, 179.5]]))
    assert model.algorithm_ == "kd_tree"
    assert rows[0, 0] == 1
    assert distances[0, 0] == pytest.approx(np.radians(1))


def test_precomputed_distances_give_the_answers_of_their_metric():
    y = np.arange(len(X)) % 3
    direct = KNeighborsClassifier(weights="distance").fit(X, y)
    model = KNeighborsClassifier(weights="distance", metric="precomputed").fit(pairwise(X), y)
    to_train = pairwise(QUERIES, X)
    assert_array_equal(model.kneighbors(to_train), direct.kneighbors(QUERIES))
    assert_array_equal(model.kneighbors(), direct.kneighbors())
    assert_array_equal(model.predict_proba(to_train), direct.predict_proba(QUERIES))
    assert_array_equal(pairwise(to_train, X, "precomputed"), to_train)


def test_a_bad_precomputed_matrix_is_refused():
    model = NearestNeighbors(n_neighbors=1, metric="precomputed")
    with pytest.raises(ValueError, match="square"):
        model.fit(np.ones((3, 2)))
    model.fit(1 - np.eye(3))
    for queries in ([[1, -1, 2]], [[1, np.nan, 2]], [[1, 2]]):
        with pytest.raises(ValueError, match=r"(?i)negative|nan|features"):
            model.kneighbors(queries)
        with pytest.raises(ValueError, match=r"(?i)negative|nan|columns"):
            pairwise(queries, np.eye(3), "precomputed")


def test_pairwise_refuses_tables_that_do_not_match():
    with pytest.raises(ValueError, match="X has 5 features, but Y has 4"):
        pairwise(X, X[:, :4])
    with pytest.raises(ValueError, match="row 0, column 1"):
        pairwise([[0, 0]], [[0, np.nan]])
    frame = pytest.importorskip("pandas").DataFrame({"a": [1], "b": [2]})
    with pytest.raises(ValueError, match="X has 'a' where Y has 'b'"):
        pairwise(frame, frame[["b", "a"]])
