"""What removing rows changes in the columns. They stay whole, by row number, until a model is saved."""

from __future__ import annotations

from typing import Any

import numpy as np

from cknn._model.columns import Columns
from cknn._model.labels import add_to_totals
from cknn._search.index import REMOVED

# What stands in a removed row's place in each field of a saved model.
_BLANKS = {"codes": 0, "targets": 0, "sample_weight": 1}
# Up to this many rows, looking around each for another of its class beats counting every class.
_FEW_ROWS = 16


def columns_without(columns: Any, rows: np.ndarray, states: np.ndarray, settings: dict[str, Any]) -> Columns:
    """A class goes with its last row, and balanced weights follow the rest. `states` is already new."""
    gone = columns.outputs(rows)
    if not gone:
        return columns
    codes = columns.voters.codes
    if len(rows) > _FEW_ROWS or not all(_leaves_its_classes(codes, row, states) for row in rows.tolist()):
        is_live = states != REMOVED
        kept = []
        for (classes, positions), (_, lost) in zip(columns.outputs(), gone, strict=True):
            kept.append(np.ones(len(classes), bool))
            kept[-1][lost] = False
            kept[-1][positions[is_live]] = True
        if not all(map(np.all, kept)):
            return _with_classes(columns, kept, ~is_live, settings)
    if not columns.is_balanced:
        return columns
    if (weights := columns.weights.values) is None:
        counts = [np.bincount(lost, minlength=len(classes)) for classes, lost in gone]
        return columns.with_totals(list(map(np.subtract, columns.totals(), counts, strict=True)))
    # Weights are summed anew, so that they round as in a fit.
    totals = [np.zeros(len(classes)) for classes, _ in gone]
    for own, (_, positions) in zip(totals, columns.outputs(), strict=True):
        add_to_totals(own, positions, weights, states == REMOVED)
    return columns.with_totals(totals)


def blanked(state: dict[str, Any], removed: np.ndarray | None) -> dict[str, Any]:
    state = {**state, "removed": removed}
    for name, blank in _BLANKS.items() if removed is not None else ():
        if state.get(name) is not None:
            state[name] = state[name].copy()
            state[name][removed] = blank
    return state


def _leaves_its_classes(codes: np.ndarray, row: int, states: np.ndarray) -> bool:
    reach = 1
    while reach < len(codes):
        reach *= 32
        near = slice(max(row - reach, 0), row + reach)
        if (codes[near][states[near] != REMOVED] == codes[row]).any(axis=0).all():
            return True
    return False


def _with_classes(columns: Columns, kept: list[np.ndarray], removed: np.ndarray, settings: dict) -> Columns:
    outputs = columns.outputs()
    classes = [own[is_kept] for (own, _), is_kept in zip(outputs, kept, strict=True)]
    codes = [(is_kept.cumsum() - 1)[positions] for (_, positions), is_kept in zip(outputs, kept, strict=True)]
    state = columns.state() | {"classes": classes[0], "codes": codes[0]}
    if len(outputs) > 1:
        state |= {"classes": classes, "codes": np.column_stack(codes)}
    return type(columns).from_state(blanked(state, removed), settings, len(removed))
