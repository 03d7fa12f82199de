"""`python NOTEBOOK.ipynb` as the command."""

import json

import pytest
from support import retape, write

START = """\
%matplotlib inline
!pip install nothing
get_ipython().run_line_magic("load_ext", "autoreload")
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
x = tf.constant([float(open("beside.txt").read()), 0.9])
"""
SLOPE = """\
from __future__ import division
# a comment, which the script does not have
y = tf.sin(x) * x
slope = tf.gradients(y,
                     x)[0]
display(tf.Session().run(slope))
"""
IDLE = """\
def never():
    z = tf.ones([2])
    y = z * z
    print(tf.gradients(y, z))
"""


def project(root, *sources):
    cells = [{"cell_type": "markdown", "source": "# Title"}]
    cells += [{"cell_type": "code", "source": source} for source in (START, *sources)]
    notebook = json.dumps({"cells": cells, "nbformat": 4})
    return write(root, {"sub/study.ipynb": notebook, "sub/beside.txt": "0.3"})


def test_only_the_calls_that_the_notebook_runs_are_proved_and_written(tmp_path, quick):
    root, report = project(tmp_path / "old", SLOPE, IDLE), tmp_path / "report.json"
    result = retape("migrate", "--write", root, "--report", report, "--", quick, "sub/study.ipynb")
    assert "match              sub/study.ipynb:cell 3:4:9" in result.err, result.err
    sites = json.loads(report.read_text())["sites"]
    assert [(s["applied"], s["verdict"]["result"]) for s in sites] == [
        (True, "match"),
        (False, "not reached"),
    ]
    cells = json.loads((root / "sub/study.ipynb").read_text())["cells"]
    assert [cell["source"] for cell in cells[1::2]] == [START, IDLE]
    assert "tape.gradient(" in cells[2]["source"]


def test_a_wrong_port_of_a_notebook_is_a_mismatch(tmp_path, quick):
    taped = "with tf.GradientTape() as tape:\n    tape.watch(x)\n    y = s * x"
    port = SLOPE.replace("y = tf.sin(x) * x", f"s = tf.sin(x)\n{taped}")
    port = port.replace("tf.gradients(", "tape.gradient(").replace("x)[0]", "x)")
    trees = project(tmp_path / "old", SLOPE), project(tmp_path / "new", port)
    result = retape("verify", *trees, "--", quick, "sub/study.ipynb")
    assert b"mismatch           sub/study.ipynb:cell 3:4:9" in result.out, result.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--", "python", "missing.ipynb"], "cannot run missing.ipynb"),
        (["--", "python", "../outside.ipynb"], "is not inside"),
        (["--emit-tests", "checks", "--", "python", "sub/study.ipynb"], "give it a script"),
    ],
)
def test_a_notebook_that_cannot_be_run_is_an_error(words, message, tmp_path):
    result = retape("verify", project(tmp_path, SLOPE), *words)
    assert result.status == 2 and message in result.err
