"""Keep an uncompiled cknn/ from hiding the installed package under `python -m pytest`."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

ROOT = Path(__file__).resolve().parent

if PathFinder.find_spec("_float_mode", [str(ROOT / "cknn")]) is None:
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != ROOT]
    os.environ["PYTHONSAFEPATH"] = "1"  # the same for the Python processes that tests start

# Dask's workers import the tests' own functions by name. Last, so that the installed package comes first.
sys.path.append(str(ROOT))
