"""The rest of scikit-learn's names, and scikit-learn's DistanceMetric objects."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import least
from scipy.spatial.distance import cdist
from sklearn import neighbors
from sklearn.metrics import DistanceMetric

import cknn
from cknn import NearestNeighbors
from cknn.distances import pairwise

RNG = np.random.default_rng(0)
X, QUERIES = np.split(RNG.random((250, 21)) * (RNG.random((250, 21)) < 0.6), [211])
COVARIANCE = np.cov(X.T)
OF_BOOLEANS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
CASES = [
    *[(name, {}) for name in ("braycurtis", "canberra", "correlation", "nan_euclidean", *OF_BOOLEANS)],
    ("seuclidean", {"V": X.var(axis=0)}),
    ("mahalanobis", {"VI": np.linalg.inv(COVARIANCE)}),
]
each_name = pytest.mark.parametrize(("name", "params"), CASES, ids=[name for name, _ in CASES])


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@each_name
def test_each_name_gives_scikit_learns_distances(name, params):
    settings = {"metric": name, "metric_params": params, "algorithm": "brute"}
    ours, theirs = NearestNeighbors(**settings).fit(X), neighbors.NearestNeighbors(**settings).fit(X)
    assert_allclose(ours.kneighbors(QUERIES)[0], theirs.kneighbors(QUERIES)[0], rtol=1e-12)
    assert ours.effective_metric_ == theirs.effective_metric_


@each_name
@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
def test_batching_appending_and_saving_change_no_bit(name, params, tmp_path):
    expected = least(pairwise(QUERIES, X, name, **params), 5)
    model = NearestNeighbors(metric=name, metric_params=params).fit(X[:200]).partial_fit(X[200:])
    model.save(tmp_path / "model.cknn")
    for each in (model, cknn.load(tmp_path / "model.cknn"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(each.kneighbors(QUERIES), expected)
    assert_array_equal(np.hstack([model.kneighbors([query]) for query in QUERIES]), expected)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
def test_every_name_that_scikit_learn_lists_is_accepted():
    params = dict(CASES[-2:])
    for name in set().union(*neighbors.VALID_METRICS.values()) - {"pyfunc", "precomputed", "haversine"}:
        if name != "kulsinski":  # SciPy has withdrawn it.
            assert (
                NearestNeighbors(metric=name, metric_params=params.get(name)).fit(X).kneighbors()[1].min()
                >= 0
            )


def test_mahalanobis_takes_the_covariance_too():
    expected = cdist(QUERIES, X, "mahalanobis", VI=np.linalg.inv(COVARIANCE))
    assert_allclose(pairwise(QUERIES, X, "mahalanobis", V=COVARIANCE), expected)


def test_mahalanobis_takes_the_pseudo_inverse_of_a_covariance_with_constant_columns():
    rows = np.insert(X, [3, 9, 14], 0, axis=1)
    inverse = np.linalg.pinv(np.cov(rows.T))
    inverse[3, :], inverse[:, 3], inverse[3, 3] = 1e-15, 1e-15, 1e-32  # as rounding leaves it
    assert_allclose(
        pairwise(rows, None, "mahalanobis", VI=inverse), pairwise(X, None, "mahalanobis", V=COVARIANCE)
    )


@pytest.mark.parametrize("unit", [2.0**1022, 2.0**600, 2.0**-600, 2.0**-1000])
@pytest.mark.parametrize(("name", "params"), [*CASES[:3], ("gower", {}), *CASES[-2:]])
def test_no_unit_overflows_or_underflows(name, params, unit):
    rows = (X[:30] * 3).round(2)
    with np.errstate(over="ignore"):
        expected = pairwise(rows, None, name, **params) * (unit if params else 1)
    assert_allclose(pairwise(rows * unit, None, name, **params), expected, rtol=1e-13)


@pytest.mark.parametrize("name", ["braycurtis", "dice", "sokalsneath", "jaccard", "canberra"])
def test_two_rows_of_zeros_are_at_distance_zero(name):
    assert_array_equal(pairwise([[0, 0], [0, 1]], metric=name) > 0, [[False, True], [True, False]])


def test_correlation_is_zero_for_equal_rows_and_one_for_a_constant_row():
    assert not pairwise(X, metric="correlation").diagonal().any()
    assert_array_equal(pairwise(np.full((1, 21), 0.1), X, "correlation"), 1)
    assert_allclose(pairwise(QUERIES * 1e300, X * 1e-300, "correlation"), cdist(QUERIES, X, "correlation"))


def test_nan_euclidean_scales_up_the_columns_that_both_rows_have():
    rows = [[3, np.nan, np.nan, 1], [np.nan, 1, 1, np.nan], [0, 0, 0, 5]]
    model = NearestNeighbors(n_neighbors=3, metric="nan_euclidean").fit(rows)
    assert_array_equal(model.kneighbors(rows[:1]), [[[0, np.sqrt(50), np.inf]], [[0, 2, 1]]])


@pytest.mark.parametrize("name", ["jaccard", "correlation", "canberra"])
@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
def test_other_names_refuse_nan_by_its_place(name):
    rows = X.copy()
    rows[3, 2] = np.nan
    model = NearestNeighbors(metric=name).fit(X)
    for train in (model.fit, model.partial_fit):
        with pytest.raises(ValueError, match=r"NaN.*row 3, column 2"):
            train(rows)
    with pytest.raises(ValueError, match=r"NaN.* at row 3"):
        model.kneighbors(rows)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("mahalanobis", None, "needs exactly one"),
        ("seuclidean", {"V": None}, "needs exactly one"),
        ("mahalanobis", {"V": COVARIANCE, "VI": COVARIANCE}, "needs exactly one"),
        ("mahalanobis", {"VI": np.eye(2)}, r"shape \(21, 21\)"),
        ("mahalanobis", {"V": -np.eye(21)}, "not positive semi-definite"),
        ("seuclidean", {"V": np.arange(21)}, "above 0.*column 0"),
        ("seuclidean", {"V": np.full(21, np.nan)}, "NaN"),
        ("canberra", {"V": 1}, "takes none"),
    ],
)
def test_bad_parameters_are_refused_by_fit(name, params, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(metric=name, metric_params=params).fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_distance_metric_object_is_searched_by_its_own_pairwise(dtype):
    metric = DistanceMetric.get_metric("minkowski", dtype, p=3)
    model = pickle.loads(pickle.dumps(NearestNeighbors(metric=metric).fit(X)))
    assert_array_equal(model.kneighbors(QUERIES), least(metric.pairwise(QUERIES, X), 5))
