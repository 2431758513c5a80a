"""What "auto" chooses, and how it recovers from a choice that real queries show to be wrong."""

import gc
import weakref

import numpy as np
import oracle
import pytest
from searching import build, metric_of, nearest, within, work_per_query

import cknn
from cknn._search import choose
from cknn._search import index as index_module
from cknn._search.byte_scan import cost as byte_scan_cost
from cknn._search.plain_scan.pairwise import pairwise
from cknn._search.structure import Trial

WIDTH = 24


@pytest.fixture(autouse=True)
def same_costs_at_every_level(monkeypatch):
    monkeypatch.setattr(byte_scan_cost, "LEVEL_FACTORS", {})


@pytest.fixture
def normal():
    """Rows and queries on which a tree is several times slower than a scan."""
    return np.split(np.random.default_rng(0).normal(size=(11_000, WIDTH)), [10_000])


def tree_of(rows):
    """As after a trial whose probes were nothing like the real queries."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(choose, "try_tree", lambda survey: Trial(300, 0, 8))
        index = build(rows, metric_of("minkowski", WIDTH, p=1))
    assert index.algorithm == "kd_tree"
    return index


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("make", "p"),
    [
        (lambda rng: (rng.random((4000, 300)) < 0.01) * rng.random((4000, 300)), 1),
        (lambda rng: np.where(rng.random((20_000, 64)) < 0.02, -9999, rng.normal(size=(20_000, 64))), 2),
    ],
    ids=["mostly zero", "missing as -9999"],
)
def test_rows_that_only_look_narrow_get_a_scan(make, p, seed):
    rows = make(np.random.default_rng(seed))
    assert build(rows, metric_of("minkowski", rows.shape[1], p=p)).algorithm == "brute"


@pytest.mark.parametrize("threads", [1, 3])
def test_a_tree_hands_over_within_the_call_that_shows_it_to_be_slow(normal, threads):
    rows, queries = normal
    index = tree_of(rows[:8000]).appended(rows[8000:])
    columns = weakref.ref(index.segments[0].rows)
    found = nearest(index, queries, 5, threads)
    assert [segment.algorithm for segment in index.segments] == ["brute", "brute"]
    np.testing.assert_array_equal(found, nearest(build(rows, index.metric, algorithm="brute"), queries, 5))
    gc.collect()
    assert columns() is None


def test_the_work_of_a_wrong_choice_is_bounded(normal):
    rows, queries = normal
    index = tree_of(rows)
    scan = build(rows, index.metric, algorithm="brute")
    assert work_per_query(index, queries) < 1.2 * work_per_query(scan, queries)
    assert index.algorithm == "brute"


def test_single_queries_and_radii_count_too(normal):
    rows, queries = normal
    by_one, by_radius = tree_of(rows), tree_of(rows)
    for query in queries[:300]:
        nearest(by_one, query[None], 5)
    distances = pairwise(queries[:300], rows, by_radius.metric)
    np.testing.assert_array_equal(np.diff(within(by_radius, queries[:300], 16)[2]), (distances <= 16).sum(1))
    assert by_one.algorithm == by_radius.algorithm == "brute"


def test_a_right_choice_and_a_user_s_choice_stay(normal):
    rows, queries = normal
    narrow = rows * np.r_[1e4, 1e4, np.ones(WIDTH - 2)]
    index = build(narrow[1000:], metric_of("minkowski", WIDTH, p=1))
    assert index.algorithm == "kd_tree"
    segments = index.segments
    for k in 1, 5, 150:
        nearest(index, narrow[:1000], k)
    assert index.segments is segments
    chosen = build(rows, index.metric, algorithm="kd_tree")
    nearest(chosen, queries[:200], 5)
    assert chosen.algorithm == "kd_tree"


def test_a_scan_hands_over_once_a_tree_has_been_paid_for():
    """The wide column leaves bytes nothing to tell the rows apart by."""
    rng = np.random.default_rng(1)
    rows = np.c_[1e9 * rng.integers(2, size=6000), rng.normal(size=(6000, 7))]
    index = build(rows[1000:], metric_of("minkowski", 8, p=1))
    assert index.algorithm == "brute"
    found = nearest(index, np.tile(rows[:1000], (4, 1)), 1)
    assert index.algorithm == "kd_tree"
    expected = oracle.least(pairwise(rows[:200], rows[1000:], index.metric), 1)
    np.testing.assert_array_equal([array[3000:3200] for array in found], expected)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failed_rebuild_leaves_the_index_whole_and_is_tried_again(normal, error, monkeypatch):
    def fail(*arguments):
        raise error

    rows, queries = normal
    index = tree_of(rows)
    with monkeypatch.context() as patch:
        patch.setattr(index_module, "build_calibrated", fail)
        if error is MemoryError:
            nearest(index, queries[:100], 5)
        else:
            with pytest.raises(error):
                nearest(index, queries[:100], 5)
    assert index.algorithm == "kd_tree"
    nearest(index, queries, 5)
    assert index.algorithm == "brute"


@pytest.mark.parametrize("seed", range(4))
def test_one_hot_columns_whose_tree_is_slow_to_build_get_a_scan(seed):
    shares = 1 / np.arange(1, 21) ** 2
    levels = np.random.default_rng(seed).choice(20, (22_000, 8), p=shares / shares.sum())
    rows = np.eye(20)[levels].reshape(-1, 160)
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    assert build(rows[:20_000], metric_of("minkowski", 160)).algorithm == "brute"


def tight_clusters(n_subjects):
    """Twenty rows of each, so that a sample seldom holds two."""
    rng = np.random.default_rng(2)
    centres = rng.normal(size=(n_subjects, 64)).astype(np.float32)
    return centres.repeat(20, axis=0) + 0.02 * rng.normal(size=(20 * n_subjects, 64)).astype(np.float32)


@pytest.mark.parametrize("asks_own_rows", [False, True])
def test_queries_that_fall_in_tight_clusters_get_a_tree_before_they_are_scanned(asks_own_rows):
    rows = tight_clusters(2500)
    index, scan = (build(rows, metric_of("minkowski", 64), algorithm=name) for name in ("auto", "brute"))
    assert index.algorithm == "brute"
    queries = rows[::10] + np.float32(0.01)
    found = nearest(index, None if asks_own_rows else queries, 5)
    assert index.algorithm == "kd_tree"
    assert work_per_query(index, queries) < work_per_query(scan, queries) / 10
    if asks_own_rows:
        assert (found[1] // 20 == np.arange(len(rows))[:, None] // 20).all()
    else:
        np.testing.assert_array_equal(found, nearest(scan, queries, 5))


def test_queries_between_tight_clusters_keep_the_scan():
    rows = tight_clusters(2700)
    index = build(rows[:50_000], metric_of("minkowski", 64))
    segments = index.segments
    nearest(index, rows[50_000:], 5)
    assert index.segments is segments
    assert not segments[0].ledger.takes_review(10**9)  # It has had its review.


def test_a_bad_query_is_named_by_its_own_row_in_a_call_that_reviews_the_choice():
    rows = tight_clusters(2500)
    queries = rows[:5000].copy()
    queries[1234:, 3] = np.inf
    with pytest.raises(ValueError, match="row 1234, column 3"):
        nearest(build(rows, metric_of("minkowski", 64)), queries, 5)


@pytest.mark.parametrize("shape", [(5000, 100), (1300, 2000)])
def test_diffuse_or_very_wide_rows_get_a_scan_with_no_trial_and_can_be_saved(shape, monkeypatch, tmp_path):
    monkeypatch.delattr(choose, "try_tree")
    rows = np.random.default_rng(3).normal(size=shape)
    model = cknn.NearestNeighbors().fit(rows)
    assert model.algorithm_ == "brute"
    model.save(tmp_path / "model.cknn")
    np.testing.assert_array_equal(
        cknn.load(tmp_path / "model.cknn").kneighbors(rows[:9]), model.kneighbors(rows[:9])
    )
