"""Rewrites beyond the corpus cases. Each is run, and must contain what makes it right."""

import textwrap

import pytest
from support import contents

HEADER = """\
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([0.3, -0.7, 1.1])
    w = tf.Variable([0.5, 1.5, -2.0])
"""
BODIES = {
    "a conversion gives back the same tensor": (
        """
        early = tf.sin(x)
        same = tf.convert_to_tensor(x)
        return tf.gradients(early * same, same)
        """,
        "tape.watch(x)",
    ),
    "a cast gives back the same variable": (
        """
        early = tf.sin(w)
        same = tf.cast(w, tf.float32)
        return tf.gradients(early * same, same)
        """,
        "        early = tf.sin(w)",
    ),
    "the target is the source": (
        "return tf.gradients(x, x), tf.gradients([x, x * x], x)",
        "watch(x)",
    ),
    "nothing connects them": ("return x, tf.gradients(tf.sin(w), x)", "tape.gradient"),
    "gradients as grad_ys may be None": (
        """
        y, z = tf.sin(x), tf.cos(x) + x
        upstream = tf.gradients(y * y, [y, z])
        return tf.gradients([y, z], x, upstream)
        """,
        "is None else",
    ),
    "v2 takes stop_gradients seventh": (
        """
        h = tf.sin(x)
        y = h * x
        return tf.compat.v2.gradients(y, x, None, "g", False, None, [h], "zero")
        """,
        "stop_recording",
    ),
    "a stop that cuts nothing is dropped": (
        "return tf.gradients(x * w, [x, w], stop_gradients=[x, w])",
        "tape.gradient(target, [x, w])",
    ),
    "a source of unknown kind": (
        """
        mean, variance = tf.nn.moments(x, [0])
        xs = tf.nest.pack_sequence_as([0, 0], [x, w])
        return mean, variance, tf.gradients(xs[0] * xs[1], xs)[0]
        """,
        "tf.nest.flatten(xs)",
    ),
    "one output of a split": (
        """
        left, right = tf.split(tf.concat([x, x * x], 0), 2)
        return tf.gradients(tf.sin(left) * right, left)
        """,
        "tape.watch(left)",
    ),
    "a dependency that takes three laps": (
        """
        p, q, r = tf.sin(x), tf.ones(3), tf.ones(3)
        for _ in range(int("5")):
            p, q, r = r, tf.cos(p), tf.tanh(q)
        return tf.gradients(p + q + r, x)
        """,
        "        p, q, r = tf.sin(x)",
    ),
    "a closure sees the tape": (
        """
        y = tf.sin(x) * x
        derive = lambda f: tf.gradients(f, x)[0]
        return derive(derive(y))
        """,
        "lambda f: tape.gradient(f, x)",
    ),
    "a cache returns an earlier tensor": (
        """
        import functools

        @functools.lru_cache(None)
        def features():
            return tf.sin(x)

        early = features()
        return early, tf.gradients(features() * x, x)
        """,
        "        early = features()",
    ),
    "layers make their variables in the block": (
        """
        layer = tf.keras.layers.Dense(2, kernel_initializer="ones")
        loss = tf.reduce_sum(tf.tanh(layer(x[None])))
        return tf.gradients(loss, layer.trainable_variables)
        """,
        "with tf.GradientTape() as tape",
    ),
    "a Hessian under a scope": (
        """
        y = tf.reduce_sum(tf.sin(x)) ** 2
        with tf.name_scope("curvature"):
            found = tf.hessians(y, x)
        return found
        """,
        "tape.jacobian",
    ),
    "semicolons and one-line suites": (
        """
        k = 2.0; y = tf.sin(k * x); z = y * x
        if k: g = tf.gradients(z, x)
        return g
        """,
        "        k = 2.0; y",
    ),
    "a string over several lines": (
        '''
        y = tf.sin(x)
        text = """a
          b"""
        y = y * float(len(text))
        return tf.gradients(y, x)
        ''',
        '"""a\n      b"""',
    ),
}


@pytest.mark.parametrize(("body", "expected"), BODIES.values(), ids=BODIES)
def test_one_body(body, expected, migrated, runner):
    old, new, result = migrated(HEADER + textwrap.indent(textwrap.dedent(body), "    ") + "\n")
    assert result.status == 0, result.err
    assert expected in (new / "main.py").read_text()
    runner.assert_same(old, new)


@pytest.mark.parametrize(
    ("header", "call"),
    [
        ("from tensorflow import *\nimport tensorflow as tf", "gradients"),
        ("import tensorflow as tf\nfrom tensorflow.compat import v1", "v1.gradients"),
        ("import tensorflow as tf\nderive = tf.gradients", "derive"),
        ("import tensorflow as tf\nfrom backend import grad", "grad"),
        ("from backend import tf", "tf.gradients"),
        ("import backend\nimport tensorflow as tf", "backend.tf.gradients"),
        (
            "import tensorflow as tf\nfrom tensorflow.python.ops import gradients_impl as g",
            "g.gradients",
        ),
    ],
)
def test_spellings(header, call, migrated, runner):
    main = f"{header}\n\ndef run():\n    x = tf.constant(2.0)\n    return {call}(x * x, x)\n"
    backend = "import tensorflow as tf\nfrom tensorflow import gradients as grad\n"
    old, new, result = migrated({"main.py": main, "backend.py": backend})
    assert "1 rewritten" in result.err
    runner.assert_same(old, new)


def test_tensorflow_is_imported_where_it_has_no_name(migrated, runner):
    old, new, result = migrated('''\
        """Doc."""
        from __future__ import division
        from tensorflow import constant, gradients

        def run():
            x = constant(2.0)
            return gradients(x * x, x)
        ''')
    assert result.status == 0
    assert b"division\nimport tensorflow as tf\n" in contents(new)["main.py"]
    runner.assert_same(old, new)


def test_what_only_shares_the_name_is_no_site(migrated):
    old, new, result = migrated("""
        import numpy as np
        import mesh as tf

        def gradients(y, x):
            return np.gradient(y, x)

        print(gradients([1, 2], 1), tf.gradients(1, 2), "tf.gradients(y, x)")
        """)
    assert (result.status, contents(new)) == (0, contents(old))
    assert "No legacy" in result.err


SESSION = """
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
x = tf.placeholder(tf.float32, [1, 3])
{}
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(grads, {{x: [[0.3, -0.7, 1.1]]}}))
"""


@pytest.mark.parametrize(
    ("body", "present", "absent"),
    [
        ("w = tf.Variable(2.0)\ngrads = tf.gradients(w * x, x)", "tape.watch(x)", "enable_"),
        (
            "w = tf.Variable(2.0, use_resource=True)\ngrads = tf.gradients(w * x, w)",
            "tape.watch(w)",
            "enable_",
        ),
        (
            "w = tf.Variable(2.0)\ny = w * x\n"
            "grads = tf.gradients(y * x, [x, y], gate_gradients=True)",
            "tf.tuple(tape.gradient",
            "gate_gradients",
        ),
        (
            "y = tf.layers.batch_normalization(x)\n"
            "grads = tf.gradients(y * y, tf.global_variables())",
            "variable_creator_scope",
            "control_flow",
        ),
    ],
    ids=["tensor source", "resource variable", "gating", "frozen layer variables"],
)
def test_session_scripts(body, present, absent, migrated, runner, tf1_runner):
    old, new, result = migrated(SESSION.format(body))
    text = (new / "main.py").read_text()
    assert result.status == 0 and present in text and absent not in text, text
    runner.assert_same(old, new)
    tf1_runner.assert_same(old, new)
