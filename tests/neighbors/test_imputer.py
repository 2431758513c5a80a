import tracemalloc

import numpy as np
import pytest
import sklearn.impute
from numpy.testing import assert_allclose, assert_array_equal

import cknn
from cknn import KNNImputer


def with_gaps(shares, n_rows=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, len(shares)))
    rows[rng.random(rows.shape) < shares] = np.nan
    return rows


def squared_inverse(distances):
    return 1 / (1 + distances**2)


@pytest.mark.parametrize("weights", ["uniform", "distance", squared_inverse])
@pytest.mark.parametrize("shares", [[0.05] * 6, [0.6] * 4, [0, 0.1, 0.99, 1, 0.9, 0.1]], ids=str)
def test_values_and_names_are_scikit_learns(simd_level, weights, shares):
    rows, queries = with_gaps(shares), with_gaps([0.4] * len(shares), 80, 1)
    for keep in (False, True):
        options = {"weights": weights, "add_indicator": keep, "keep_empty_features": keep}
        ours, theirs = KNNImputer(**options), sklearn.impute.KNNImputer(**options)
        assert_allclose(ours.fit_transform(rows), theirs.fit_transform(rows), atol=1e-6)
        assert_allclose(ours.transform(queries), theirs.transform(queries), atol=1e-6)
        names = ours.get_feature_names_out()
        assert len(names) == ours.transform(queries).shape[1]
        # scikit-learn does not name an empty column that it keeps.
        assert [name for name in names if name != "x3"] == [
            name for name in theirs.get_feature_names_out() if name != "x3"
        ]


def test_equally_near_donors_go_by_row_number():
    assert KNNImputer(n_neighbors=1).fit([[1, 5], [1, 7]]).transform([[1, np.nan]]).tolist() == [[1, 5]]


def test_a_marker_a_function_and_filling_in_place():
    def manhattan(a, b, missing_values):
        return np.nanmean(np.abs(a - b))

    rows = with_gaps([0, 0.3, 0.3], 30)
    expected = sklearn.impute.KNNImputer(metric=manhattan).fit_transform(rows)
    marked = np.nan_to_num(rows, nan=-99)
    assert_allclose(KNNImputer(metric=manhattan, missing_values=-99).fit_transform(marked), expected)
    assert_array_equal(marked, np.nan_to_num(rows, nan=-99))
    KNNImputer(metric=manhattan, missing_values=-99, copy=False).fit_transform(marked)
    assert_allclose(marked, expected)
    with pytest.raises(ValueError, match="contains NaN, but missing_values is -99"):
        KNNImputer(missing_values=-99).fit(rows)


def test_a_saved_imputer_keeps_its_output(tmp_path):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"a": pd.array([1, None, 4], "Int64"), "b": [1.0, 2, 9]}, index=[7, 8, 9])
    KNNImputer(n_neighbors=1).set_output(transform="pandas").fit(frame).save(tmp_path / "model")
    assert cknn.load(tmp_path / "model").transform(frame).to_dict()["a"] == {7: 1, 8: 1, 9: 4}


def test_memory_does_not_grow_with_rows_squared():
    rows = with_gaps([0.2] * 4, 6000)
    tracemalloc.start()
    KNNImputer(n_jobs=1).fit_transform(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(rows) ** 2


def test_the_other_imputers_are_passed_on():
    assert cknn.impute.SimpleImputer is sklearn.impute.SimpleImputer
