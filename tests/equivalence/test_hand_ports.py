"""Ports that are written differently from the original, and originals that cannot be replayed.

In the program, lines that start with `-` are the original's and those with `+` the port's.
"""

import functools
import re

import pytest

from equivalence.reference import assert_matches_recording
from equivalence.summary import render
from equivalence.verify import Outcome

PROGRAM = """
import os
import numpy as np
import tensorflow.compat.v1 as tf
tf.enable_eager_execution()
tf.enable_resource_variables()
+tf.enable_control_flow_v2()

def run(fetches, feeds=None):
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return [session.run(fetches, feeds) for _ in range(3)][-1], session

def entropy():
    return np.float32(np.frombuffer(os.urandom(12), np.uint32) / 2**32 + 1)

def recorded(forward, *sources):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(sources)
        return tape, forward(*sources)

def tape_not_taken(x):
    tape, y = recorded(tf.sin, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]) if tf.executing_eagerly() else tf.gradients(y, x))

def indexed_twice(x):
    x = tf.stack([x])
    tape, y = recorded(tf.sin, x)
-    run(tf.gradients(y, x))[0][0][0]
+    run(tape.gradient(y, x))[0][0][0]

def merged(x):
    t = tf.random.normal([3])
    tape, y = recorded(tf.multiply, x, t)
-    y_x = tf.gradients(y, x)[0]
-    y_t = tf.gradients(y, t)[0]
+    y_x, y_t = tape.gradient(y, [x, t])
    run(y_x - y_t)

def called_again(x):
    model = lambda x: tf.sin(x * tf.random.uniform([3]))
    y = model(x)
-    run(tf.gradients(y, x))
+    tape, y = recorded(model, x)
+    run(tape.gradient(y, [x]))

def called_again_beside_the_first(x):
    model = lambda x: tf.sin(x * tf.random.uniform([3]))
    y = model(x)
-    run([y, tf.gradients(y, x)])
+    tape, again = recorded(model, x)
+    run([y, tape.gradient(again, [x])])

def created_in_another_order(x):
+    v = tf.Variable(tf.ones([3]))
    w = tf.Variable(2 * tf.ones([3]))
-    v = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda x: tf.sin(w * x) * v, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]))

def feeds_swapped(_):
    x, weights = tf.placeholder(tf.float32, [2]), tf.placeholder(tf.float32, [2])
    tape, y = recorded(tf.sin, x)
-    run(tf.gradients(y, x, weights), {x: [1, 2], weights: [3, 4]})
+    run(tape.gradient(y, [x], weights), {weights: [1, 2], x: [3, 4]})

def fed_otherwise(x):
    tape, y = recorded(tf.sin, x)
-    run(tf.gradients(y, x), {x: [1, 2, 3]})
+    run(tape.gradient(y, [x]), {x: [4, 5, 6]})

def guarded_update(x):
    w = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda w: w * x, w)
-    step = tf.gradients(y, w)[0]
+    step = tape.gradient(y, w)
    run(tf.group(tf.cond(tf.norm(step) < 99, lambda: w.assign_sub(step), lambda: w + 0)))

def guarded_update_reversed(x):
    w = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda w: w * x, w)
-    step = tf.gradients(y, w)[0]
+    step = -tape.gradient(y, w)
    run(tf.group(tf.cond(tf.norm(step) < 99, lambda: w.assign_sub(step), lambda: w + 0)))

def frozen_variable_trained(x):
    w, frozen = tf.Variable(tf.ones([3])), tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda w, frozen: w * x * frozen, w, frozen)
-    steps = tf.gradients(y, [w, frozen])[:1]
+    steps = tape.gradient(y, [w, frozen])
    run(tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(steps, [w, frozen])))

def with_an_effect_on_the_path(x):
    count = tf.Variable(0, use_resource=False)
    with tf.control_dependencies([count.assign_add(1)]):
        tape, y = recorded(lambda x: tf.sin(tf.sin(x)), x)
-    _, session = run(tf.gradients(y, x))
+    _, session = run(tape.gradient(y, [x]))
    assert session.run(count) == 3

def with_the_runs_own_draws(x):
    tape, y = recorded(tf.square, x)
-    (drawn, slope), _ = run([x, tf.gradients(y, x)[0]])
+    (drawn, slope), _ = run([x, tape.gradient(y, x)])
    assert np.allclose(slope, 2 * drawn)

def unrepeatable(x):
    w = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda x: tf.sin(x * w * entropy()), x)
-    slope = tf.gradients(y, x)[0]
+    slope = tape.gradient(y, x)
    run(tf.train.GradientDescentOptimizer(0.1).minimize(tf.nn.l2_loss(slope)))

def unrepeatable_with_a_lost_path(x):
    outside = tf.cos(x)
    tape, y = recorded(lambda x: tf.sin(x * entropy()) + outside, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]))

def unrepeatable_and_stopped_by_the_tape(x):
-    outside = tf.stop_gradient(tf.cos(x))
+    outside = tf.cos(x)
    tape, y = recorded(lambda x: tf.sin(x * entropy()) + outside, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]))

def unrepeatable_with_another_constant(x):
-    tape, y = recorded(lambda x: 2 * tf.sin(x * entropy()), x)
-    run(tf.gradients(y, x))
+    tape, y = recorded(lambda x: 3 * tf.sin(x * entropy()), x)
+    run(tape.gradient(y, [x]))

def unrepeatable_and_used_otherwise(x):
    tape, y = recorded(lambda x: tf.sin(x * entropy()), x)
-    run(x - tf.gradients(y, x)[0])
+    run(x + tape.gradient(y, x))

w, v = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0])

+def slope(forward, x):
+    with tf.GradientTape() as tape:
+        tape.watch(x)
+        y = forward(x)
+    return tape.gradient(y, x)

@tf.function
def update_reversed(x):
-    w.assign_sub(tf.gradients(tf.sin(x), x)[0])
+    w.assign_add(slope(tf.sin, x))

@tf.function
def through_one_helper(x):
-    first = tf.gradients(tf.sin(x), x)[0]
-    second = tf.gradients(tf.cos(x), x)[0]
+    first = slope(tf.sin, x)
+    second = slope(tf.cos, x)
    return v.assign_sub(first - second)

@tf.function
def used_otherwise_after_other_steps(x):
-    return x - tf.gradients(tf.sin(x), x)[0]
+    return x + slope(tf.sin, x)

def main(names):
    for name in names:
        scenario = globals()[name]
        if hasattr(scenario, "python_function"):
            for _ in range(5):
                scenario(tf.random.normal([2]))
        else:
            with tf.Graph().as_default():
                scenario(tf.random.normal([3]))
"""
# For each function, its outcome and words that its verdict must hold.
EXPECTED = {
    # Eager code is aligned by seeds, so it runs before the ports that add random ops.
    "update_reversed": (Outcome.MISMATCH, "the update of the variable"),
    "through_one_helper": (Outcome.MATCH, ""),
    "used_otherwise_after_other_steps": (Outcome.MISMATCH, "computed from the result"),
    "tape_not_taken": (Outcome.NOT_REACHED, "still calls tf.gradients"),
    "indexed_twice": (Outcome.MISMATCH, "row 0"),
    "merged": (Outcome.NOT_REACHED, "merges or splits"),
    "called_again": (Outcome.MATCH, ""),
    "called_again_beside_the_first": (Outcome.MISMATCH, "step 1"),
    "created_in_another_order": (Outcome.MATCH, ""),
    "feeds_swapped": (Outcome.MISMATCH, "step 1"),
    "fed_otherwise": (Outcome.MATCH, "on the original's feed"),
    "guarded_update": (Outcome.MATCH, ""),
    "guarded_update_reversed": (Outcome.MISMATCH, "the update of the variable"),
    "frozen_variable_trained": (Outcome.MISMATCH, "only the new version updates"),
    "with_an_effect_on_the_path": (Outcome.MATCH, ""),
    "with_the_runs_own_draws": (Outcome.MATCH, ""),
    "unrepeatable": (Outcome.MATCH, "decided by the twin"),
    "unrepeatable_with_a_lost_path": (Outcome.MISMATCH, "with the twin"),
    "unrepeatable_and_stopped_by_the_tape": (Outcome.NOISY, "differs from itself"),
    "unrepeatable_with_another_constant": (Outcome.NOISY, "differs from itself"),
    "unrepeatable_and_used_otherwise": (Outcome.NOISY, "differs from itself"),
}


def version(kept, dropped):
    return re.sub(rf"(?m)^[{kept}]|^[{dropped}].*\n", "", PROGRAM)


@pytest.fixture(scope="module")
def run(project_of):
    @functools.cache
    def verify(python):
        project = project_of(version("-", "+"))
        port = version("+", "-")
        command = [python, "-c", f"import port; port.main({list(EXPECTED)})"]
        return project, project.verify(port, command, emit_tests=project.root / "checks")

    return verify


@pytest.mark.parametrize("function", EXPECTED)
def test_a_hand_port_gets_its_verdict(run, python, function):
    project, verification = run(python)
    outcome, words = EXPECTED[function]
    verdicts = project.verdicts(verification, function)
    assert {verdict.outcome for verdict in verdicts} == {outcome}, render(verification)
    assert words in verdicts[0].detail


def test_what_the_twin_proves_can_be_kept_as_a_test(run, any_python, monkeypatch):
    monkeypatch.setenv("RETAPE_PYTHON", any_python)
    project, verification = run(any_python)
    assert "unrepeatable" in project.proved(verification), render(verification)
    (project.root / "port.py").write_text(version("+", "-"))
    assert_matches_recording(project.root / "checks/recorded_gradients")
