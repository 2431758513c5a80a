import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_kinds import KINDS, WORDS
from numpy.testing import assert_allclose
from score_oracle import assert_as_sklearn, draw_weights, generators, newest_sklearn

from cknn import metrics

POOLS = [np.arange(5), np.array([-1, 1, 3, 4, 9]), WORDS[:5]]


@st.composite
def problems(draw):
    """(y_true, probabilities with ties and zeros, sample_weight, the classes of the columns)."""
    rng = draw(generators)
    classes = draw(st.sampled_from(POOLS))[: draw(st.sampled_from([2, 3, 5]))]
    n_rows = draw(st.sampled_from([1, 4, 50]))
    table = rng.multinomial(6, np.ones(len(classes)) / len(classes), n_rows) / 6
    if len(classes) == 2 and draw(st.booleans()):
        table = table[:, 1]
    return rng.choice(classes, n_rows), table, draw_weights(draw, rng, n_rows), classes


@newest_sklearn
@given(problems(), st.booleans(), st.booleans(), st.sampled_from(["auto", True, False]))
def test_losses_equal_sklearn(problem, has_labels, flag, scale):
    y, table, weights, classes = problem
    options = {"sample_weight": weights, "labels": classes if has_labels else None}
    assert_as_sklearn("log_loss", y, table, normalize=flag, **options)
    pos_label = classes[0].item() if flag else None
    assert_as_sklearn("brier_score_loss", y, table, pos_label=pos_label, scale_by_half=scale, **options)


@given(problems(), st.booleans(), st.booleans(), st.integers(1, 4), st.sampled_from([0, 0.4]))
def test_top_k_accuracy_equals_sklearn(problem, has_labels, normalize, k, offset):
    y, table, weights, classes = problem
    table = table[:, 1] if table.shape[1:] == (2,) else table  # scikit-learn refuses two columns
    options = {"sample_weight": weights, "labels": classes if has_labels else None, "normalize": normalize}
    assert_as_sklearn("top_k_accuracy_score", y, table - offset, k=k, **options)


@newest_sklearn
@pytest.mark.parametrize("name", ["log_loss", "brier_score_loss"])
@given(generators)
def test_losses_of_indicators_equal_sklearn(name, rng):
    table = rng.multinomial(6, [1 / 3] * 3, 20) / 6
    assert_as_sklearn(name, rng.integers(0, 2, (20, 3)), table, sample_weight=rng.random(20))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_long_tables_equal_the_formulas(dtype, order):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 3, 100_001), rng.random(100_001)
    table = (rng.multinomial(8, [1 / 3] * 3, len(y)) / 8).astype(dtype, order)
    own, step = table[np.arange(len(y)), y].astype(float), float(np.finfo(dtype).eps)
    rows = {
        metrics.log_loss: -np.log(own.clip(step, 1 - step)),
        metrics.brier_score_loss: ((table - np.eye(3)[y]) ** 2).sum(axis=1),
        metrics.top_k_accuracy_score: table.argsort(axis=1, kind="stable")[:, 0] != y,
    }
    for score, values in rows.items():
        assert_allclose(
            score(y, table, sample_weight=weights), np.average(values, weights=weights), rtol=1e-12
        )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_labels_loses_alike(kind):
    assert_allclose(metrics.log_loss(KINDS[kind](np.array([1, 0, 1, 1])), [0.5, 0.75, 1, 0.5]), np.log(2))


@pytest.mark.parametrize("score", [metrics.log_loss, metrics.brier_score_loss])
@pytest.mark.parametrize(
    ("y", "table", "message"),
    [
        ([0, 1], [0.5, np.nan], "y_proba contains NaN.*row 1"),
        ([0, 1], [[0.5, 0.5], [np.inf, 0]], "y_proba contains infinity.*row 1"),
        ([0, 1], [0.5, 1.5], "greater than 1.*row 1"),
        ([0, 1], [[0.5, 0.5], [-0.1, 1]], "less than 0.*row 1"),
        ([0, 1], np.eye(2, 3), "labels="),
        ([0, 1, 2], [0.1, 0.2, 0.3], "a column for each"),
        ([0, 1], [0.5], "inconsistent"),
        ([], [], "empty"),
        (np.eye(0, 2), np.eye(0, 2), "empty"),
    ],
)
def test_bad_probabilities_name_their_cause(score, y, table, message):
    with pytest.raises(ValueError, match=message):
        score(y, table)


def test_scores_past_float64_keep_their_order():
    assert metrics.top_k_accuracy_score([0, 1, 2], 2**60 + np.eye(3, dtype=np.int64), k=1) == 1


def test_doubtful_probabilities_warn():
    with pytest.warns(UserWarning, match="do not sum to one"):
        metrics.log_loss([0, 1], [[0.5, 0.5], [0.5, 0.6]])
    with pytest.warns(UserWarning, match="sorted order"):
        metrics.log_loss([0, 1], np.eye(2), labels=[1, 0])
