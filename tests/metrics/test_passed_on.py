import subprocess
import sys

import pytest
import sklearn.metrics

from cknn import metrics


def test_every_public_name_of_sklearns_is_there():
    for name in sklearn.metrics.__all__:
        assert (getattr(metrics, name) is getattr(sklearn.metrics, name)) == (name not in metrics.__all__)


def test_other_names_are_missing_as_usual():
    with pytest.raises(AttributeError, match=r"'cknn\.metrics' has no attribute 'f2_score'"):
        metrics.f2_score  # noqa: B018


def test_without_sklearn_the_error_says_whose_name_it_is():
    script = """
import sys
from cknn import metrics
assert not hasattr(metrics, "f2_score") and "sklearn" not in sys.modules
sys.modules["sklearn"] = None
from cknn.metrics import make_scorer
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "ImportError: make_scorer is scikit-learn's" in errors
