"""Where a table's values lie, so that filters can hold them as floats. A poor fit costs speed alone."""

import numpy as np

from cknn._search.storage.table import Table, sample_rows

_SAMPLED_ROWS = 65
# A scale within this and its inverse makes the rounding of subnormal numbers negligible.
LARGEST_SCALE = 1e280


@np.errstate(over="ignore")
def known_sample(table: Table) -> np.ndarray:
    """A few rows, with NaN for whatever is not finite."""
    sample = sample_rows(table, _SAMPLED_ROWS).astype(np.float64)
    sample[np.isinf(sample)] = np.nan
    return sample


def middle_of(sample: np.ndarray) -> np.ndarray:
    """A median of each column's known values, or 0."""
    places = np.count_nonzero(sample == sample, axis=0) // 2
    middle = np.sort(sample, axis=0)[places, np.arange(sample.shape[1])]
    return np.where(middle == middle, middle, 0)


def unit_for(sample: np.ndarray) -> float:
    """The scale that brings a typical row's largest value to about 1."""
    sizes = np.sort(np.fmax.reduce(np.abs(sample), axis=1))
    sizes = sizes[sizes > 0]
    return 1 / min(max(sizes[len(sizes) // 2], 1 / LARGEST_SCALE), LARGEST_SCALE) if len(sizes) else 1.0


def placement(centre: np.ndarray, scales: np.ndarray | float) -> np.ndarray:
    """As the formulas read them: with the centre halved, no offset from it overflows."""
    return np.concatenate((0.5 * centre, np.full(len(centre), 2.0) * scales))
