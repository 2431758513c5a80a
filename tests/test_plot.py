import io
import string

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cknn
from cknn import plot
from cknn.metrics import ConfusionMatrix, best_threshold, threshold_curve

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")
plt = pytest.importorskip("matplotlib.pyplot")

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, Y = make_blobs(80, centers=2, cluster_std=3, random_state=0)
LABELS, SCORES = [0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]
CURVE = threshold_curve(LABELS, SCORES)
AWKWARD_NAMES = ["$5 to $9", r"$\broken{$", "<b>", "_hidden"]
PLOTS = {
    "decision_boundary": lambda ax: plot.decision_boundary(
        cknn.KNeighborsClassifier().fit(X, Y), X, Y, ax=ax
    ),
    "confusion_matrix": lambda ax: plot.confusion_matrix(ConfusionMatrix.from_predictions(Y, Y), ax=ax),
    "precision_recall": lambda ax: plot.precision_recall(CURVE, ax=ax),
    "roc": lambda ax: plot.roc(CURVE, ax=ax),
    "threshold_scores": lambda ax: plot.threshold_scores(CURVE, ax=ax),
    "k_curve": lambda ax: plot.k_curve(cknn.select_k(cknn.KNeighborsClassifier(), X, Y), ax=ax),
}


@pytest.fixture(autouse=True)
def no_windows(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("a plot called show"))
    yield
    plt.close("all")


def line(ax, label):
    (found,) = (line for line in ax.lines if line.get_label().startswith(label))
    return found.get_xydata().tolist()


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def as_svg(ax):
    file = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return file.getvalue()


@pytest.mark.parametrize("name", PLOTS)
def test_each_plot_is_labelled_and_uses_the_axes_it_is_given(name):
    ax = PLOTS[name](None)
    ax.figure.canvas.draw()
    assert ax.get_xlabel() and ax.get_ylabel()
    assert ax.get_legend() or ax.images[0].colorbar
    assert PLOTS[name](ax) is ax
    assert len(plt.get_fignums()) == 1


def test_regions_take_the_tint_of_the_predicted_class():
    corners, names = [[0, 0], [9, 0], [0, 9]], ["c", "a", "b"]
    ax = plot.decision_boundary(cknn.KNeighborsClassifier(1).fit(corners, names), corners, names)
    image = ax.images[0].get_array()
    assert legend_of(ax) == ["a", "b", "c"]
    assert [points.get_offsets().tolist() for points in ax.collections] == [[[9, 0]], [[0, 9]], [[0, 0]]]
    tints = [0.75 + 0.25 * points.get_facecolor()[0, :3] for points in ax.collections]
    assert_array_equal([image[0, -1], image[-1, 0], image[0, 0]], tints)


def test_twenty_six_classes_all_look_different():
    points, codes = make_blobs(260, centers=26, random_state=0)
    letters = np.array(list(string.ascii_uppercase))[codes]
    ax = plot.decision_boundary(cknn.KNeighborsClassifier(1).fit(points, letters), points, letters)
    looks = {
        (dots.get_facecolor().tobytes(), dots.get_paths()[0].vertices.tobytes()) for dots in ax.collections
    }
    assert len(looks) == 26
    assert legend_of(ax) == [text.get_text() for text in ax.texts] == list(string.ascii_uppercase)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_frame_names_the_axes_and_reaches_a_pipeline_as_a_frame(library):
    frame = pytest.importorskip(library).DataFrame({"length": X[:, 0], "width": X[:, 1]})
    model = make_pipeline(StandardScaler(), cknn.KNeighborsClassifier(3)).fit(frame, Y)
    ax = plot.decision_boundary(model, frame, Y)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_title()) == ("length", "width", "k = 3")


def test_class_names_stay_text():
    points = np.arange(8).reshape(4, 2)
    model = cknn.KNeighborsClassifier(1).fit(points, AWKWARD_NAMES)
    cm = ConfusionMatrix.from_predictions(AWKWARD_NAMES, AWKWARD_NAMES)
    for ax in (plot.decision_boundary(model, points, AWKWARD_NAMES), plot.confusion_matrix(cm)):
        svg = as_svg(ax)
        for name in AWKWARD_NAMES:
            assert name.replace("<", "&lt;").replace(">", "&gt;") + "</text>" in svg


def test_counts_are_written_with_the_truth_down_the_side():
    ax = plot.confusion_matrix(ConfusionMatrix.from_counts([[64, 16], [0, 20]], ["ham", "spam"]))
    written = {text.get_position(): text.get_text() for text in ax.texts}
    assert written == {(0, 0): "64", (1, 0): "16", (0, 1): "0", (1, 1): "20"}
    assert [label.get_text() for label in ax.get_yticklabels()] == ["ham", "spam"]


@pytest.mark.parametrize("mark", [0.4, 0.25, best_threshold(LABELS, SCORES)])
def test_the_mark_lies_where_its_threshold_leads(mark):
    assert line(plot.precision_recall(CURVE, mark), "Threshold") == [[1, 2 / 3]]
    assert line(plot.threshold_scores(CURVE, mark), "Threshold")[0][0] == getattr(mark, "threshold", mark)


def test_the_roc_curve_runs_from_corner_to_corner():
    assert line(plot.roc(CURVE), "Classifier") == [[1, 1], [0.5, 1], [0.5, 0.5], [0, 0.5], [0, 0]]


def test_legends_give_the_area_and_keep_any_name():
    assert legend_of(plot.roc(CURVE, label="_v2")) == ["_v2 (AUC 0.750)", "Chance"]
    assert legend_of(plot.precision_recall(CURVE, label="_v2")) == ["_v2 (AP 0.833)", "Chance"]
    on_grid = threshold_curve(LABELS, SCORES, thresholds=[0.5])
    assert legend_of(plot.roc(on_grid))[0] == "Classifier (AUC 0.500 on this grid)"


def test_a_rare_class_that_is_never_found_stands_out():
    cm = ConfusionMatrix.from_counts([[9_999, 1, 0], [5, 0, 0], [0, 0, 0]])
    shades = plot.confusion_matrix(cm).images[0].get_array()
    assert shades[1].tolist() == [1, 0, 0]
    assert shades.mask[2].all()


@pytest.mark.parametrize(
    ("normalize", "texts"),
    [
        ("true", [">0.99", "<0.01", "0.50", "0.50"]),
        ("pred", ["0.67", "<0.01", "0.33", ">0.99"]),
        ("all", ["0.50", "<0.01", "0.25", "0.25"]),
    ],
)
def test_shares_are_written_without_hiding_an_error(normalize, texts):
    ax = plot.confusion_matrix(ConfusionMatrix.from_counts([[999, 1], [500, 500]]), normalize=normalize)
    assert [text.get_text() for text in ax.texts] == texts


def test_curves_can_share_axes():
    ax = plot.roc(CURVE, plot.roc(CURVE, label="first"), label="second")
    assert sorted(legend_of(ax)) == ["Chance", "first (AUC 0.750)", "second (AUC 0.750)"]
    assert ax.lines[0].get_color() != ax.lines[2].get_color()


def test_the_chosen_k_is_marked():
    result = cknn.select_k(cknn.KNeighborsClassifier(), X, Y, ks=[1, 3, 9], return_train_score=True)
    ax = plot.k_curve(result)
    assert line(ax, "Best") == [[result.best_k, result.mean.max()]]
    assert line(ax, "Within")[0][0] == result.one_se_k
    assert_array_equal(line(ax, "Training"), np.column_stack([result.ks, result.train_mean]))
    assert ax.get_ylabel() == "Accuracy"


def test_the_k_curve_has_a_line_for_each_candidate():
    grid = {"weights": ["uniform", "distance"], "p": [1, 2, 3, 4, 5]}
    scoring = {"$gain$ in %": "neg_log_loss"}
    result = cknn.select_k(cknn.KNeighborsClassifier(), X, Y, [1, 3, 9], param_grid=grid, scoring=scoring)
    ax, columns, best = plot.k_curve(result), result.to_dict(), result.best_params
    drawn = sorted(each.get_ydata().tolist() for each in ax.lines if len(each.get_ydata()) == 3)
    assert drawn == sorted(columns["mean"].reshape(3, 10).T.tolist())
    assert legend_of(ax)[0] == f"p={best['p']}, weights={best['weights']}"
    assert legend_of(ax).count("Other candidates") == 1
    assert "$gain$ in %</text>" in as_svg(ax)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.decision_boundary(None, np.eye(3), [0, 1, 2]), ValueError, "two features"),
        (lambda: plot.decision_boundary(None, np.eye(2), [0]), ValueError, "2 rows"),
        (lambda: plot.confusion_matrix(np.eye(2)), TypeError, "ConfusionMatrix"),
        (lambda: plot.roc(SCORES), TypeError, "threshold_curve"),
        (lambda: plot.roc(threshold_curve([1], [0.5])), ValueError, "both positive and negative"),
        (lambda: plot.precision_recall(CURVE, mark="best"), TypeError, "mark"),
        (lambda: plot.k_curve([1, 2]), TypeError, "select_k"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
    assert not plt.get_fignums()
