"""Build and run the examples of extending cknn, and compare what they find with other libraries."""

import importlib
import os
import pickle
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors
from sklearn.model_selection import cross_val_score

import cknn
from cknn.distances import compiled, pairwise

EXAMPLES = Path(__file__).parents[2] / "examples"
RAISING_DISTANCE = """

cdef double fussy(const double *a, const double *b, intptr_t n, void *data) except -1 nogil:
    if a[0] < 0:
        with gil:
            raise KeyError("mine")
    return fabs(a[0] - b[0])

fussy_capsule = as_capsule(fussy)
"""


def run(name):
    return runpy.run_path(str(EXAMPLES / name))


def test_the_numba_example_finds_mahalanobis_distances():
    pytest.importorskip("numba")
    example = run("numba_distance.py")
    train, test = example["X_train"], example["X_test"]
    expected = cdist(test, train, "mahalanobis", VI=np.linalg.inv(np.cov(train.T)))
    assert_allclose(example["model"].kneighbors(test)[0], np.sort(expected)[:, :5])


def test_the_mixed_table_example_learns_from_text_and_gaps():
    pytest.importorskip("pandas")
    example = run("mixed_table.py")
    assert example["X"].isna().any(axis=None)
    assert example["model"].score(example["X"][12:], example["y"][12:]) == 1


def test_the_missing_values_example_finds_scikit_learns_distances():
    example = run("missing_values.py")
    expected = metrics.nan_euclidean_distances(example["X_test"], example["X_train"])
    assert_allclose(example["model"].kneighbors(example["X_test"])[0], np.sort(expected)[:, :5])


def test_the_custom_score_example_agrees_with_refitting():
    def score(y_true, y_pred):
        return np.sqrt(metrics.recall_score(y_true, y_pred, average=None).prod())

    example = run("custom_score.py")
    pipeline, result = example["pipeline"], example["result"]
    pipeline.steps[-1] = ("model", neighbors.KNeighborsClassifier(result.best_k))
    expected = cross_val_score(pipeline, example["X"], example["y"], scoring=metrics.make_scorer(score))
    assert result.mean.max() == pytest.approx(expected.mean())


def test_the_custom_threshold_example_maximises_youdens_j():
    example = run("custom_threshold.py")
    false_rates, true_rates, thresholds = metrics.roc_curve(example["is_malignant"], example["scores"])
    assert example["point"].threshold == thresholds[np.argmax(true_rates - false_rates)]


@pytest.fixture(scope="module")
def lorentzian(tmp_path_factory):
    """The example package, with one more function, built against the cknn under test."""
    pytest.importorskip("Cython")
    pytest.importorskip("setuptools")
    if os.name != "nt" and not shutil.which(os.environ.get("CC", sysconfig.get_config_var("CC")).split()[0]):
        pytest.skip("needs a C compiler")
    folder = shutil.copytree(EXAMPLES / "cython_distance", tmp_path_factory.mktemp("cython") / "package")
    with open(folder / "lorentzian.pyx", "a") as source:
        source.write(RAISING_DISTANCE)
    environment = os.environ | {"PYTHONPATH": str(Path(cknn.__file__).parents[1])}
    subprocess.run(
        [sys.executable, "setup.py", "build_ext", "--inplace"], cwd=folder, env=environment, check=True
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("lorentzian")


def test_the_cython_example_runs_on_the_tree_and_is_pickled(lorentzian):
    X = run("cython_distance/use_it.py")["X"]
    expected = np.log1p(abs(X[:, None] - X)).sum(axis=2)
    assert_allclose(pairwise(X, metric=lorentzian.metric), expected)
    model = cknn.NearestNeighbors(metric=lorentzian.metric, algorithm="kd_tree").fit(X)
    model = pickle.loads(pickle.dumps(model))
    assert model.algorithm_ == "kd_tree"
    assert_array_equal(model.kneighbors(X)[1], np.argsort(expected)[:, :5])


@pytest.mark.parametrize("monotone", [False, True])
def test_an_exception_from_cython_reaches_the_caller_from_any_thread(lorentzian, monotone):
    X = np.arange(3000.0)[:, None]
    model = cknn.NearestNeighbors(n_neighbors=1, metric=compiled(lorentzian.fussy_capsule, monotone=monotone))
    model.set_params(n_jobs=2).fit(X)
    for bad_row in (0, 1500, 2999):
        with pytest.raises(KeyError, match="mine"):
            model.kneighbors(np.where(bad_row == X, -1, X))
    assert_array_equal(model.kneighbors(X)[1], X)
