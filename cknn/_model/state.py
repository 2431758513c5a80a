"""A model as plain values and arrays, and back. A pickle and a saved file hold the same fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._inputs.names import as_feature_names
from cknn._inputs.sparse import SparseRows, read_compressed
from cknn._inputs.tables import as_table
from cknn._model.columns import Columns
from cknn._model.groups import Groups
from cknn._model.model import Model, RowType, build_index, builder_for
from cknn._model.removal import blanked
from cknn._search.index import REMOVED, RESTING
from cknn.distances._resolve import record_of
lazy from cknn._inputs.schema import Schema
lazy from cknn._search.saving import SavedIndex, index_fields


def state_of(model: Model, with_index: bool = False) -> dict[str, Any]:
    """With `rows`, the live ones; or with `index`, which is the segments' rows and arrays."""
    index = model.index
    removed: Any = None if index.n_live == index.n_rows else index.states == REMOVED
    if with_index and (removed is None or not index.metric.reads_row_numbers):
        held = {"index": index_fields(index.compacted(model.settings["n_jobs"]))}
    else:
        rows = model.without_removed_columns(index.rows())
        held = {"rows": rows.state() if isinstance(rows, SparseRows) else rows}
    return {
        "settings": model.settings | ({} if model.schema is None else {"schema": _schema_state(model)}),
        **held,
        "row_type": (model.row_type.dtype.name, model.row_type.is_sparse),
        "feature_names": model.feature_names,
        "groups": model.groups and model.groups.state(removed),
        **blanked(model.columns.state(), removed),
    }


def _schema_state(model: Model) -> list:
    """After a removal, the ranges without their ends, and only those categories that a live row has."""
    state = model.schema.state()  # type: ignore[union-attr]
    if model.index.n_live < model.index.n_rows:
        for column, values in zip(state, model.index.rows().T, strict=True):
            _, categories, (lowest, highest) = column
            if categories is not None:
                in_use = set(np.unique(values).tolist())
                column[1] = [each if code in in_use else (code,) for code, each in enumerate(categories)]
            column[2] = np.array([0, highest - lowest])
    return state


def restored(state: dict[str, Any], settings: dict[str, Any], kind: type[Columns]) -> Model:
    """The fields are checked as `fit` checks its input."""
    table: Any
    if "index" in state:
        table = SavedIndex(state["index"])
    else:
        rows = state["rows"]
        table, _ = as_table(read_compressed(**rows, name="rows") if isinstance(rows, dict) else rows, "rows")
        if migrate := record_of(settings["metric"]).migrate:
            table, settings["metric_params"] = migrate(table[:], settings["metric_params"])
    names, n_live = checked_names(state["feature_names"], table.shape[1]), table.shape[0]
    if record_of(settings["metric"]).has_schema:
        settings["schema"] = Schema.from_state(state["settings"]["schema"], table.shape[1])
    removed = state.get("removed")
    if removed is not None and (
        removed.dtype != bool or removed.ndim != 1 or len(removed) - np.count_nonzero(removed) != n_live
    ):
        raise ValueError(f"removed must be a mask that leaves {n_live} rows.")
    n_rows = n_live if removed is None else len(removed)
    columns = kind.from_state(state, settings, n_rows)
    states = columns.weights.excluded
    if removed is not None:
        states = np.where(
            removed, np.uint8(REMOVED), np.uint8(0) if states is None else states * np.uint8(RESTING)
        )
    if "row_type" not in state:
        row_type = RowType.of(table)
    else:
        row_type = RowType(np.dtype(state["row_type"][0]), bool(state["row_type"][1]))
        if row_type.dtype.kind not in "biuf":
            raise ValueError(f"The rows cannot have been of type {row_type.dtype}.")
    groups = state.get("groups") and Groups.from_state(state["groups"], n_rows)
    if "index" in state:
        index = table.restored(builder_for(table.shape, names, settings), states)
    else:
        index = build_index(table, names, settings, states)
    return Model(index, settings, names, columns, groups or None, row_type)


def checked_names(names: Any, n_features: int) -> Any:
    if names not in (None, ()) and (as_feature_names(names) != names or len(names) != n_features):
        raise ValueError(f"feature_names must be a tuple of {n_features} names.")
    return names
