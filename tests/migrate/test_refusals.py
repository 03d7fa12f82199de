"""What cannot be shown to be right is left alone, and named."""

import re

import pytest
from support import contents

V1 = "import tensorflow as tf\nx = tf.placeholder(tf.float32, [3])\n"
FUNCTION = "import tensorflow as tf\n"
CASES = [
    ("RT101", FUNCTION + "def f(x, gate):\n    return tf.gradients(tf.sin(x) * gate, x)"),
    ("RT102", FUNCTION + "def f(y, x):\n    return tf.gradients(y, x)"),
    ("RT112", V1 + "import json\nk = json.loads('{}')\ng = tf.gradients(x * x, x, **k)"),
    ("RT112", V1 + "y = x * x if input() else tf.Variable(1.0)\ng = tf.gradients(y, x)"),
    ("RT215", V1 + "options = {'grad_ys': x}\ng = tf.gradients(x * x, x, **options)"),
    ("RT103", V1 + "import zoo\ng = tf.gradients(zoo.network(x), x)"),
    (
        "RT104",
        V1 + "def f(k):\n    return tf.gradients(tf.layers.dense(k, 1), tf.trainable_variables())",
    ),
    ("RT105", V1 + "w = tf.Variable(1.0)\ng = tf.gradients(w * x, w)\ntf.Session().run(g, {w: 2})"),
    (
        "RT105",
        V1 + "y = tf.map_fn(tf.sin, x)\ntf.Session().run(y)\ng = tf.gradients(y, x)",
    ),
    (
        "RT105",
        {
            "main.py": V1
            + "w = tf.Variable(1.0, name='w')\ng = tf.gradients(w * x, w)\ntf.train.Saver()",
            "show.py": FUNCTION + "tf.train.import_meta_graph('m.meta')\ntf.Session().run('w:0')",
        },
    ),
    ("RT105", V1 + "b = tf.Variable(1.0)\ny = x + b if b else x\ng = tf.gradients(y, b)"),
    (
        "RT105",
        V1 + "w = tf.Variable(1.0)\ng = tf.gradients(w * x, w)\nprint(w.dtype._is_ref_dtype)",
    ),
    ("RT106", V1 + "def f(v):\n    return tf.gradients(tf.sin(v), v)"),
    ("RT107", V1 + "g = tf.gradients(x * x, x)\ny = 2 * x\ntf.Session().run('mul_1:0')"),
    ("RT110", V1 + "y = tf.py_func(print, [], tf.float32)\ng = tf.gradients(y, x)"),
    ("RT203", V1 + "tf.square(x)\ng = tf.gradients(x * x.consumers()[0].outputs[0], x)"),
    ("RT203", V1 + "y = tf.get_default_graph().get_tensor_by_name('y:0')\ng = tf.gradients(y, x)"),
    (
        "RT204",
        FUNCTION + "m = tf.keras.models.load_model('m')\ng = tf.gradients(m.output, m.input)",
    ),
    ("RT204", "import keras.backend as K\ndef f(y, x):\n    return K.gradients(y, x)"),
    (
        "RT205",
        V1 + "def f():\n    y = x * x\n    yield 1\n    yield tf.gradients(y * y, x)\nlist(f())",
    ),
    (
        "RT208",
        V1 + "w = tf.get_variable('w', [3], regularizer=tf.nn.l2_loss)\n"
        "g = tf.gradients(tf.losses.get_regularization_loss(), w)",
    ),
    (
        "RT212",
        V1 + "y, ends = tf.contrib.slim.nets.vgg.vgg_16(x)\ng = tf.gradients(y, ends['conv5'])",
    ),
    ("RT212", V1 + "w = tf.Variable(1.0)\ny = w * w\nv = w.value()\ng = tf.gradients(y * v, v)"),
    ("RT213", V1 + "y = x * x\ng = tf.map_fn(lambda row: tf.gradients(y * row, x)[0], x)"),
    (
        "RT214",
        V1 + "h = tf.sin(x)\nalso = [h * 2]\ng = tf.gradients(also[0] * h, x, stop_gradients=also)",
    ),
    ("RT215", V1 + "pair = x * x, x\ng = tf.gradients(*pair)"),
    ("RT215", V1 + "g = tf.gradients(x * x, x, [[1.0, 2.0, 3.0]])"),
    ("RT216", V1 + "def f(derive):\n    return derive(x * x, x)\nf(tf.gradients)"),
    (
        "RT216",
        V1 + "import mine\ntf.__dict__['gradients'] = mine.cheap\ng = tf.gradients(x * x, x)",
    ),
    ("RT217", V1 + "def f():\n    return 1\n    return tf.gradients(x * x, x)"),
    ("RT218", V1 + "def f(): return tf.gradients(x * x, x)\nf()"),
    (
        "RT220",
        {
            "main.py": FUNCTION + "from net import w\ng = tf.gradients(w * w, w)",
            "net.py": "import tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"
            "w = tf.Variable(1.0, **{})",
        },
    ),
]


@pytest.mark.parametrize(("code", "files"), CASES, ids=[code for code, _ in CASES])
def test_is_left_with_its_code_place_and_next_step(code, files, migrated):
    old, new, result = migrated(files)
    assert result.status == 1
    assert re.search(rf"main\.py:\d+:\d+: {code} (manual|needs proof): ", result.err), result.err
    assert "next: " in result.err
    assert contents(new) == contents(old)


@pytest.mark.parametrize(("code", "files"), CASES, ids=[code for code, _ in CASES])
def test_unsafe_applies_just_what_needs_proof(code, files, migrated):
    old, new, result = migrated(files, "--unsafe")
    needs_proof = code.startswith("RT1")
    assert (contents(new) != contents(old)) == needs_proof
    assert result.status == (not needs_proof)


def test_a_second_derivative_of_a_loop_is_left_where_tf1_may_run_it(migrated):
    _, new, result = migrated(
        V1 + "y = tf.map_fn(tf.sin, x)\ng = tf.gradients(y, x)[0]\nh = tf.gradients(g, x)"
    )
    assert "RT209" in result.codes
    assert "h = tf.gradients(g, x)" in (new / "main.py").read_text()


def test_a_tape_does_not_cross_the_gradient_of_an_outside_callers_graph(migrated):
    old, new, result = migrated(
        FUNCTION + "def forward_mode(y, x):\n    dummy = tf.ones_like(y)\n"
        "    return tf.gradients(tf.gradients(y, x, dummy), dummy)"
    )
    assert result.codes == {"RT102", "RT108"}
    assert contents(new) == contents(old)


def test_a_program_past_the_budget_needs_proof(migrated):
    doubling = "".join(f"def f{n}(v):\n    return f{n + 1}(f{n + 1}(v))\n" for n in range(30))
    old, new, result = migrated(
        V1
        + doubling
        + "def f30(v):\n    return v\nw = tf.Variable(1.0)\ng = tf.gradients(x * w, w)\nf0(x)"
    )
    assert result.codes == {"RT109"}
    assert contents(new) == contents(old)
