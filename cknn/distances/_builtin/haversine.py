"""The angle between two places on a sphere, which filters bound as the chord between their unit vectors."""

import math

import numpy as np

from cknn._search.distance.metric import Metric
from cknn.distances._record import Arguments, Record

# A pole may have been rounded up, as far as to 1.5713 in float16. Angles past two turns are degrees.
_LARGEST_LATITUDE = math.pi / 2 + 1e-3
_LARGEST_LONGITUDE = 4 * math.pi


def _make(given: Arguments) -> Metric:
    if given.n_features != 2:
        raise ValueError(
            "metric 'haversine' needs 2 features, latitude and longitude in radians, "
            f"but X has {given.n_features}."
        )
    return Metric(
        given.name,
        2,
        formula=("_formulas.haversine_simd", "haversine"),
        largest_sizes=(_LARGEST_LATITUDE, _LARGEST_LONGITUDE),
        out_of_range=(
            "Input {name} contains {value} at {place}, but the haversine distance takes latitude and then "
            "longitude in radians, and a latitude is within ±π/2. Put latitude first, and convert degrees "
            "with np.radians."
        ),
        norm="squares",
        point_width=3,
        point_error=1e-7,  # The formula can cancel just beyond a pole.
    )


def _migrate(rows: np.ndarray, params: dict) -> tuple[np.ndarray, dict]:
    """A latitude past a pole was once accepted. It is the same place as one on the opposite meridian."""
    is_past = np.abs(rows[:, 0]) > _LARGEST_LATITUDE
    if is_past.any():
        rows = np.array(rows, np.float64)
        latitude, longitude = rows[is_past].T
        east = np.cos(latitude) * np.exp(1j * longitude)
        rows[is_past] = np.column_stack((np.arctan2(np.sin(latitude), np.abs(east)), np.angle(east)))
    return rows, params


RECORDS = (Record(("haversine",), _make, migrate=_migrate),)
