"""Interpreters and small projects for the tests of the harness."""

import ast
import shutil
import sys
import textwrap
from pathlib import Path

import pytest

from equivalence.options import RunOptions
from equivalence.verify import SiteRef, verify

PROGRAMS = Path(__file__).parent / "programs"
collect_ignore = ["programs"]


@pytest.fixture(scope="session", params=["tf2", "tf1"])
def python(request):
    return sys.executable if request.param == "tf2" else request.getfixturevalue("tf1_python")


class Project:
    """A tree whose port.py holds legacy calls, each known by the function that it is in."""

    def __init__(self, root):
        self.root = root
        self.sites = {}
        for function in ast.parse((root / "port.py").read_text()).body:
            for node in ast.walk(function):
                if getattr(getattr(node, "func", None), "attr", "") in ("gradients", "hessians"):
                    site = SiteRef(
                        "port.py", node.lineno, node.end_lineno, node.col_offset + 1, True
                    )
                    self.sites[site] = getattr(function, "name", "module")

    def verify(self, port, command, **options):
        replaced = {"port.py": textwrap.dedent(port).encode()}
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TF_USE_LEGACY_KERAS", "1")
            return verify(self.root, replaced, command, RunOptions(**options), list(self.sites))

    def verdicts(self, verification, function):
        found = [v for v in verification.verdicts if self.sites[v.site] == function]
        assert found, f"no verdict for {function}"
        return found

    def proved(self, verification):
        return {self.sites[site] for site in verification.proved}


@pytest.fixture(scope="session")
def project_of(tmp_path_factory):
    """Makes a project from the text of its port.py, beside the files of a bundled program."""

    def make(original, program=None):
        root = tmp_path_factory.mktemp("project")
        if program:
            shutil.copytree(PROGRAMS / program, root, dirs_exist_ok=True)
        (root / "port.py").write_text(textwrap.dedent(original))
        return Project(root)

    return make
