import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from cknn._search.simd.levels import available_levels

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DATA_FOLDER = os.environ.get("CKNN_TEST_DATA")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes more than a few seconds")


@pytest.fixture(params=available_levels())
def simd_level(request, monkeypatch):
    """Models fitted in the test use each level in turn."""
    monkeypatch.setenv("CKNN_SIMD", request.param)
    return request.param


@pytest.fixture
def real_data():
    """Loads <name>.npz from the optional data folder, as a mapping with X, y and perhaps is_test."""

    def load(name):
        path = Path(DATA_FOLDER or "", f"{name}.npz")
        if not DATA_FOLDER or not path.exists():
            pytest.skip(f"{path.name} is not in the data folder: set CKNN_TEST_DATA")
        with np.load(path) as arrays:
            return dict(arrays)

    return load
