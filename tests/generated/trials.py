"""Migrates one program, runs both versions, and says whether they agree."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from grammar import PYTHON_2
from layouts import sources_of
from support import write

from migrate.analysis.machine import Machine
from migrate.analysis.project import Project
from migrate.migration import Migrator
from migrate.report.model import Migration
from migrate.source.discover import discover
from migrate.stack import with_room_to_recurse

CONTROL_FLOW = ("tf.cond", "tf.while_loop", "tf.map_fn", "tf.scan")
GRAPH_ONLY = (
    *("get_variable", "tf.layers", "tf.losses", "_collection", "default_graph", "_variables()"),
    *("placeholder", "make_template", ".op.", "Average", ".consumers()"),
    *("rnn_cell", "Optimizer", "Graph()", "trainable_variables(", "map_fn(lambda n", "py_func("),
    "py_function(",  # eagerly, TensorFlow can go back through it only once
)
# Importing TensorFlow 2 sets TF2_BEHAVIOR, which a child with TensorFlow 1.15 would obey.
SETTINGS = {"TF_USE_LEGACY_KERAS": "1", "CUDA_VISIBLE_DEVICES": "", "TF2_BEHAVIOR": "0"}
RUNS_FOR_EACH_WORKER = 1000  # TensorFlow keeps some of each graph


class Worker:
    def __init__(self, python):
        self.python, self.process, self.runs = python, None, 0

    def close(self):
        if self.process:
            self.process.communicate()
        self.process = None

    def run(self, folder, mode):
        self.runs += 1
        if self.runs % RUNS_FOR_EACH_WORKER == 0:
            self.close()
        self.process = self.process or subprocess.Popen(
            [self.python, "-B", str(Path(__file__).with_name("worker.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | SETTINGS,
            text=True,
        )
        print(json.dumps([str(folder), mode]), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        self.close()
        return {"error": "the process died"}


@dataclass(frozen=True)
class Trial:
    verdict: str
    """unchanged, invalid (the original raises), equal, or one of FAULTS."""
    migration: Migration | None = None
    detail: str = ""
    has_gradient: bool = False
    """Whether the original gives some gradient that is not zero."""


FAULTS = ("wrong", "raises", "crash")


def migration_of(folder, unsafe=False):
    limit = sys.getrecursionlimit()
    try:
        return with_room_to_recurse(lambda: Migrator(Project(discover([folder]))).migrate(unsafe))
    finally:
        sys.setrecursionlimit(limit)  # Hypothesis warns if it has changed


def _budget_of(program):
    reset = Machine.reset
    lowered = mock.patch.object(Machine, "reset", lambda m, _, more: reset(m, program.budget, more))
    return lowered if program.budget else nullcontext()


class Bench:
    def __init__(self, tf1_python=None):
        self.tf2, self.tf1 = Worker(sys.executable), Worker(tf1_python)

    def close(self):
        self.tf2.close()
        self.tf1.close()

    def judge(self, program, unsafe=False):
        with tempfile.TemporaryDirectory() as scratch:
            old, new = (write(Path(scratch, name), program.files) for name in ("old", "new"))
            try:
                with _budget_of(program):
                    migration = migration_of(new, unsafe)
            except Exception as error:
                return Trial("crash", detail=repr(error))
            for reason in (r for site in migration.sites for r in site.reasons):
                if reason.code == "RT221" and "second run" not in reason.text:
                    return Trial("crash", migration, reason.text)
            if not migration.changes:
                return Trial("unchanged", migration)
            for change in migration.changes:
                change.path.write_bytes(change.after)
            return self._compare(program, migration, old, new)

    def _compare(self, program, migration, old, new):
        worker = self.tf1 if program.header == "TF 1.15" else self.tf2
        modes = ["graph" if program.header == "function" else "script"]
        if modes == ["graph"] and migration.is_complete and not program.mentions(*GRAPH_ONLY):
            modes.append("eager")
        for notebook in (*old.glob("*.ipynb"), *new.glob("*.ipynb")):
            notebook.with_suffix(".py").write_text("\n".join(sources_of(notebook.read_bytes())))
        for path in (*old.rglob("*.py"), *new.rglob("*.py")) if program.mentions(PYTHON_2) else ():
            path.write_text(path.read_text().replace(PYTHON_2, ""))
        expected = worker.run(old, modes[0])
        if "error" in expected:
            return Trial("invalid", migration, expected["error"])
        for mode in modes:
            found = worker.run(new, mode)
            if "TimeoutError" in found.get("error", ""):
                return Trial("invalid", migration, found["error"])
            if "error" in found:
                return Trial("raises", migration, f"{mode}: {found['error']}")
            may_skip_branches = mode == "eager" and program.mentions(*CONTROL_FLOW)
            if not agree(expected["value"], found["value"], may_skip_branches):
                return Trial("wrong", migration, f"{mode}: {expected['value']} {found['value']}")
        # The last result is a forward value.
        return Trial("equal", migration, has_gradient=any(map(np.any, expected["value"][2][:-1])))


def agree(expected, found, none_may_be_zero):
    """A branch that is not taken gives zeros in a graph, and None eagerly."""
    if expected[0] != found[0] or len(expected[1]) != len(found[1]):
        return False
    for old, new in zip(_tensors(expected), _tensors(found), strict=True):
        if old is None or new is None:
            if old is not new and not (none_may_be_zero and not np.any(old) and not np.any(new)):
                return False
        elif old.shape != new.shape or not np.allclose(new, old, 0, 1e-9 * (1 + abs(old).max())):
            return False
    return True


def _tensors(result):
    _, missing, values = result
    remaining = iter(values)
    return [None if is_missing else np.array(next(remaining)) for is_missing in missing]
