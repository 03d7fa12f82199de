import shutil
import tempfile
from pathlib import Path

import pytest
from support import Runner, retape, write


@pytest.fixture(scope="session")
def runner():
    started = Runner()
    yield started
    started.close()


@pytest.fixture(scope="session")
def tf1_runner(tf1_python):
    started = Runner(tf1_python)
    yield started
    started.close()


@pytest.fixture
def migrated(tmp_path):
    """Writes a project, migrates a copy of it, and gives both folders and retape's result."""

    def make(files, *options):
        root = Path(tempfile.mkdtemp(dir=tmp_path))
        old = write(root / "old", files)
        new = shutil.copytree(old, root / "new")
        return old, new, retape("migrate", "--write", *options, new)

    return make
