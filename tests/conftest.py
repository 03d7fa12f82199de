"""The TensorFlow 1.15 interpreter, for the tests of both halves."""

import os
from pathlib import Path

import pytest

os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ["RETAPE_DEBUG"] = "1"


@pytest.fixture(scope="session")
def tf1_python():
    default = Path(__file__).parents[1] / ".venv-tf1/bin/python"
    python = os.environ.get("RETAPE_TF1_PYTHON") or default
    if not Path(python).exists():
        pytest.skip("no TensorFlow 1.15: run .ci/install-tf1, or set RETAPE_TF1_PYTHON")
    return str(python)
