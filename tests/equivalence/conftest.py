"""Interpreters and small projects for the tests of the harness."""

import ast
import contextlib
import fcntl
import functools
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pytest

from equivalence.options import RunOptions
from equivalence.scratch import Tree
from equivalence.verdicts import SiteRef
from equivalence.verify import verify

PROGRAMS = Path(__file__).parent / "programs"
collect_ignore = ["programs"]


@pytest.fixture(scope="session")
def warm():
    """Gives, for an interpreter, a `python` that starts with TensorFlow already imported."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(interpreter):
            # Not under pytest's own directory, which may be too long a name for a socket.
            home = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            # Importing TensorFlow 2 sets TF2_BEHAVIOR, which TensorFlow 1.15 obeys.
            settings = {"TF_USE_LEGACY_KERAS": "1", "TF2_BEHAVIOR": "0"}
            server = subprocess.Popen(
                [interpreter, "-B", PROGRAMS / "warm_server.py", home / "socket"],
                stdout=subprocess.PIPE,
                env=os.environ | settings,
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            assert server.stdout.readline() == b"ready\n"
            client = f'"{sys.executable}" -IS "{PROGRAMS / "warm_client.py"}" "{home / "socket"}"'
            (home / "python").write_text(f'#!/bin/sh\nexec {client} "$@"\n')
            (home / "python").chmod(0o755)
            return str(home / "python")

        yield start


@pytest.fixture(scope="session", params=["tf2", "tf1"])
def version(request):
    return request.param


@pytest.fixture(scope="session")
def python(request, version, warm):
    return warm(sys.executable if version == "tf2" else request.getfixturevalue("tf1_python"))


@pytest.fixture(scope="session")
def tf2(warm):
    return warm(sys.executable)


@pytest.fixture(scope="session")
def quick(warm, any_python):
    return warm(any_python)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Computes a value that many tests share only once, even among pytest-xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def shared(name, compute):
        with (base / f"{name}.shared").open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not os.fstat(file.fileno()).st_size:
                file.write(pickle.dumps(compute()))
            file.seek(0)
            return pickle.load(file)

    return shared


@pytest.fixture(scope="session")
def compare_sides(project_of, once):
    """Verifies a program whose lines with `-` are the original's, and with `+` the port's."""

    def compare(name, program, command, **options):
        sides = [re.sub(rf"(?m)^[{a}]|^[{b}].*\n", "", program) for a, b in ("-+", "+-")]
        root = once(f"{name} tree", lambda: project_of(sides[0]).root)
        project = Project(root)
        return project, once(name, lambda: project.verify(sides[1], command, **options))

    return compare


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
        trees = Tree(self.root), Tree(self.root, {"port.py": textwrap.dedent(port).encode()})
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TF_USE_LEGACY_KERAS", "1")
            return verify(*trees, command, RunOptions(**options), list(self.sites))

    def verdicts(self, verification, function):
        found = [v for v in verification.verdicts if self.sites[v.site] == function]
        assert found, f"no verdict for {function}"
        return found

    def assert_verdict(self, verification, function, outcome, words):
        verdicts = self.verdicts(verification, function)
        assert {verdict.outcome for verdict in verdicts} == {outcome}, verdicts
        assert words in f"{verdicts[0].detail} {verdicts[0].cause}"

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
