import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from score_oracle import assert_as_sklearn, draw_weights, generators, newest_sklearn

from cknn import metrics

averages = st.sampled_from([None, "binary", "micro", "macro", "weighted", "samples"])


@st.composite
def problems(draw):
    """(y_true, y_pred, sample_weight, labels), as dense tables."""
    rng = draw(generators)
    shape = draw(st.sampled_from([1, 3, 40])), draw(st.sampled_from([2, 5, 40]))
    y_true, guesses = (rng.random((2, *shape)) < draw(st.sampled_from([0.5, 0.1, 0, 1]))).astype(int)
    y_pred = np.where(rng.random(shape) < 0.7, y_true, guesses)
    labels = draw(st.sampled_from([None, rng.permutation(shape[1])[: rng.integers(1, shape[1] + 1)]]))
    return y_true, y_pred, draw_weights(draw, rng, shape[0]), labels


@given(problems(), st.booleans(), st.sampled_from([np.asarray, sparse.csr_array]))
def test_scores_of_whole_tables_equal_sklearn(problem, flag, hold):
    y_true, y_pred, weights, labels = problem
    pair = hold(y_true), hold(y_pred)
    assert_as_sklearn("accuracy_score", *pair, sample_weight=weights, normalize=flag)
    assert_as_sklearn("zero_one_loss", *pair, sample_weight=weights, normalize=flag)
    assert_as_sklearn("hamming_loss", *pair, sample_weight=weights)
    assert_as_sklearn(
        "multilabel_confusion_matrix", *pair, sample_weight=weights, labels=labels, samplewise=flag
    )


@given(problems(), averages, st.sampled_from(["warn", 0, 1, np.nan]))
def test_scores_of_labels_equal_sklearn(problem, average, zero_division):
    y_true, y_pred, weights, labels = problem
    if weights is not None and average == "samples":
        weights = weights + 1  # only scikit-learn warns of a row of weight 0
    options = {"average": average, "zero_division": zero_division, "sample_weight": weights, "labels": labels}
    assert_as_sklearn("precision_recall_fscore_support", y_true, y_pred, beta=2, **options)
    if zero_division == zero_division:  # scikit-learn refuses NaN here
        assert_as_sklearn("jaccard_score", y_true, y_pred, **options)


@newest_sklearn
@given(problems(), st.booleans())
def test_the_report_equals_sklearns(problem, output_dict):
    y_true, y_pred, weights, labels = problem
    weights = None if weights is None else np.ceil(weights * 4) / 4  # whose sums print alike in any order
    options = {"sample_weight": weights, "labels": labels, "output_dict": output_dict, "zero_division": 0}
    assert_as_sklearn("classification_report", y_true, y_pred, digits=7, **options)


@newest_sklearn
@given(
    generators, averages.filter(lambda name: name != "binary"), st.sampled_from([None, 0.4]), st.booleans()
)
def test_areas_equal_sklearn(rng, average, max_fpr, weighted):
    y, scores = rng.integers(0, 2, (9, 4)), rng.integers(0, 5, (9, 4)) / 4
    options = {"average": average, "sample_weight": rng.random(9) if weighted else None}
    assert_as_sklearn("average_precision_score", y, scores, **options)
    assert_as_sklearn("roc_auc_score", y, scores, max_fpr=max_fpr, **options)


def untidy(table):
    """CSR with unsorted columns, and with each cell stored as two halves, zeros too."""
    n_rows, n_labels = table.shape
    columns = np.tile(np.arange(n_labels)[::-1], 2 * n_rows)
    halves = np.tile(table[:, ::-1] / 2, 2).ravel()
    return sparse.csr_array((halves, columns, np.arange(n_rows + 1) * 2 * n_labels), table.shape)


def pandas_frame(table):
    return pytest.importorskip("pandas").DataFrame(table)


HOLDERS = {
    "list": np.ndarray.tolist,
    "list of arrays": list,
    "Fortran order": np.asfortranarray,
    **{
        dtype: lambda table, dtype=dtype: table.astype(dtype) for dtype in ["?", "u1", ">i2", "f2", "f4", "O"]
    },
    **{name: getattr(sparse, name) for name in ["csr_matrix", "csc_array", "coo_array", "lil_matrix"]},
    "untidy CSR": untidy,
    "pandas": pandas_frame,
    "pandas nullable": lambda table: pandas_frame(table).astype("Int8"),
    "pandas sparse": lambda table: pandas_frame(table).astype("Sparse[int]"),
    "polars": lambda table: pytest.importorskip("polars").DataFrame(table, orient="row"),
}


def plain_matrices(y_true, y_pred, axis):
    cells = [((y_true == truth) & (y_pred == guess)).sum(axis) for truth in (0, 1) for guess in (0, 1)]
    return np.transpose(cells).reshape(-1, 2, 2)


@pytest.mark.parametrize("kind", HOLDERS)
def test_every_kind_of_table_counts_alike(kind):
    y_true, y_pred = np.random.default_rng(0).integers(0, 2, (2, 50, 4))
    for pair in [(HOLDERS[kind](y_true), HOLDERS[kind](y_pred)), (y_true, HOLDERS[kind](y_pred))]:
        assert_array_equal(metrics.multilabel_confusion_matrix(*pair), plain_matrices(y_true, y_pred, 0))


def test_the_callers_matrix_is_left_as_it_was():
    table = untidy(np.eye(3))
    assert metrics.accuracy_score(table, table) == 1
    assert_array_equal(table.data, untidy(np.eye(3)).data)
    assert_array_equal(table.indices, untidy(np.eye(3)).indices)


@pytest.mark.parametrize("shape", [(150_000, 7), (300, 9_000)])
@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
def test_many_batches_count_as_one(shape, hold):
    y_true, y_pred = np.random.default_rng(0).random((2, *shape)) < 0.3
    pair = hold(y_true), hold(y_pred)
    for axis in (0, 1):
        matrices = metrics.multilabel_confusion_matrix(*pair, samplewise=axis == 1)
        assert_array_equal(matrices, plain_matrices(y_true, y_pred, axis))
    overlaps = (y_true & y_pred).sum(1) / np.maximum((y_true | y_pred).sum(1), 1)
    assert_allclose(metrics.jaccard_score(*pair, average="samples", zero_division=0), overlaps.mean())


def test_sparse_targets_stay_sparse():
    table = sparse.eye_array(200_000, format="csr")
    tracemalloc.start()
    scores = [metrics.f1_score(table, table, average=average) for average in ("macro", "samples")]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert scores == [1, 1]
    assert peak < 200 * table.nnz


def test_marks_are_cleared_when_their_stamps_run_out():
    rows = np.arange(70_000)  # each a block of its own, whose stamp comes round after 2 ** 15 - 1
    y_true, y_pred = (
        sparse.csr_array((np.ones(len(rows)), (rows, (rows + shift) % (2**15 - 1))), (len(rows), 1_100_000))
        for shift in (0, 1)
    )
    assert metrics.f1_score(y_true, y_pred, average="micro") == 0
    assert metrics.accuracy_score(y_true, y_true) == 1


def csr(columns, starts):
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (2, 2))


@pytest.mark.parametrize(
    ("y_pred", "options", "message"),
    [
        ([[1, 0], [0, 0.7]], {}, "y_pred has 0.7 at row 1, column 1.*threshold"),
        ([[1, -1], [-1, 1]], {}, "y_pred has -1 at row 0, column 1"),
        ([[1, 0], [None, 1]], {}, "nan at row 1, column 0"),
        (csr([0, 1, 1], [0, 1, 3]), {}, "has 2.0 at row 1, column 1"),
        (csr([0, 5], [0, 1, 2]), {}, "malformed"),
        ([[1, 0], [1]], {}, "table of 0 and 1"),
        ([0, 1], {}, "argmax"),
        (np.eye(2, 3), {}, "2 label columns, but y_pred has 3"),
        (np.eye(3, 2), {}, "inconsistent"),
        (np.eye(2), {"labels": [0, 2]}, "Got 2"),
        (np.eye(2), {"sample_weight": [0, 0]}, "non-zero"),
    ],
)
def test_bad_targets_name_their_cause(y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(np.eye(2), y_pred, average="micro", **options)
