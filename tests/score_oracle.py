"""Compare a score with scikit-learn's: its value, its refusals and its warnings."""

import warnings

import numpy as np
import pytest
import sklearn
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.utils.fixes import parse_version

from cknn import metrics

newest_sklearn = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"),
    reason="older versions treat edge cases otherwise",
)
generators = st.integers(0, 2**32).map(np.random.default_rng)


def draw_weights(draw, rng, n_rows):
    """None, or fractional or whole weights, some of which may be 0."""
    weights = draw(st.sampled_from([None, rng.random(n_rows) + 0.01, rng.integers(0, 4, n_rows)]))
    if weights is not None and not weights.any():
        weights[0] = 1
    return weights


def call(function, args, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args, **options)
    return result, any(issubclass(warning.category, UndefinedMetricWarning) for warning in caught)


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        for our_part, their_part in zip(ours, theirs, strict=True):
            assert_same(our_part, their_part)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(tuple(ours.values()), tuple(theirs.values()))
    elif theirs is None or isinstance(theirs, str):
        assert ours == theirs
    else:
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-12)


def is_float32(value):
    return isinstance(value, np.ndarray) and value.dtype == np.float32


def assert_as_sklearn(name, *args, **options):
    """Returns both results, or None when both libraries refuse the input."""
    # From version 1.10, scikit-learn sums in float32 if the scores are float32. cknn always sums in float64.
    widened = [arg.astype("f8") if is_float32(arg) else arg for arg in args]
    try:
        theirs, they_warn = call(getattr(sklearn_metrics, name), widened, options)
    except (ValueError, NotImplementedError) as refusal:
        with pytest.raises(ValueError if isinstance(refusal, ValueError) else NotImplementedError):
            call(getattr(metrics, name), args, options)
        return None
    ours, we_warn = call(getattr(metrics, name), args, options)
    assert_same(ours, theirs)
    assert we_warn == they_warn
    return ours, theirs
