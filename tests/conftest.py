"""The TensorFlow 1.15 interpreter, for the tests of both halves."""

import os
import sys
from pathlib import Path

import pytest

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ["RETAPE_DEBUG"] = "1"


ROOT = Path(__file__).parents[1]
TF1_PYTHON = Path(os.environ.get("RETAPE_TF1_PYTHON") or ROOT / ".venv-tf1/bin/python")


@pytest.fixture(scope="session")
def tf1_python():
    if not TF1_PYTHON.exists():
        pytest.skip("no TensorFlow 1.15: run .ci/install-tf1, or set RETAPE_TF1_PYTHON")
    return str(TF1_PYTHON)


@pytest.fixture(scope="session")
def any_python():
    """For tests in which the version plays no part. TensorFlow 1.15 starts faster."""
    return str(TF1_PYTHON) if TF1_PYTHON.exists() else sys.executable
