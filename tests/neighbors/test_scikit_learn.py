import pickle
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
import sklearn.exceptions
import sklearn.neighbors
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, estimator_html_repr

import cknn
from cknn import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

ESTIMATORS = [
    KNeighborsClassifier(),
    KNeighborsRegressor(),
    NearestNeighbors(),
    cknn.RadiusNeighborsClassifier(),
    cknn.RadiusNeighborsRegressor(),
    cknn.KNeighborsTransformer(),
    cknn.RadiusNeighborsTransformer(),
    cknn.KNNImputer(),
    cknn.LocalOutlierFactor(5),
    cknn.LocalOutlierFactor(5, novelty=True),
]
X, Y = make_classification(200, n_features=5, random_state=0)


def expected_failures(estimator):
    if isinstance(estimator, cknn.RadiusNeighborsRegressor):
        return {}
    reason = "a weight scales a vote: it repeats no row"
    failures = {}
    if isinstance(estimator, cknn.RadiusNeighborsClassifier):
        reason = failures["check_class_weight_classifiers"] = "its queries have no neighbour within 1"
    return failures | {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*does not inherit from")
    each_check = estimator_checks.parametrize_with_checks(
        ESTIMATORS,
        expected_failed_checks=expected_failures,
    )
    each_check = pytest.mark.parametrize(each_check.args[0], list(each_check.args[1]), **each_check.kwargs)


@each_check
@pytest.mark.filterwarnings("ignore:(One or more samples have no neighbors|Duplicate values)")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_scikit_learns_check_of_column_names(estimator):
    pytest.importorskip("pandas")
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", [each for each in ESTIMATORS if hasattr(each, "transform")], ids=repr)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_scikit_learns_checks_of_a_transformers_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def test_scikit_learns_check_of_class_weights_within_a_radius_that_suits_its_data():
    estimator_checks.check_class_weight_classifiers("", cknn.RadiusNeighborsClassifier(50))


def test_saved_estimators_open_in_a_program_that_has_not_named_their_classes(tmp_path):
    for number, estimator in enumerate(ESTIMATORS):
        clone(estimator).fit(X, Y).save(tmp_path / str(number))
    script = f"import cknn; print([cknn.load(str(number)) for number in range({len(ESTIMATORS)})])"
    shown = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert shown.strip() == str(ESTIMATORS)


@pytest.mark.parametrize("module", [cknn, cknn.neighbors])
def test_every_public_name_of_scikit_learns_is_there(module):
    for name in sklearn.neighbors.__all__:
        assert (getattr(module, name) is getattr(sklearn.neighbors, name)) == (name not in module.__all__)
    assert set(module.__all__) <= set(dir(module))
    assert not hasattr(module, "KNeighboursClassifier")


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_a_notebook_shows_scikit_learns_diagram(estimator):
    assert "Not fitted" in estimator._repr_html_()
    assert "Not fitted" not in clone(estimator).fit(X, Y)._repr_html_()
    assert "<script>x" not in clone(estimator).set_params(metric="<script>x")._repr_html_()
    with sklearn.config_context(display="text"):
        assert not hasattr(estimator, "_repr_html_")


META_ESTIMATORS = {
    "Pipeline": lambda knn: make_pipeline(StandardScaler(), knn()),
    "GridSearchCV": lambda knn: GridSearchCV(knn(), {"n_neighbors": np.arange(1, 9, 2), "p": [1, 2]}, cv=3),
    "Calibrated": lambda knn: CalibratedClassifierCV(knn(), cv=3),
    "TunedThreshold": lambda knn: TunedThresholdClassifierCV(knn(), cv=3, thresholds=10),
    "Bagging": lambda knn: ensemble.BaggingClassifier(
        knn(), 3, bootstrap=False, max_samples=0.7, random_state=0
    ),
    "Voting": lambda knn: ensemble.VotingClassifier([("a", knn(3)), ("b", knn(9))], voting="soft"),
    "Stacking": lambda knn: ensemble.StackingClassifier([("a", knn(3)), ("b", knn(9))], cv=3),
    "OneVsRest": lambda knn: OneVsRestClassifier(knn()),
}


@pytest.mark.parametrize("name", META_ESTIMATORS)
def test_meta_estimators_give_the_answers_of_scikit_learns_classifier(name):
    ours = META_ESTIMATORS[name](KNeighborsClassifier).fit(X[:150], Y[:150])
    theirs = META_ESTIMATORS[name](sklearn.neighbors.KNeighborsClassifier).fit(X[:150], Y[:150])
    assert_array_equal(ours.predict(X[150:]), theirs.predict(X[150:]))
    assert_allclose(ours.predict_proba(X[150:]), theirs.predict_proba(X[150:]))
    assert "KNeighborsClassifier" in repr(ours)
    assert "KNeighborsClassifier" in estimator_html_repr(ours)


def test_bagging_draws_rows_as_weights():
    bag = ensemble.BaggingRegressor(KNeighborsRegressor(), 1, random_state=0).fit(X, Y)
    draws = np.bincount(bag.estimators_samples_[0], minlength=len(X))
    assert_allclose(bag.predict(X), KNeighborsRegressor().fit(X, Y, draws).predict(X))


def test_many_outputs_go_through_scikit_learns_wrapper():
    outputs = np.column_stack((Y, X[:, 0] > 0))
    expected = sklearn.neighbors.KNeighborsClassifier().fit(X, outputs).predict(X)
    assert_array_equal(MultiOutputClassifier(KNeighborsClassifier()).fit(X, outputs).predict(X), expected)


def test_cross_validation_in_worker_processes_with_our_score():
    scorer = make_scorer(cknn.metrics.f1_score, average="macro")
    expected = cross_val_score(sklearn.neighbors.KNeighborsClassifier(), X, Y, scoring="f1_macro")
    assert_allclose(cross_val_score(KNeighborsClassifier(), X, Y, scoring=scorer, n_jobs=2), expected)


def test_cross_validation_cuts_a_precomputed_matrix_both_ways():
    scores = cross_val_score(KNeighborsClassifier(metric="precomputed"), cknn.distances.pairwise(X), Y)
    assert_array_equal(scores, cross_val_score(KNeighborsClassifier(), X, Y))


def test_metadata_routing():
    weights, train, test = X[:, 0] ** 2, np.arange(150), np.arange(150, 200)
    expected = KNeighborsClassifier().fit(X[train], Y[train], weights[train]).score(X[test], Y[test])
    with pytest.raises(RuntimeError, match="routing is enabled"):
        KNeighborsClassifier().set_fit_request(sample_weight=True)
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(KNeighborsClassifier(1)).fit(X, Y).score(X, Y) == 1
        with pytest.raises(TypeError, match="not routed to any object"):
            make_pipeline(KNeighborsClassifier()).fit(X, Y, sample_weight=weights)
        with pytest.raises(TypeError, match="colour"):
            KNeighborsClassifier().set_fit_request(colour=True)

        model = (
            KNeighborsClassifier().set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        )
        model = pickle.loads(pickle.dumps(clone(model)))
        found = cross_validate(model, X, Y, cv=[(train, test)], params={"w": weights})
        assert found["test_score"] == [expected]
        regressor = make_pipeline(KNeighborsRegressor().set_predict_request(return_std=True)).fit(X, Y)
        assert len(regressor.predict(X, return_std=True)) == 2


def test_parameters():
    model = KNeighborsClassifier(3, p=1, metric_params={"w": np.ones(2)})
    assert repr(model) == "KNeighborsClassifier(metric_params={'w': array([1., 1.])}, n_neighbors=3, p=1)"
    assert set(model.get_params()) > set(sklearn.neighbors.KNeighborsClassifier().get_params())
    with pytest.raises(ValueError, match="Invalid parameter 'z'"):
        model.set_params(n_neighbors=9, z=1)
    assert model.n_neighbors == 3


def test_the_not_fitted_error_is_scikit_learns_too_even_after_pickling():
    with pytest.raises(cknn.exceptions.NotFittedError) as caught:
        KNeighborsClassifier().predict(X)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, sklearn.exceptions.NotFittedError)
    assert error.args == caught.value.args


def test_ordinary_use_imports_no_other_library(tmp_path):
    script = """
        import sys, cknn
        X, y = [[row] for row in range(20)], [row // 10 for row in range(20)]
        model = cknn.select_k(cknn.KNeighborsClassifier(), X, y, scoring="f1").best_estimator
        assert model.score(X, y) == 1
        assert not hasattr(cknn.NearestNeighbors(), "n_features_in_")
        loaded = {"sklearn", "scipy", "pandas", "matplotlib", "narwhals", "tqdm"} & set(sys.modules)
        assert not loaded, loaded
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, cwd=tmp_path)
