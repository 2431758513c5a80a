"""Gower's distance, and tables with text, dates and gaps as users hold them."""

import datetime
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import least

import cknn
from cknn import KNeighborsClassifier, NearestNeighbors
from cknn.distances import pairwise

pd = pytest.importorskip("pandas")


def make_frame(n_rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, n_rows),
            "children": pd.array(rng.integers(0, 4, n_rows), "Int64"),
            "home": rng.choice(["rent", "own", "parents", f"only in {seed}"], n_rows),
            "grade": pd.Categorical(rng.choice([10, 20, 90], n_rows)),
            "insured": pd.array(rng.random(n_rows) < 0.3, "boolean"),
            "joined": pd.to_datetime(rng.integers(0, 10**12, n_rows), unit="ms"),
            "constant": 7.0,
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.15)


X, QUERIES = make_frame(700, 0), make_frame(40, 1)
Y = np.random.default_rng(2).integers(0, 3, len(X))
CATEGORICAL = ("home", "grade", "insured")


def by_definition(queries, rows, categorical=CATEGORICAL, w=None, ranges=None):
    terms = []
    for name in rows:
        both = pd.concat([queries[name], rows[name]])
        if name in categorical:
            values = pd.factorize(both.astype(object))[0].astype(float)
        else:
            values = (both - both.min()).dt.total_seconds() if both.dtype.kind == "M" else both
            values = values.to_numpy(float, na_value=np.nan)
        a, b = np.split(np.where(both.isna(), np.nan, values), [len(queries)])
        gaps = np.abs(a[:, np.newaxis] - b)
        size = (ranges or {}).get(name) or np.nanmax(b) - np.nanmin(b) or 1
        terms.append(np.sign(gaps) if name in categorical else gaps / size)
    terms = np.stack(terms, axis=2)
    weights = ~np.isnan(terms) * (1 if w is None else np.asarray(w))
    totals = weights.sum(axis=2)
    return np.divide(
        np.nansum(terms * weights, 2), totals, out=np.full(totals.shape, np.inf), where=totals > 0
    )


def search(rows, queries, **params):
    return NearestNeighbors(metric="gower", metric_params=params).fit(rows).kneighbors(queries)


@pytest.mark.parametrize("w", [None, [3, 0, 1, 0.5, 1e-50, 2, 0]])
def test_a_frame_goes_in_as_it_is(w, simd_level):
    matrix = pairwise(QUERIES, X, "gower", w=w)
    assert_allclose(matrix, by_definition(QUERIES, X, w=w), rtol=1e-11)
    assert_array_equal(search(X, QUERIES, w=w), least(matrix, 5))
    assert_array_equal(search(X, QUERIES[:1], w=w), least(matrix[:1], 5))


def as_objects(frame):
    return frame.astype(object).where(frame.notna(), None)


HOLDERS = {
    "polars": lambda frame: pytest.importorskip("polars").from_pandas(frame.astype({"grade": "Int64"})),
    "pyarrow": lambda frame: pytest.importorskip("pyarrow").table(frame),
    "arrow dtypes": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "objects": as_objects,
    "array": lambda frame: frame.to_numpy(object),
    "lists": lambda frame: as_objects(frame).to_numpy().tolist(),
    "nanoseconds": lambda frame: frame.astype({"joined": "datetime64[ns]"}),
    "other categories": lambda frame: frame.astype({"home": "category", "grade": float}),
}


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("holder", HOLDERS)
def test_every_way_to_hold_a_table_gives_the_same_bits(holder):
    pytest.importorskip("pyarrow")
    hold, expected = HOLDERS[holder], search(X, QUERIES)
    assert_array_equal(search(X, hold(QUERIES)), expected)
    assert_array_equal(search(hold(X), QUERIES, categorical=[3]), expected)


def test_ranges_categories_and_weights_are_given_by_name():
    w = dict(zip(X.columns[::-1], range(7, 0, -1), strict=True))
    ranges = {"income": 1e4, "joined": datetime.timedelta(days=1)}
    found = pairwise(QUERIES, X, "gower", w=w, ranges=ranges, categorical=["children"])
    expected = by_definition(QUERIES, X, (*CATEGORICAL, "children"), range(1, 8), ranges | {"joined": 86400})
    assert_allclose(found, expected, rtol=1e-9)


def test_queries_are_not_clipped_and_rows_that_share_no_column_are_infinitely_far():
    rows = [[0, "a"], [10, None], [None, "b"]]
    assert_array_equal(pairwise([[30, None], [None, "c"]], rows, "gower"), [[3, 2, np.inf], [1, np.inf, 1]])


def test_large_whole_numbers_stay_distinct_as_categories():
    ids = pd.DataFrame({"id": pd.array([2**62, 2**62 + 1, None], "Int64")})
    assert_array_equal(pairwise(ids, None, "gower", categorical="id")[0], [0, 1, np.inf])
    with pytest.raises(ValueError, match="'id' of X holds integers"):
        pairwise(ids, None, "gower")


def test_time_zones_and_bins_are_read():
    times = pd.to_datetime([0, 3600, 7200], unit="s", utc=True)
    rows = pd.DataFrame({"at": times, "bin": pd.cut([1, 2, 9], 2)})
    queries = rows.assign(at=times.tz_convert(datetime.timezone(datetime.timedelta(hours=9))))
    assert_array_equal(pairwise(queries, rows, "gower")[0], [0, 0.25, 1])


@pytest.mark.parametrize(
    "cells", [pd.period_range("2020", periods=3, freq="D"), [datetime.time(hour) for hour in (6, 7, 8)]]
)
def test_periods_and_times_of_day_are_measured(cells):
    assert_array_equal(pairwise(pd.DataFrame({"when": cells}), None, "gower")[0], [0, 0.5, 1])


def test_the_first_batch_fixes_the_ranges_and_later_ones_add_categories(tmp_path):
    later = make_frame(90, 1).assign(income=lambda frame: 50 * frame["income"])
    model = NearestNeighbors(metric="gower").fit(X)
    ranges = model.effective_metric_params_["ranges"]
    model.partial_fit(later)
    whole = pd.concat([X, later])
    expected = least(pairwise(QUERIES, whole, "gower", ranges=ranges), 5)
    assert not np.array_equal(expected, search(whole, QUERIES))
    model.save(tmp_path / "model.cknn")
    copy = NearestNeighbors(metric="gower", metric_params={"ranges": ranges, "categorical": "grade"}).fit(
        model
    )
    for each in model, cknn.load(tmp_path / "model.cknn"), pickle.loads(pickle.dumps(model)), copy:
        assert_array_equal(each.kneighbors(QUERIES), expected)
        assert_array_equal(each.kneighbors(), model.kneighbors())


def test_a_query_whose_text_is_missing_may_hold_it_as_a_float():
    assert_allclose(
        search(X, QUERIES.assign(home=np.nan))[0], least(by_definition(QUERIES.assign(home=None), X), 5)[0]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"income": "high"}, "'income' of X holds text, but held numbers"),
        ({"home": 3}, "'home' of X holds numbers, but held text"),
        ({"joined": 2020}, "'joined' of X holds numbers, but held dates"),
        ({"grade": "10"}, "'grade' of X holds text, but held numbers"),
        ({"income": np.inf}, "infinity.*column 'income'"),
    ],
)
def test_a_column_whose_type_changed_is_named(change, message):
    model = NearestNeighbors(metric="gower").fit(X)
    for call in model.kneighbors, model.partial_fit:
        with pytest.raises(ValueError, match=message):
            call(QUERIES.assign(**change))
    assert_array_equal(model.kneighbors(QUERIES), search(X, QUERIES))


def test_a_column_that_was_empty_in_the_first_batch_takes_text_only_if_it_is_listed():
    first = X.assign(home=np.nan)
    with pytest.raises(ValueError, match=r"'home' of X holds text, but was empty.*categorical"):
        NearestNeighbors(metric="gower").fit(first).partial_fit(X)
    model = (
        NearestNeighbors(metric="gower", metric_params={"categorical": ["home"]}).fit(first).partial_fit(X)
    )
    assert_array_equal(model.kneighbors(QUERIES), search(pd.concat([X.assign(home=None), X]), QUERIES))


@pytest.mark.parametrize(
    ("rows", "params", "message"),
    [
        (X, {"w": [1, 2]}, r"\['w'\] needs one weight for each of 7"),
        (X, {"ranges": [1, 2]}, r"\['ranges'\] needs one entry for each of 7"),
        (X, {"ranges": {"income": 0}}, r"\['ranges'\] must be .* above 0.*'income'"),
        (X, {"categorical": ["hom"]}, r"\['categorical'\] has 'hom'"),
        (X, {"categorical": [True, False]}, r"\['categorical'\] needs one entry"),
        ([[1], ["n/a"]], {}, "Column 0 of X mixes numbers and text"),
        (pd.DataFrame({"tags": [["a"], ["b"]]}), {}, "Column 'tags' of X must hold"),
    ],
)
def test_a_bad_parameter_or_column_is_named(rows, params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        NearestNeighbors(metric="gower", metric_params=params).fit(rows)


@pytest.mark.parametrize("column", ["income", "home", "joined"])
def test_other_distances_point_to_gower(column):
    with pytest.raises(ValueError, match='"gower"'):
        NearestNeighbors().fit(X[[column]])


def test_each_fold_of_select_k_has_its_own_ranges():
    from sklearn.model_selection import KFold, cross_val_score

    found = cknn.select_k(KNeighborsClassifier(metric="gower"), X, Y, [3], cv=KFold(3))
    expected = cross_val_score(KNeighborsClassifier(3, metric="gower"), X, Y, cv=KFold(3))
    assert_allclose(found.scores.ravel(), expected)


def test_all_shards_have_the_same_ranges_and_categories():
    dd = pytest.importorskip("dask.dataframe")
    from cknn.distributed import DaskKNeighborsClassifier

    rows = X.sort_values("home", ignore_index=True)
    model = DaskKNeighborsClassifier(metric="gower").fit(dd.from_pandas(rows, npartitions=9), Y)
    for queries in QUERIES, dd.from_pandas(QUERIES, npartitions=2):
        assert_array_equal([np.asarray(part) for part in model.kneighbors(queries)], search(rows, QUERIES))


def test_on_real_loans():
    path = Path(os.environ.get("CKNN_TEST_DATA", ""), "credit_data.csv")
    if not path.exists():
        pytest.skip(f"{path.name} is not in the data folder: set CKNN_TEST_DATA")
    loans = pd.read_csv(path).drop(columns="Status")
    rows, queries = loans[200:], loans[:200]
    matrix = pairwise(queries, rows, "gower")
    assert_allclose(matrix, by_definition(queries, rows, ("Home", "Marital", "Records", "Job")), rtol=1e-14)
    assert_array_equal(search(rows, queries), least(matrix, 5))
