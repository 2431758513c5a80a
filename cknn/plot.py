"""Plots of models and scores, drawn with Matplotlib (the `plot` extra).

Each function draws on `ax`, or on a new figure, returns the Axes and never calls `show`.
"""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
lazy import narwhals.stable.v2 as nw

from cknn._inputs.labels import encode_labels, merge_classes
from cknn._inputs.options import check_option
from cknn._inputs.tables import as_table
from cknn._inputs.vectors import check_finite
from cknn.metrics import ConfusionMatrix, ThresholdCurve, ThresholdPoint, auc
from cknn.metrics._confusion import normalized
from cknn.metrics._docstrings import complete_docstrings
from cknn.metrics._labels.report import class_names
lazy from cknn.selection.select import KSelection

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["confusion_matrix", "decision_boundary", "k_curve", "precision_recall", "roc", "threshold_scores"]

# Okabe and Ito's colours, which stay distinct under colour blindness. Shapes and dashes also differ.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")  # 7 colours and 8 shapes pair up in 56 ways
_DASHES = ("-", "--", "-.")
_GUIDE: dict[str, Any] = {"color": "0.4", "linestyle": ":", "linewidth": 1.2}
_RATE_LIMITS = (-0.02, 1.02)
_GRID_SIDE = 400
_LEGEND_ROWS = 14
_LEGEND_COLUMNS = 4
_MOST_CELL_LABELS = 30  # classes
_MOST_TICKS = 50
_LETTERS_PER_INCH = 8  # of tick labels; more than this are slanted
_MANY_POINTS = 10_000  # from here, vector markers and a search for the legend's "best" place are slow
_BORDER_GREY = 0.35
_SCORE_WORDS = {"neg": "negated", "roc": "ROC", "auc": "AUC", "r2": "R²", "f1": "F1", "brier": "Brier"}
_SHARES = {
    "true": "Share of the true class",
    "pred": "Share of the predicted class",
    "all": "Share of all rows",
}


def decision_boundary(model: Any, X: Any, y: Any, ax: Axes | None = None) -> Axes:
    """Shade the plane by the class that a fitted model predicts, and show the rows of `X` by their label.

    Parameters
    ----------
    model : classifier or pipeline
        Fitted on two features.
    X : array-like of shape (n_rows, 2)
        The rows to show. They set the limits of the axes.
    y : array-like of shape (n_rows,)
        Their labels.

    Examples
    --------
    >>> import cknn
    >>> X, y = [[0, 0], [1, 1]], ["low", "high"]
    >>> decision_boundary(cknn.KNeighborsClassifier(1).fit(X, y), X, y).get_title()
    'k = 1'
    """
    table, feature_names = as_table(X)
    if table.shape[1] != 2:
        raise ValueError(f"decision_boundary draws two features, but X has {table.shape[1]}.")
    points = np.asarray(table[0 : table.shape[0]], np.float64)
    check_finite(points, "X")
    given_classes, given = encode_labels(y)
    if len(given) != len(points):
        raise ValueError(f"X has {len(points)} rows, but y has {len(given)}.")
    across, up = (_grid_line(column) for column in points.T)
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    found_classes, found = encode_labels(model.predict(_in_form_of(X, grid, feature_names)), "the prediction")
    classes, from_given, from_found = merge_classes(given_classes, found_classes, ("y", "the prediction"))
    regions = from_found[found].reshape(_GRID_SIDE, _GRID_SIDE)
    names = class_names(classes)

    legend_columns = min(math.ceil(len(classes) / _LEGEND_ROWS), _LEGEND_COLUMNS)
    ax = _axes(ax, (5.4 + legend_columns, 4.8))
    extent = (across[0], across[-1], up[0], up[-1])
    ax.imshow(_shade(regions, len(classes)), origin="lower", extent=extent, aspect="auto")
    handles = _scatter_classes(ax, points, from_given[given], len(classes))
    if len(classes) > len(_COLOURS):  # colours repeat, so the regions need names
        _name_regions(ax, grid, regions.ravel(), names)
    _class_legend(ax, handles, names, legend_columns)
    x_name, y_name = feature_names or ("Feature 0", "Feature 1")
    ax.set_xlabel(x_name, parse_math=False)
    ax.set_ylabel(y_name, parse_math=False)
    classifier = model.steps[-1][1] if hasattr(model, "steps") else model
    if hasattr(classifier, "n_neighbors"):
        ax.set_title(f"k = {classifier.n_neighbors}")
    return ax


def confusion_matrix(cm: ConfusionMatrix, ax: Axes | None = None, *, normalize: str | None = None) -> Axes:
    """A heat map of a confusion matrix, with the numbers written in for up to 30 classes.

    By default a cell shows its count, and is shaded by its share of the true class, so that a rare class
    stands out as much as a common one. A class with no rows is grey.

    Parameters
    ----------
    cm : ConfusionMatrix
        The counts to draw.
    normalize : {None, "true", "pred", "all"}
        Write and shade each cell's share of its row, of its column or of the whole matrix.

    Examples
    --------
    >>> confusion_matrix(ConfusionMatrix.from_predictions([0, 1], [1, 1])).get_ylabel()
    'True class'
    """
    _check_type("cm", cm, ConfusionMatrix, "ConfusionMatrix.from_predictions")
    check_option("normalize", normalize, (None, *_SHARES))
    counts, names = cm.counts, class_names(cm.labels)
    if not names:
        raise ValueError("cm is empty: it has no classes to draw.")
    side = min(3.4 + 0.22 * len(names), 10)
    ax = _axes(ax, (side + 1, side))
    whole = normalize or "true"
    shares = normalized(counts, whole, where_empty=np.nan)
    darkest = np.nan_to_num(shares).max() or 1 if whole == "all" else 1
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=darkest)
    image.set_cmap(image.get_cmap().with_extremes(bad="0.85"))
    ax.figure.colorbar(image, ax=ax, label=_SHARES[whole], shrink=0.8)
    ticks = range(0, len(names), math.ceil(len(names) / _MOST_TICKS))
    shown = [names[tick] for tick in ticks]
    is_crowded = len(shown) * max(map(len, shown)) > _LETTERS_PER_INCH * side
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(ticks, shown, parse_math=False, **slant)
    ax.set_yticks(ticks, shown, parse_math=False)
    ax.set(xlabel="Predicted class", ylabel="True class")
    if len(names) <= _MOST_CELL_LABELS:
        _write_cells(ax, shares if normalize else counts, shares > 0.6 * darkest, bool(normalize))
    return ax


def precision_recall(
    curve: ThresholdCurve,
    mark: ThresholdPoint | float | None = None,
    ax: Axes | None = None,
    *,
    label: str = "Classifier",
) -> Axes:
    """Precision against recall, with the average precision (AP) in the legend.

    Examples
    --------
    >>> from cknn.metrics import threshold_curve
    >>> precision_recall(threshold_curve([0, 1], [0.2, 0.7]), mark=0.5).get_xlabel()
    'Recall'
    """
    _check_type("curve", curve, ThresholdCurve, "threshold_curve")
    marked = None if mark is None else _read_mark(curve, mark)
    ax = _axes(ax)
    area = (curve.recall - np.r_[curve.recall[1:], 0]) @ curve.precision
    name = _with_area(label, "AP", area, curve)
    _draw_line(ax, curve.recall, curve.precision, name, drawstyle="steps-post")
    ax.axhline(curve.positives / (curve.positives + curve.negatives), label="Chance", **_GUIDE)
    if marked:
        threshold, precision, recall = marked
        ax.plot(recall, precision, "ko", markersize=8, label=f"Threshold {threshold:.4g}")
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)
    return _finish(ax, "Recall", "Precision", "lower left")


def roc(curve: ThresholdCurve, ax: Axes | None = None, *, label: str = "Classifier") -> Axes:
    """The true positive rate against the false positive rate, with the area (AUC) in the legend.

    Examples
    --------
    >>> from cknn.metrics import threshold_curve
    >>> roc(threshold_curve([0, 1], [0.2, 0.7])).get_xlabel()
    'False positive rate'
    """
    _check_type("curve", curve, ThresholdCurve, "threshold_curve")
    if not (curve.positives and curve.negatives):
        raise ValueError("An ROC curve needs both positive and negative rows, but curve has only one kind.")
    ax = _axes(ax)
    rates = curve.fp / curve.negatives
    area = auc(np.r_[1, rates, 0], np.r_[1, curve.recall, 0])
    _draw_line(ax, rates, curve.recall, _with_area(label, "AUC", area, curve))
    ax.plot([0, 1], [0, 1], label="Chance", **_GUIDE)
    ax.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)
    return _finish(ax, "False positive rate", "True positive rate", "lower right")


def threshold_scores(
    curve: ThresholdCurve, mark: ThresholdPoint | float | None = None, ax: Axes | None = None
) -> Axes:
    """Precision, recall and F1 against the threshold.

    Examples
    --------
    >>> from cknn.metrics import threshold_curve
    >>> threshold_scores(threshold_curve([0, 1], [0.2, 0.7])).get_xlabel()
    'Threshold'
    """
    _check_type("curve", curve, ThresholdCurve, "threshold_curve")
    threshold = None if mark is None else _read_mark(curve, mark)[0]
    ax = _axes(ax)
    shown = np.isfinite(curve.thresholds)
    marker = "o" if shown.sum() == 1 else None
    for name, values in {"Precision": curve.precision, "Recall": curve.recall, "F1": curve.f1}.items():
        _draw_line(ax, curve.thresholds[shown], values[shown], name, drawstyle="steps-pre", marker=marker)
    if threshold is not None:
        ax.axvline(threshold, color="black", linewidth=1.2, label=f"Threshold {threshold:.4g}")
    ax.set(ylim=_RATE_LIMITS)
    return _finish(ax, "Threshold", "Score", "best" if len(curve) < _MANY_POINTS else "lower left")


def k_curve(result: KSelection, ax: Axes | None = None) -> Axes:
    """The scores from `select_k` against k, with their spread over the folds and both choices of k.

    Each candidate of a grid has a line. The legend names the best six, and the others are grey.

    Parameters
    ----------
    result : KSelection
        From `cknn.select_k`.

    Examples
    --------
    >>> import cknn
    >>> X, y = [[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> k_curve(cknn.select_k(cknn.KNeighborsClassifier(), X, y, ks=[1, 3], cv="loo")).get_ylabel()
    'Accuracy'
    """
    _check_type("result", result, KSelection, "select_k")
    ax = _axes(ax, (7.2, 4.8)) if result._rivals else _axes(ax)
    order = np.argsort(result.ks)
    ks, mean, std = result.ks[order], result.mean[order], result.std[order]
    names = _candidate_names(result)
    colour = _draw_line(ax, ks, mean, names[0], marker=".", zorder=2.1).get_color()
    for number, (_, own_ks, own_mean) in enumerate(result._rivals, 1):
        marker = "." if len(own_ks) == 1 else None
        if number < len(_COLOURS) - 1:  # The last is for the training scores.
            _draw_line(ax, own_ks, own_mean, names[number], marker=marker)
        else:
            ax.plot(
                own_ks,
                own_mean,
                color="0.75",
                linewidth=0.8,
                marker=marker,
                zorder=1.5,
                label="Other candidates",
            )
    if len(result.scores) > 1:
        band = "± one standard deviation"
        ax.fill_between(ks, mean - std, mean + std, color=colour, alpha=0.15, linewidth=0, label=band)
    if result.train_mean is not None:
        _draw_line(
            ax, ks, result.train_mean[order], "Training, of the best" if result._rivals else "Training"
        )
    ax.plot(
        result.best_k, mean[ks == result.best_k][0], "ko", markersize=8, label=f"Best: k = {result.best_k}"
    )
    ax.axvline(result.one_se_k, label=f"Within one standard error: k = {result.one_se_k}", **_GUIDE)
    if (
        len(ks) > 2 and np.diff(ks)[-1] > 4 * np.diff(ks)[0] and ks[-1] > 20 * ks[0]
    ):  # ever more widely spaced
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:,.0f}")
    else:
        ax.locator_params(axis="x", integer=True)
    ax.yaxis.label.set_parse_math(False)
    return _finish(ax, "Number of neighbours, k", _score_title(result.score_name), "best")


def _candidate_names(result: KSelection) -> list[str]:
    """The best one's, and then its rivals'. A pipeline's steps are named only where that tells two apart."""
    if not result._rivals:
        return ["Cross-validation"]
    best = {name: value for name, value in result.best_params.items() if name != result._k_name}
    candidates = [best, *(params for params, _, _ in result._rivals)]
    short = {name: name.rpartition("__")[2] for params in candidates for name in params}
    if len(set(short.values())) < len(short):
        short = {name: name for name in short}
    return [
        ", ".join(
            f"{short[name]}={getattr(value, '__name__', value)!s:.30}" for name, value in params.items()
        )
        or "As given"
        for params in candidates
    ]


def _score_title(name: str) -> str:
    """Such as "Negated log loss" for "neg_log_loss". A name that is not of that form stays as it is."""
    if not (name.isidentifier() and name.islower()) or name.startswith("_"):
        return name
    title = " ".join(_SCORE_WORDS.get(word, word) for word in name.split("_"))
    return title[0].upper() + title[1:]


def _axes(ax: Axes | None, size: tuple[float, float] = (5.6, 4.2)) -> Axes:
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("cknn.plot needs Matplotlib: install cknn with its `plot` extra.") from error
    return plt.subplots(figsize=size, layout="constrained")[1]


def _check_type(name: str, value: object, expected: type, source: str) -> None:
    if not isinstance(value, expected):
        raise TypeError(
            f"{name} must be a {expected.__name__}, as {source} gives, not {type(value).__name__}."
        )


def _curves_on(ax: Axes) -> list:
    return [line for line in ax.lines if str(line.get_color()) in _COLOURS]


def _draw_line(ax: Axes, x: np.ndarray, y: np.ndarray, label: str, **style: Any) -> Any:
    """A line that differs from those drawn before it, so that several curves can share the Axes."""
    number = len(_curves_on(ax))
    colour, dashes = _COLOURS[number % len(_COLOURS)], _DASHES[number % len(_DASHES)]
    return ax.plot(x, y, color=colour, linestyle=dashes, linewidth=1.8, label=label, **style)[0]


def _finish(ax: Axes, x_name: str, y_name: str, legend_place: Any) -> Axes:
    ax.set(xlabel=x_name, ylabel=y_name)
    ax.grid(alpha=0.25)
    # Matplotlib's own list leaves out the curves whose names start with "_".
    curves = _curves_on(ax)
    handles = [*curves, *ax.get_legend_handles_labels()[0]]
    entries = {str(handle.get_label()): handle for handle in handles}  # curves on one Axes share their guides
    _legend(ax, list(entries.values()), list(entries), loc=legend_place)
    return ax


def _legend(ax: Axes, handles: list, names: list[str], **style: Any) -> Any:
    """The names are set afterwards, as plain text: Matplotlib hides those that start with "_"."""
    legend = ax.legend(handles, [" "] * len(handles), **style)
    for text, name in zip(legend.get_texts(), names, strict=False):
        text.set(text=name, parse_math=False)
    return legend


def _with_area(label: str, kind: str, area: float, curve: ThresholdCurve) -> str:
    return f"{label} ({kind} {abs(area):.3f}{'' if curve._has_every_score else ' on this grid'})"


def _read_mark(curve: ThresholdCurve, mark: Any) -> tuple[float, float, float]:
    """(threshold, precision, recall) on this curve, wherever the threshold was chosen."""
    threshold = mark.threshold if isinstance(mark, ThresholdPoint) else mark
    if not isinstance(threshold, Real) or math.isnan(threshold):
        raise TypeError(f"mark must be a threshold or a point from best_threshold, got {mark!r}.")
    point = min(int(curve._points_of(threshold)), len(curve) - 1)
    return float(threshold), curve.precision[point], curve.recall[point]


def _grid_line(values: np.ndarray) -> np.ndarray:
    margin = 0.05 * (np.ptp(values) or abs(values[0]) or 1)
    return np.linspace(values.min() - margin, values.max() + margin, _GRID_SIDE)


def _in_form_of(X: Any, grid: np.ndarray, feature_names: tuple[str, ...] | None) -> Any:
    """The grid as a frame like `X`, since a model fitted on named columns expects them."""
    if feature_names is None:
        return grid
    return nw.from_numpy(grid, list(feature_names), backend=nw.get_native_namespace(X)).to_native()


def _shade(regions: np.ndarray, n_classes: int) -> np.ndarray:
    """An image of the regions in pale class colours, with grey lines between them."""
    from matplotlib.colors import to_rgb

    tints = 0.75 + 0.25 * np.array([to_rgb(_COLOURS[code % len(_COLOURS)]) for code in range(n_classes)])
    image = tints[regions]
    image[1:][regions[1:] != regions[:-1]] = _BORDER_GREY
    image[:, 1:][regions[:, 1:] != regions[:, :-1]] = _BORDER_GREY
    return image


def _scatter_classes(ax: Axes, points: np.ndarray, codes: np.ndarray, n_classes: int) -> list:
    size = np.clip(8000 / len(points), 3, 30)
    return [
        ax.scatter(
            points[codes == code, 0],
            points[codes == code, 1],
            s=size,
            color=_COLOURS[code % len(_COLOURS)],
            marker=_MARKERS[code % len(_MARKERS)],
            edgecolors="black",
            linewidths=size / 75,
            rasterized=len(points) > _MANY_POINTS,
        )
        for code in range(n_classes)
    ]


def _class_legend(ax: Axes, handles: list, names: list[str], n_columns: int) -> None:
    most = _LEGEND_COLUMNS * _LEGEND_ROWS
    legend = _legend(
        ax,
        handles[:most],
        names,
        title="Class" if len(names) <= most else f"First {most} classes",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        ncols=n_columns,
    )
    for handle in legend.legend_handles:
        handle.set(sizes=[30])


def _name_regions(ax: Axes, grid: np.ndarray, regions: np.ndarray, names: list[str]) -> None:
    """Write each class's name at the point of its region that is nearest to the region's middle."""
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
    for code in np.unique(regions):
        inside = grid[regions == code]
        offsets = (inside - np.median(inside, axis=0)) / (grid[-1] - grid[0])
        x, y = inside[(offsets**2).sum(axis=1).argmin()]
        ax.text(x, y, names[code], ha="center", va="center", size=8, bbox=box, parse_math=False, clip_on=True)


def _write_cells(ax: Axes, values: np.ndarray, is_dark: np.ndarray, are_shares: bool) -> None:
    def text_of(value: float) -> str:
        if are_shares:  # rounding must not hide an error
            return "<0.01" if 0 < value < 0.005 else ">0.99" if 0.995 <= value < 1 else f"{value:.2f}"
        return f"{value:.3g}" if value < 100 else f"{value:.0f}"

    texts = {
        cell: text_of(value)
        for cell, value in np.ndenumerate(values)
        if value > 0 or (value == 0 and len(values) <= 10)  # in a large matrix, zeros would hide the errors
    }
    cell_points = 72 * min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi / len(values)
    size = min(12, 1.3 * cell_points / max([2, *map(len, texts.values())]))
    for (row, column), text in texts.items():
        colour = "white" if is_dark[row, column] else "black"
        ax.text(column, row, text, ha="center", va="center", color=colour, size=size)


complete_docstrings(globals(), __all__)
