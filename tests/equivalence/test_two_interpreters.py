"""The fallbacks for an original that does not run on the new interpreter."""

import pytest

from equivalence.summary import render
from equivalence.verdicts import Outcome

PROGRAM = """
    import os
    import tensorflow.compat.v1 as tf
    assert os.environ["RUNTIME"] in {runtimes}
    tf.disable_eager_execution()
    x = tf.random.normal([3])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        sine, cosine = tf.sin(x), tf.cos(x)
    def right():
        return {right}
    def wrong():
        return {wrong}
    tf.Session().run([right(), wrong()])
"""


@pytest.fixture
def cross(project_of, quick, tmp_path):
    """Two scripts start one interpreter, and the program tells them apart."""
    for name in "old", "new":
        (tmp_path / name).write_text(f'#!/bin/sh\nRUNTIME={name} exec "{quick}" "$@"\n')
        (tmp_path / name).chmod(0o755)

    def verify(original_runs_on, port_runs_on):
        calls = {"right": "tf.gradients(sine, x)", "wrong": "tf.gradients(cosine, x)"}
        project = project_of(PROGRAM.format(runtimes=original_runs_on, **calls))
        port = PROGRAM.format(
            runtimes=port_runs_on, **dict.fromkeys(calls, "tape.gradient(sine, [x])")
        )
        pythons = {f"{name}_python": str(tmp_path / name) for name in ("old", "new")}
        return project.verify(port, ["python", "port.py"], **pythons)

    return verify


def outcomes(verdicts):
    return [verdict.outcome for verdict in verdicts]


def test_the_rewrite_is_then_compared_on_the_old_interpreter(cross):
    verification = cross(["old"], ["old", "new"])
    assert outcomes(verification.verdicts) == [Outcome.MATCH, Outcome.MISMATCH]
    assert outcomes(verification.upgrade) == [Outcome.MATCH, Outcome.MATCH]


def test_versions_that_share_no_interpreter_are_compared_directly(cross):
    verification = cross(["old"], ["new"])
    assert outcomes(verification.verdicts) == [Outcome.MATCH, Outcome.MISMATCH]
    assert "Neither version runs on the other's interpreter" in render(verification)
    assert not verification.upgrade


def test_a_port_that_fails_on_the_new_interpreter_too_is_not_proved(cross):
    verification = cross(["old"], ["old"])
    assert outcomes(verification.verdicts) == [Outcome.NEW_FAILS] * 2
    assert not verification.proved


def test_an_original_that_runs_on_neither_leaves_its_sites_unproved(cross):
    verification = cross([], ["old", "new"])
    assert outcomes(verification.verdicts) == [Outcome.ORIGINAL_FAILS] * 2
    assert "Proved 0 of 2" in render(verification)
