"""Ports that are written differently from the original, and originals that cannot be replayed.

In the program, lines that start with `-` are the original's and those with `+` the port's.
"""

import re

import pytest

from equivalence.reference import assert_matches_recording
from equivalence.summary import render
from equivalence.verdicts import Outcome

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

def other_in_training_only(x):
    training = tf.placeholder(tf.float32, [])
-    slope = tf.gradients(tf.sin(x) * (1 + training), x)
+    tape, y = recorded(lambda x: tf.sin(x) * (1 - training), x)
+    slope = tape.gradient(y, [x])
    _, session = run(slope, {training: 0})
    for value in 0, 1:
        session.run(slope, {training: value})

def other_on_larger_batches_only(_):
    x = tf.placeholder(tf.float32, [None])
-    slope = tf.gradients(tf.reduce_sum(x * x), x)
+    tape, y = recorded(lambda x: tf.reduce_mean(x * x), x)
+    slope = tape.gradient(y, [x])
    run(slope, {x: [2]})[1].run(slope, {x: [2, 3]})

def other_once_a_variable_flips(x):
    training = tf.Variable(False, trainable=False)
    flip, scale = training.assign(True), tf.cast(training, tf.float32)
-    slope = tf.gradients(tf.sin(x) * (1 + scale), x)
+    tape, y = recorded(lambda x: tf.sin(x) * (1 - scale), x)
+    slope = tape.gradient(y, [x])
    _, session = run(slope)
    for fetches in slope, flip, slope:
        session.run(fetches)

def averaged(x, name):
    mean = tf.Variable(tf.zeros([3]), trainable=False, name=name)
    return mean.assign_sub(0.1 * (mean - x)).op

def average_dropped(x):
    update = averaged(x, "mean")
    tape, y = recorded(tf.sin, x)
-    with tf.control_dependencies([update]):
-        slope = tf.gradients(y, x)
+    slope = tape.gradient(y, [x])
    run(slope)

def average_removed(x):
    tape, y = recorded(tf.sin, x)
-    run([tf.gradients(y, x), averaged(x, "mean")])
+    run([tape.gradient(y, [x])])

def average_renamed_and_run_apart(x):
    tape, y = recorded(tf.sin, x)
-    run([tf.gradients(y, x), averaged(x, "mean")])
+    update = averaged(x, "average")
+    run([tape.gradient(y, [x])])[1].run(update)

def follow(x, every, how):
    target = tf.Variable(tf.zeros([3]), trainable=False, name="target")
    copy = target.assign(x)
    tape, y = recorded(tf.sin, x)
    return tape, y, lambda slope: train_and_copy(slope, target, copy, every, how)

def train_and_copy(slope, target, copy, every, how):
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    session.run(copy)
    for step in range(1, 12):
        session.run(slope)
        if every and step % every == 0:
            session.run(copy) if how == "op" else target.load([1, 2, 3], session)

def target_only_copied_at_the_start(x):
-    tape, y, train = follow(x, 1, "op")
-    train(tf.gradients(y, x))
+    tape, y, train = follow(x, None, "op")
+    train(tape.gradient(y, [x]))

def rare_copy_dropped(x):
-    tape, y, train = follow(x, 5, "op")
-    train(tf.gradients(y, x))
+    tape, y, train = follow(x, None, "op")
+    train(tape.gradient(y, [x]))

def target_loaded_instead(x):
-    tape, y, train = follow(x, 1, "op")
-    train(tf.gradients(y, x))
+    tape, y, train = follow(x, 1, "load")
+    train(tape.gradient(y, [x]))

def one_result_is_still_zero(x):
    w = tf.Variable(0.0, name="idle")
    tape, y = recorded(lambda x: w * w + x * x, x)
-    run(tf.gradients(y, [x, w]))
+    run(tape.gradient(y, [x, w]))

def step_not_counted(x):
    w, step = tf.Variable(1.0), tf.Variable(0, name="step")
    tape, y = recorded(lambda x: w * x, x)
    descent = tf.train.GradientDescentOptimizer(0.1)
-    run(descent.apply_gradients([(tf.gradients(y, w)[0], w)], step))
+    run(descent.apply_gradients([(tape.gradient(y, w), w)]))

def minimized_alike(x):
    w = tf.Variable([1.0, 2.0, 3.0])
    tape, y = recorded(lambda x: tf.sin(w * x), x)
-    run(tf.train.AdamOptimizer(0.1).minimize(y + tf.gradients(y, x)[0]))
+    with tape:
+        loss = y + tape.gradient(y, x)
+    run(tf.train.AdamOptimizer(0.1).apply_gradients([(tape.gradient(loss, w), w)]))

def minimized_at_another_rate(x):
    w = tf.Variable([1.0, 2.0, 3.0])
    tape, y = recorded(lambda x: tf.sin(w * x), x)
-    run(tf.train.AdamOptimizer(0.1).minimize(tf.gradients(y, x)[0]))
+    run(tf.train.AdamOptimizer(0.2).minimize(tape.gradient(y, x)))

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

def guarded_optimizer(x):
    w = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda w: w * x, w)
-    steps = tf.gradients(y, [w])
+    steps = tape.gradient(y, [w])
    update = lambda: tf.train.MomentumOptimizer(0.1, 0.9).apply_gradients(zip(steps, [w]))
    run(tf.group(tf.cond(tf.norm(x) < 99, update, tf.no_op)))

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

def tiny_update_reversed(x):
    w = tf.Variable(100 * tf.ones([3]))
    tape, y = recorded(lambda w: w * x, w)
-    run(w.assign_sub(1e-7 * tf.gradients(y, w)[0]).op)
+    run(w.assign_add(1e-7 * tape.gradient(y, w)).op)

def fetched_after_an_update(x):
    w = tf.Variable(tf.ones([3]))
    tape, y = recorded(lambda w: w * x, w)
-    slope = tf.gradients(y, w)[0]
+    slope = tape.gradient(y, w)
    with tf.control_dependencies([w.assign_sub(slope)]):
-        moved = x - slope
+        moved = x + slope
    run(moved)

def other_forward_fetch(x):
    tape, y = recorded(tf.sin, x)
-    run([2 * y, tf.gradients(y, x)])
+    run([3 * y, tape.gradient(y, [x])])

def lost_path_that_adds_nothing_yet(x):
    w = tf.Variable(tf.zeros([3]))
-    tape, y = recorded(lambda w: tf.reduce_sum(w * x) + tf.nn.l2_loss(w), w)
-    run(tf.gradients(y, w))
+    decay = tf.nn.l2_loss(w)
+    tape, y = recorded(lambda w: tf.reduce_sum(w * x) + decay, w)
+    run(tape.gradient(y, [w]))

def stopped_by_leaving_the_tape(x):
-    outside = tf.stop_gradient(tf.sin(x))
+    outside = tf.sin(x)
    tape, y = recorded(lambda x: tf.sin(outside) * x, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]))

def dropped_stop_that_adds_nothing_yet(x):
-    tape, y = recorded(lambda x: tf.sin(x) + 0 * tf.stop_gradient(tf.exp(x)), x)
-    run(tf.gradients(y, x))
+    tape, y = recorded(lambda x: tf.sin(x) + 0 * tf.exp(x), x)
+    run(tape.gradient(y, [x]))

def stop_inside_a_branch(x):
    variance = lambda x: tf.cond(tf.norm(x) < 99, lambda: tf.nn.moments(x, [0])[1], lambda: x[0])
    tape, y = recorded(variance, x)
-    slope = tf.gradients(y, x)
+    slope = tape.gradient(y, [x])
    run(slope)

def dropped_weights_that_are_still_ones(x):
    weights = tf.placeholder(tf.float32, [3])
    tape, y = recorded(tf.sin, x)
-    run(tf.gradients(y, x, weights), {weights: np.ones(3)})
+    run(tape.gradient(y, [x]), {weights: np.ones(3)})

def weights_moved_into_the_target(x):
    weights = tf.random.normal([3])
-    run(tf.gradients(tf.sin(x), x, weights))
+    tape, y = recorded(lambda x: weights * tf.sin(x), x)
+    run(tape.gradient(y, [x]))

def dropped_clipping_that_is_not_needed_yet(x):
    tape, y = recorded(tf.sin, x)
-    run(x - tf.clip_by_norm(tf.gradients(y, x)[0], 50))
+    run(x - tape.gradient(y, x))

tf.RegisterGradient("Clipped")(lambda op, slope: tf.clip_by_value(slope, -5, 5))

def ignored_override_that_changes_nothing_yet(x):
    with x.graph.gradient_override_map({"Identity": "Clipped"}):
        tape, y = recorded(tf.identity, x)
-    run(tf.gradients(y, x))
+    run(tape.gradient(y, [x]))

def unrepeatable_and_computed_otherwise(x):
-    tape, y = recorded(lambda x: tf.sin(x * entropy()), x)
-    run(tf.gradients(y, x))
+    tape, y = recorded(lambda x: tf.sin(x * (2 * entropy())), x)
+    run(tape.gradient(y, [x]))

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

u, v, w = (tf.Variable([1.0, 2.0]) for _ in range(3))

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

@tf.function
def lost_path_in_a_function(x):
    idle = 0 * tf.cosh(x)
-    return tf.gradients(tf.sin(x) + idle, x)[0]
+    return slope(lambda x: tf.sin(x) + idle, x)

@tf.function
def tiny_step_reversed(x):
-    u.assign_sub(4e-6 * tf.gradients(x * x + 9 * x, x)[0] / 9)
+    u.assign_add(4e-6 * slope(lambda x: x * x + 9 * x, x) / 9)

is_late = tf.Variable(False)

@tf.function
def other_in_a_function_once_a_variable_flips(x):
    scale = tf.cast(is_late, tf.float32)
-    return tf.gradients(tf.sin(x), x)[0] * (1 + scale)
+    return slope(tf.sin, x) * (1 - scale)

@tf.function
def alike_in_a_function_once_a_variable_flips(x):
    scale = 1 + tf.cast(is_late, tf.float32)
-    return tf.gradients(tf.sin(x) * scale, x)[0]
+    return slope(lambda x: tf.sin(x) * scale, x)

rate, weights = tf.Variable(0.5), tf.Variable([1.0, 2.0])

@tf.function
def variable_made_a_constant(x):
-    return tf.gradients(tf.sin(x * weights), x)[0] * rate
+    return slope(lambda x: tf.sin(x * weights), x) * 0.5

-@tf.function
def made_eager_and_used_otherwise(x):
-    return x - tf.gradients(tf.sin(x), x)[0]
+    return x + slope(tf.sin, x)

def main(names):
    for name in names:
        os.environ["PYTEST_CURRENT_TEST"] = f"{name} (call)"
        scenario = globals()[name]
        if hasattr(scenario, "python_function") or "eager" in name:
            for step in range(3 if name == "tiny_step_reversed" else 5):
                is_late.assign("flips" in name and step == 4)
                scenario(tf.random.normal([2]))
        else:
            with tf.Graph().as_default():
                scenario(tf.random.normal([3]))
"""
# For each function, its outcome and words that its verdict must hold.
EXPECTED = {
    # Eager code is aligned by seeds, so it runs before the ports that add random ops.
    "tiny_step_reversed": (Outcome.MISMATCH, "in one step"),
    "update_reversed": (Outcome.MISMATCH, "the update of the variable"),
    "through_one_helper": (Outcome.MATCH, ""),
    "used_otherwise_after_other_steps": (Outcome.MISMATCH, "computed from the result"),
    "lost_path_in_a_function": (Outcome.MISMATCH, "differentiate: Cosh, Mul"),
    "other_in_a_function_once_a_variable_flips": (Outcome.MISMATCH, "computed from the result"),
    "alike_in_a_function_once_a_variable_flips": (Outcome.MATCH, ""),
    "variable_made_a_constant": (Outcome.MATCH, ""),
    "made_eager_and_used_otherwise": (Outcome.MISMATCH, "computed from the result"),
    "tape_not_taken": (Outcome.NOT_REACHED, "still calls tf.gradients"),
    "other_in_training_only": (Outcome.MISMATCH, "step 5"),
    "other_on_larger_batches_only": (Outcome.MISMATCH, "step 4"),
    "other_once_a_variable_flips": (Outcome.MISMATCH, "step 5"),
    "average_dropped": (Outcome.MISMATCH, "only the original updates the variable mean"),
    "average_removed": (Outcome.NOT_REACHED, "which the original updates, is gone"),
    "average_renamed_and_run_apart": (Outcome.MATCH, ""),
    "target_only_copied_at_the_start": (Outcome.MISMATCH, "only the original updates"),
    "rare_copy_dropped": (Outcome.NOT_REACHED, "updates the variable target after step 5"),
    "target_loaded_instead": (Outcome.MATCH, ""),
    "one_result_is_still_zero": (Outcome.MATCH, "only zeros in the gradient for idle"),
    "step_not_counted": (Outcome.MISMATCH, "the update of the variable step"),
    "minimized_alike": (Outcome.MATCH, ""),
    "minimized_at_another_rate": (Outcome.MATCH, ""),
    "indexed_twice": (Outcome.MISMATCH, "row 0"),
    "merged": (Outcome.NOT_REACHED, "merges or splits"),
    "called_again": (Outcome.MATCH, ""),
    "called_again_beside_the_first": (Outcome.MISMATCH, "step 1"),
    "created_in_another_order": (Outcome.MATCH, ""),
    "feeds_swapped": (Outcome.MISMATCH, "step 1"),
    "guarded_update": (Outcome.MATCH, ""),
    "guarded_update_reversed": (Outcome.MISMATCH, "the update of the variable"),
    "guarded_optimizer": (Outcome.MATCH, ""),
    "frozen_variable_trained": (Outcome.MISMATCH, "only the new version updates"),
    "with_an_effect_on_the_path": (Outcome.MATCH, ""),
    "with_the_runs_own_draws": (Outcome.MATCH, ""),
    "tiny_update_reversed": (Outcome.MISMATCH, "starting from zero"),
    "fetched_after_an_update": (Outcome.NOT_REACHED, "may race with an update"),
    "other_forward_fetch": (Outcome.MISMATCH, "fetched with it"),
    "lost_path_that_adds_nothing_yet": (Outcome.MISMATCH, "differentiate: L2Loss"),
    "stopped_by_leaving_the_tape": (Outcome.MATCH, ""),
    "dropped_stop_that_adds_nothing_yet": (Outcome.NOT_REACHED, "a stop_gradient is gone"),
    "stop_inside_a_branch": (Outcome.MATCH, ""),
    "dropped_weights_that_are_still_ones": (Outcome.NOT_REACHED, "grad_ys was dropped"),
    "weights_moved_into_the_target": (Outcome.MATCH, ""),
    "dropped_clipping_that_is_not_needed_yet": (Outcome.NOT_REACHED, "only the original clips"),
    "ignored_override_that_changes_nothing_yet": (Outcome.NOT_REACHED, "gradient_override_map"),
    "unrepeatable_and_computed_otherwise": (Outcome.NOISY, "differs from itself"),
    "unrepeatable_with_a_lost_path": (Outcome.MISMATCH, "with the twin"),
    "unrepeatable_and_stopped_by_the_tape": (Outcome.NOISY, "differs from itself"),
    "unrepeatable_with_another_constant": (Outcome.NOISY, "differs from itself"),
    "unrepeatable_and_used_otherwise": (Outcome.NOISY, "differs from itself"),
}


@pytest.mark.parametrize("function", EXPECTED)
def test_a_hand_port_gets_its_verdict(compare_sides, version, python, function):
    command = [python, "-c", f"import port; port.main({list(EXPECTED)})"]
    project, verification = compare_sides(f"hand ports on {version}", PROGRAM, command)
    project.assert_verdict(verification, function, *EXPECTED[function])
    if function.startswith("minimized"):
        [site] = project.verdicts(verification, function)
        [weights] = [v for v in verification.weight_gradients if v.site.line == site.site.line]
        assert (weights.outcome is Outcome.MATCH) == (function == "minimized_alike"), weights


UNREPEATABLE = """
import os
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
x, w = tf.random.normal([3]), tf.Variable(tf.ones([3]), use_resource=True)
-y = tf.sin(x * w * (1 + int.from_bytes(os.urandom(4), "big") / 2**30))
-slope = tf.gradients(y, x)[0]
+with tf.GradientTape() as tape:
+    tape.watch(x)
+    y = tf.sin(x * w * (1 + int.from_bytes(os.urandom(4), "big") / 2**30))
+slope = tape.gradient(y, x)
step = tf.train.GradientDescentOptimizer(0.1).minimize(tf.nn.l2_loss(slope))
session = tf.Session()
session.run(w.initializer)
session.run(step)
"""


def test_the_twin_proves_unchanged_code_and_that_can_be_kept_as_a_test(
    project_of, python, monkeypatch
):
    original, port = (
        re.sub(rf"(?m)^[{kept}]|^[{dropped}].*\n", "", UNREPEATABLE)
        for kept, dropped in ("-+", "+-")
    )
    project = project_of(original)
    verification = project.verify(port, [python, "port.py"], emit_tests=project.root / "checks")
    assert verification.ok, render(verification)
    assert "decided by the twin" in verification.verdicts[0].detail
    monkeypatch.setenv("RETAPE_PYTHON", python)
    (project.root / "port.py").write_text(port)
    assert_matches_recording(project.root / "checks/recorded_gradients")
