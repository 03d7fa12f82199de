"""K.gradients and K.function against a sub-model under a tape, with nothing seeded.

In the program, lines that start with `-` are the original's and those with `+` the port's.
"""

import os
import sys

import pytest

from equivalence.summary import render
from equivalence.verdicts import Outcome

PROGRAM = """
import os
import numpy as np
import tensorflow as tf
keras, K = tf.keras, tf.keras.backend
if os.environ.get("STANDALONE_KERAS"):
    import keras
    K = keras.backend
mode = lambda training: {"training": training}
if getattr(keras, "__version__", "") == "2.2.4":  # its models take no such argument
    K.set_learning_phase(0)
    mode = lambda training: {}
+    tf.compat.v1.enable_resource_variables()
-tf.compat.v1.disable_eager_execution()
+STYLE = os.environ["STYLE"]
+if STYLE == "graph":
+    tf.compat.v1.disable_eager_execution()
+
+def function(inputs, compute):
+    specs = [tf.TensorSpec(x.shape, x.dtype) for x in inputs]
+    if not tf.executing_eagerly():
+        feeds = [tf.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]
+        return K.function(feeds, compute(*feeds))
+    if STYLE != "eager":
+        wrap = tf.function if STYLE == "function" else tf.compat.v1.wrap_function
+        compute = wrap(compute, specs)
+    def call(arrays):
+        return [y.numpy() for y in compute(*(tf.constant(a, tf.float32) for a in arrays))]
+    return call

def network():
    layers = keras.layers
    x = keras.Input((4,))
    hidden = layers.Dense(5, activation="tanh")(x)
    top = layers.Dense(5, activation="softplus", name="top")(layers.Dropout(0.5)(hidden))
    return keras.Model(x, layers.Dense(3)(layers.BatchNormalization()(top)))

def class_map(model, fault):
    batch = np.random.rand(2, 4)
    label = int(model.predict(batch, verbose=0)[0].argmax())
    maps = model.get_layer("top").output
+    probe = keras.Model(model.input, [maps, model.output])
-    grads = K.gradients(tf.tanh(model.output[:, label]), maps)[0]
-    fetch = K.function([model.input], [tf.reduce_mean(grads, axis=0), maps[0]])
+    def compute(x):
+        with tf.GradientTape() as tape:
+            tape.watch(x)
+            maps, output = probe(x, **mode(fault == "training"))
+            score = tf.tanh(output[:, label])
+        pool = tf.reduce_sum if fault == "pooling" else tf.reduce_mean
+        return [pool(tape.gradient(score, maps), axis=0), maps[int(fault == "maps")]]
+    fetch = function([model.input], compute)
    weights, values = fetch([batch])
-    print("map", weights * values)
+    print("map", weights + values if fault == "sum" else weights * values)

def ascent(model, fault):
    for unit in range(2):
-        level = tf.reduce_mean(model.output[:, unit])
-        grads = K.gradients(level, model.input)[0]
-        climb = K.function([model.input], [level, grads / tf.norm(grads)])
+        def compute(x):
+            with tf.GradientTape() as tape:
+                tape.watch(x)
+                output = model(x, **mode(False))
+                level = tf.reduce_mean(output[:, 0 if fault == "second unit" else unit])
+            grads = tape.gradient(level, x)
+            return [level, grads if fault == "norm" else grads / tf.norm(grads)]
+        climb = function(model.inputs, compute)
        pattern = np.random.rand(1, 4)
        for _ in range(5):
            pattern += 0.1 * climb([pattern])[1]

def descent(model, fault):
-    labels = K.placeholder((None, 3))
-    loss = tf.reduce_mean(tf.square(model.output - labels))
-    slopes = K.function([labels, model.input], K.gradients(loss, model.trainable_weights))
+    def compute(labels, x):
+        with tf.GradientTape() as tape:
+            loss = tf.reduce_mean(tf.square(model(x, **mode(False)) - labels))
+        return tape.gradient(loss, model.trainable_weights)
+    slopes = function([model.output, model.input], compute)
    for _ in range(3):
        steps = slopes([np.random.rand(6, 3), np.random.rand(6, 4)])
        first = model.layers[1]
        rate = 0.1
+        rate = -rate if fault == "rate" else rate
        first.set_weights([w - rate * g for w, g in zip(first.get_weights(), steps)])

def main(faults):
    for scenario, fault in zip([descent, class_map, ascent], faults):
        scenario(network(), fault)
"""
RIGHT = ["", "", ""]
FAULTS = [
    ["rate", "training", "second unit"],
    ["rate", "pooling", "norm"],
    ["rate", "maps", "norm"],
]


@pytest.fixture
def verify(compare_sides, request, monkeypatch):
    def run(python, style, faults, **options):
        monkeypatch.setenv("STYLE", style)
        command = [python, "-c", f"import port; port.main({faults})"]
        return compare_sides(request.node.name, PROGRAM, command, **options)[1]

    return run


def assert_all(verification, outcome):
    assert [v.outcome for v in verification.verdicts] == [outcome] * 3, render(verification)


def test_a_right_port_is_proved_in_a_graph(verify, python):
    assert_all(verification := verify(python, "graph", RIGHT), Outcome.MATCH)
    assert verification.ok, render(verification)


def test_standalone_keras_2_is_verified_on_tf1(verify, warm, tf1_python, monkeypatch):
    monkeypatch.setenv("STANDALONE_KERAS", "1")
    verification = verify(warm(tf1_python), "graph", ["", "pooling", ""])
    outcomes = [verdict.outcome for verdict in verification.verdicts]
    assert outcomes == [Outcome.MISMATCH, Outcome.MATCH, Outcome.MATCH], render(verification)


@pytest.mark.parametrize("style", ["eager", "function", "wrapped"])
def test_a_right_port_is_proved_eagerly(verify, tf2, style):
    assert_all(verification := verify(tf2, style, RIGHT), Outcome.MATCH)
    assert verification.ok, render(verification)
    assert [verdict.evaluations for verdict in verification.verdicts] == [1, 6, 3]


def test_planted_faults_are_mismatches_in_a_graph(verify, quick):
    assert_all(verify(quick, "graph", FAULTS[2]), Outcome.MISMATCH)


@pytest.mark.parametrize(
    ("style", "faults"), list(zip(["function", "eager", "wrapped"], FAULTS, strict=True))
)
def test_planted_faults_are_mismatches_eagerly(verify, tf2, style, faults):
    assert_all(verify(tf2, style, faults), Outcome.MISMATCH)


def test_python_is_followed_past_a_prediction_that_eager_code_hides(verify, tf2):
    verification = verify(tf2, "eager", ["", "sum"])
    assert verification.verdicts[0].outcome is Outcome.NOISY, render(verification)
    assert "prints other numbers" in verification.verdicts[0].detail


def test_keras_2_on_tf1_is_replayed_into_keras_3(verify, warm, tf1_python, tmp_path):
    keras_3 = tmp_path / "python"
    settings = "TF_USE_LEGACY_KERAS=0 STANDALONE_KERAS=1 KERAS_BACKEND=tensorflow"
    keras_3.write_text(f'#!/bin/sh\n{settings} exec "{sys.executable}" "$@"\n')
    os.chmod(keras_3, 0o755)
    pythons = {"old_python": warm(tf1_python), "new_python": str(keras_3)}
    verification = verify("python", "wrapped", RIGHT, **pythons)
    assert verification.ok, render(verification)
    assert [v.outcome for v in verification.upgrade] == [Outcome.MATCH] * 3, render(verification)


PHASES = """
import numpy as np
import tensorflow as tf
from tensorflow.keras import backend as K, layers
tf.compat.v1.disable_eager_execution()
x = tf.keras.Input((3,))

+def for_each_phase(model, last_is_training=True):
+    def build(training):
+        x, wanted = (tf.compat.v1.placeholder(tf.float32, (None, size)) for size in (3, 2))
+        with tf.GradientTape() as tape:
+            tape.watch(x)
+            loss = K.square(model(x, training=training and last_is_training) - wanted)
+        return K.function([x, wanted], tape.gradient(loss, [x]))
+    functions = [build(training) for training in (False, True)]
+    return lambda given: functions[given[-1]](given[:-1])

def prepare(layer):
    model, wanted = tf.keras.Model(x, layers.Dense(2)(layer(x))), K.placeholder((None, 2))
    return model, K.square(model.output - wanted), [x, wanted, K.learning_phase()]

def normalised():
    model, loss, feeds = prepare(layers.BatchNormalization())
-    return K.function(feeds, K.gradients(loss, [x]))
+    return for_each_phase(model)

def never_in_training():
    model, loss, feeds = prepare(layers.BatchNormalization())
-    return K.function(feeds, K.gradients(loss, [x]))
+    return for_each_phase(model, last_is_training=False)

def with_dropout():
    model, loss, feeds = prepare(layers.Dropout(0.5))
-    return K.function(feeds, K.gradients(loss, [x]))
+    return for_each_phase(model)

for function in normalised(), never_in_training(), with_dropout():
    for phase in 1, 0, 1:
        function([np.random.randn(4, 3), np.random.randn(4, 2), phase])
"""


def test_a_port_may_build_a_call_for_each_learning_phase(compare_sides, quick):
    _, verification = compare_sides("phases", PHASES, [quick, "port.py"])
    outcomes = [verdict.outcome for verdict in verification.verdicts]
    assert outcomes == [Outcome.MATCH, Outcome.MISMATCH, Outcome.NOISY], render(verification)
