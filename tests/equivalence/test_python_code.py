"""Ports whose gradients are right, and whose Python code around them may not be.

In the program, lines that start with `-` are the original's and those with `+` the port's.
"""

import pytest

from equivalence.sameness import has_same_code
from equivalence.scratch import Tree
from equivalence.verdicts import Outcome

PROGRAM = """
import os, threading, time
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
tf.enable_resource_variables()

def forward(x, spread=0.5):
    w = tf.Variable(tf.random.normal([3], stddev=spread))
    with tf.GradientTape() as tape:
        tape.watch(x)
        return w, tape, tf.sin(w * x)

def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session.run

def written_otherwise(x):
    w, tape, y = forward(x)
-    slope = tf.gradients(y, x)[0]
+    slope = tape.gradient(y, x)
    run, point = started(), np.random.rand(3)
    for step in range(5):
-        point = point - 0.1 * run(slope, {x: point})
+        point -= run(slope, {x: point}) / 10
        print("step", step, point, "took", time.time() % 1)

def ascends_instead(x):
    w, tape, y = forward(x)
-    slope, sign = tf.gradients(y, x)[0], -1
+    slope, sign = tape.gradient(y, x), 1
    run, point = started(), np.random.rand(3)
    for _ in range(3):
        point += sign * run(slope, {x: point})

def applies_another_step(x):
    w, tape, y = forward(x)
-    slope, rate = tf.gradients(y, w)[0], 0.1
+    slope, rate = tape.gradient(y, w), 0.2
    step = tf.placeholder(tf.float32, [3])
    update, run = w.assign_sub(step).op, started()
    run(update, {step: rate * run(slope, {x: [1, 2, 3]})})

def prints_another_map(x):
    w, tape, y = forward(x)
-    print("saliency", np.abs(started()(tf.gradients(y, x)[0], {x: [1, 2, 3]})).max())
+    print("saliency", np.abs(started()(tape.gradient(y, x), {x: [1, 2, 3]})).max() * 2)

def prints_them_swapped(x):
    w, tape, y = forward(x)
-    for_x, for_w = started()(tf.gradients(y, [x, w]), {x: [1, 2, 3]})
+    for_w, for_x = started()(tape.gradient(y, [x, w]), {x: [1, 2, 3]})
    print(for_x)
    print(for_w)

def saves_another_map(x):
    w, tape, y = forward(x)
-    np.save("map", started()(tf.gradients(y, x)[0], {x: [1, 2, 3]}))
+    np.save("map", -started()(tape.gradient(y, x), {x: [1, 2, 3]}))

def feeds_other_data(x):
    w, tape, y = forward(x)
-    started()(tf.gradients(y, x), {x: np.random.rand(3) / 255})
+    started()(tape.gradient(y, [x]), {x: np.random.rand(3)})

def feeds_what_cannot_be_seeded(x):
    w, tape, y = forward(x)
-    started()(tf.gradients(y, x), {x: np.frombuffer(os.urandom(12), np.uint32) / 2**32})
+    started()(tape.gradient(y, [x]), {x: np.frombuffer(os.urandom(12), np.uint32) / 2**32})

def reads_other_batches(_):
-    data = tf.data.Dataset.from_tensors([1.0, 2.0, 3.0]).repeat().map(tf.sqrt)
+    data = tf.data.Dataset.from_tensors([1.0, 2.0, 3.0]).repeat()
    x = tf.data.make_one_shot_iterator(data).get_next()
    w, tape, y = forward(x)
-    started()(tf.gradients(y, w))
+    started()(tape.gradient(y, [w]))

def reads_each_batch_once(_):
    data = tf.data.Dataset.range(1, 3).map(lambda n: (tf.fill([3], tf.to_float(n)), n))
    x, number = tf.data.make_one_shot_iterator(data).get_next()
    w, tape, y = forward(x)
-    slope = tf.gradients(y, w)[0]
+    slope = tape.gradient(y, w)
    run, seen = started(), []
    try:
        while True:
            seen.append(run([number, slope])[0])
    except tf.errors.OutOfRangeError:
        assert seen == [1, 2]

def starts_from_other_weights(x):
-    w, tape, y = forward(x)
-    started()(tf.gradients(y, x), {x: [1, 2, 3]})
+    w, tape, y = forward(x, spread=5.0)
+    started()(tape.gradient(y, [x]), {x: [1, 2, 3]})

def forgets_to_load_weights(x):
    w, tape, y = forward(x)
    run = started()
-    run(w.assign([1, 2, 3]).op)
-    run(tf.gradients(y, x), {x: [1, 2, 3]})
+    run(tape.gradient(y, [x]), {x: [1, 2, 3]})

def restores_weights_that_rounding_has_moved(_):
    w = tf.Variable([0.3, 0.4, 0.6], name="w")
-    slope = tf.gradients(3.9 * (w * w / 2 - w * w * w / 3), w)[0]
+    with tf.GradientTape() as tape:
+        y = w * w * (1.95 - 1.3 * w)
+    slope = tape.gradient(y, w)
    chaotic_step, run = w.assign(slope).op, started()
    for _ in range(80):
        run(chaotic_step)
    tf.train.Saver().save(run.__self__, "./model")
    with tf.Graph().as_default(), tf.Session() as session:
        w = tf.Variable(tf.zeros([3]), name="w")
        tf.train.Saver().restore(session, "./model")
        with tf.GradientTape() as tape:
            y = tf.sin(w)
-        session.run(tf.gradients(y, w))
+        session.run(tape.gradient(y, [w]))

def reads_a_queue(_):
    x = tf.train.shuffle_batch([tf.random.normal([3])], 4, 50, 10, num_threads=2)
    w, tape, y = forward(x)
-    slope = tf.gradients(y, w)[0]
+    slope = tape.gradient(y, w)
    with tf.train.MonitoredSession() as session:
        for _ in range(5):
            print(session.run(slope))

def trains_in_threads(x):
    w, tape, y = forward(x)
-    step = w.assign_sub(0.1 * tf.gradients(y, w)[0])
+    step = w.assign_sub(0.1 * tape.gradient(y, w))
    run = started()
    train = lambda: [run(step, {x: np.random.rand(3)}) for _ in range(5)]
    workers = [threading.Thread(target=train) for _ in range(3)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, workers))

def draws_other_weights_alike(x):
+    tf.random.normal([3])
    w, tape, y = forward(x)
-    print(started()(tf.gradients(y, x), {x: [1, 2, 3]}))
+    print(started()(tape.gradient(y, [x]), {x: [1, 2, 3]}))

def draws_other_weights_otherwise(x):
+    tf.random.normal([3])
-    w, tape, y = forward(x)
-    started()(tf.gradients(y, x), {x: [1, 2, 3]})
+    w, tape, y = forward(x, spread=5.0)
+    started()(tape.gradient(y, [x]), {x: [1, 2, 3]})

def draws_other_batches_alike(x):
+    np.random.rand()
    w, tape, y = forward(x)
-    started()(tf.gradients(y, x), {x: np.random.rand(3)})
+    started()(tape.gradient(y, [x]), {x: np.random.rand(3)})

def main(names):
    for name in names:
        os.environ["PYTEST_CURRENT_TEST"] = f"{name} (call)"
        with tf.Graph().as_default():
            globals()[name](tf.placeholder(tf.float32, [3]))
"""
# In order: the last three leave the two runs' generators out of step.
EXPECTED = {
    "written_otherwise": (Outcome.MATCH, ""),
    "ascends_instead": (Outcome.MISMATCH, "feeds other values"),
    "applies_another_step": (Outcome.MISMATCH, "feeds other values"),
    "prints_another_map": (Outcome.MISMATCH, "prints other numbers"),
    "prints_them_swapped": (Outcome.MISMATCH, "prints other numbers"),
    "saves_another_map": (Outcome.MISMATCH, "saves other values"),
    "feeds_other_data": (Outcome.MISMATCH, "feeds other values"),
    "feeds_what_cannot_be_seeded": (Outcome.MATCH, "varies from run to run"),
    "reads_other_batches": (Outcome.MISMATCH, "reads another batch"),
    "reads_each_batch_once": (Outcome.MATCH, ""),
    "starts_from_other_weights": (Outcome.MISMATCH, "before any training"),
    "forgets_to_load_weights": (Outcome.MISMATCH, "before any training"),
    "restores_weights_that_rounding_has_moved": (Outcome.MATCH, ""),
    "reads_a_queue": (Outcome.MATCH, ""),
    "trains_in_threads": (Outcome.MATCH, ""),
    "draws_other_weights_alike": (Outcome.MATCH, ""),
    "draws_other_weights_otherwise": (Outcome.NOISY, "before any training"),
    "draws_other_batches_alike": (Outcome.MATCH, "on the original's feed"),
}


@pytest.mark.parametrize("function", EXPECTED)
def test_a_port_gets_its_verdict(compare_sides, version, python, function):
    command = [python, "-c", f"import port; port.main({list(EXPECTED)})"]
    project, verification = compare_sides(f"python code on {version}", PROGRAM, command)
    project.assert_verdict(verification, function, *EXPECTED[function])


LEGACY = "def f(x, y):\n    return x - tf.gradients(y, x)[0]\ny = g(x)\nf(x, y)\n"
TAPED = """tf.enable_resource_variables()
def f(x, y, *, tape):
    return x - tape.gradient(y, x)
with tf.GradientTape() as tape:  # a comment
    tape.watch(x)
    y = g(x)
f(x, y, tape=tape)
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"main.py": TAPED}, True),
        ({"main.py": TAPED.replace("*, tape", "tape=None").replace("t(y, x", "t(target=y")}, True),
        (
            {"main.py": f"a.tape = GradientTape()\nwith a.tape:\n if a: tape.watch(x)\n{TAPED}"},
            True,
        ),
        ({"main.py": f"tape = x.pop()\n{TAPED}"}, False),
        ({"main.py": TAPED.replace("x - ", "x + ")}, False),
        ({"main.py": TAPED.replace("(y, x)", "(y, x)[0]")}, False),
        ({"main.py": TAPED + "def"}, False),
        ({"main.py": TAPED, "settings.ini": "rate = 2"}, False),
        ({"main.py": TAPED, "added.py": ""}, False),
    ],
)
def test_only_tapes_leave_the_code_the_same(tmp_path, files, expected):
    before = {"main.py": LEGACY, "settings.ini": "rate = 1"}
    for side, texts in {"old": before, "new": before | files}.items():
        (tmp_path / side).mkdir()
        for name, text in texts.items():
            (tmp_path / side / name).write_text(text)
    assert has_same_code(Tree(tmp_path / "old"), Tree(tmp_path / "new"), {}) is expected
