"""What real projects do around their gradients, which must not get in the way."""

import pytest
from support import contents

from migrate.analysis.machine import Machine

V1 = "import tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"
MODEL = (
    "import tensorflow.compat.v1 as tf\n"
    "def build():\n    w = tf.Variable([1.0, 2.0])\n    return tf.gradients(tf.sin(w) * w, w)\n"
)
SHOW = "s = tf.Session()\ns.run(tf.global_variables_initializer())\nprint(s.run(g))\n"
PROJECTS = {
    "a module chosen by name": {
        "main.py": V1 + "import importlib, os\n"
        "g = importlib.import_module('nets.' + os.environ.get('NET', 'small')).build()\n" + SHOW,
        "nets/__init__.py": "",
        "nets/small.py": MODEL,
    },
    "a package of its own with a well-known name": {
        "main.py": V1 + "from tables import first\nx = tf.constant(2.0)\nfirst.keep(x)\n"
        "y = first.KEPT[0] + x * x\ng = tf.gradients(y, x)\n" + SHOW,
        "tables/__init__.py": "",
        "tables/first.py": "KEPT = []\ndef keep(x):\n    KEPT.append(x * x * x)\n",
    },
    "a module with a well-known name, through sys.path": {
        "main.py": V1 + "import os, sys\n"
        "sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'lib'))\nimport rouge\n"
        "x = tf.constant(2.0)\nscore = rouge.score(x)\ny = tf.sin(x)\n"
        "g = tf.gradients(y + score, x)\n" + SHOW,
        "lib/rouge.py": "import tensorflow as tf\ndef score(x):\n    return tf.square(x)\n",
    },
    "a template's variables": V1 + "def net(x):\n"
    "    return tf.sin(x * tf.get_variable('w', initializer=2.0))\n"
    "f = tf.make_template('f', net)\ng = tf.gradients(f(f(3.0)), f.trainable_variables)\n" + SHOW,
    "a loss that branches on the rank of its logits": V1 + "x = tf.placeholder(tf.float32)\n"
    "g = tf.gradients(tf.losses.sparse_softmax_cross_entropy([0], x * x), x)\n"
    "print(tf.Session().run(g, {x: [[1.0, 2.0]]}))\n",
    "packages listed for mypy": {
        "main.py": V1 + "from nets.small import build\ng = build()\n" + SHOW,
        "nets/small.py": MODEL,
        "pyproject.toml": '[tool.mypy]\npackages = ["nets"]\n',
    },
    "a layer that can give its weights too": V1 + "def linear(x, with_w=False):\n"
    "    w = tf.Variable(3.0)\n    return (x * w, w) if with_w else x * w\n"
    "x = tf.constant(2.0)\ng = tf.gradients(linear(x * x), x)\n" + SHOW,
    "a test of a bias that is not there": V1
    + "layer = tf.layers.Dense(1, use_bias=False, kernel_initializer=tf.ones_initializer())\n"
    "y = layer(tf.ones([1, 2])) + (layer.bias or 0.0)\n"
    "g = tf.gradients(y * y, tf.trainable_variables())\n" + SHOW,
    "far more logging than the budget": V1
    + "".join(f"def log{n}(t):\n    log{n + 1}(t)\n    log{n + 1}(t)\n" for n in range(18))
    + "def log18(t):\n    pass\nlog0('start')\nx = tf.constant(2.0)\ng = tf.gradients(x * x, x)\n"
    + SHOW,
}


@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_is_rewritten_to_the_same_numbers(files, migrated, runner):
    old, new, result = migrated(files)
    assert result.status == 0, result.err
    runner.assert_same(old, new)


def test_a_python_2_caller_is_followed_and_left_alone(migrated, runner):
    files = {
        "main.py": V1 + "from model import build\ng = build()\n" + SHOW,
        "old.py": "from model import build\nprint 'gradient', build()\n",
        "model.py": MODEL,
    }
    old, new, result = migrated(files)
    assert "1 rewritten" in result.err
    assert contents(new)["old.py"] == contents(old)["old.py"]
    runner.assert_same(old, new)


def test_a_python_2_caller_that_would_have_to_pass_a_tape_holds_the_call_back(migrated):
    old, new, result = migrated(
        {
            "main.py": V1 + "from slopes import slope\nx = tf.ones(2)\nprint slope(x * x, x)\n",
            "slopes.py": V1 + "def slope(y, x):\n    return tf.gradients(y, x)\n",
        }
    )
    assert "RT401" in result.codes
    assert contents(new) == contents(old)


def test_a_variable_that_a_branch_updates_cannot_stay_a_ref(migrated):
    old, new, result = migrated(
        V1 + "x = tf.ones(2)\ng = tf.gradients(tf.map_fn(tf.sin, x), x)\nn = tf.Variable(0.0)\n"
        "tf.cond(n > 1, lambda: n.assign(0.0), lambda: n + 1)\ntf.Session().run(g, {n: 2})\n"
    )
    assert result.codes == {"RT105"}
    assert contents(new) == contents(old)


def test_a_tape_is_passed_through_add_arg_scope(migrated, tf1_runner):
    old, new, result = migrated("""
        import tensorflow as tf

        @tf.contrib.slim.add_arg_scope
        def penalty(y, x, weight=1.0):
            return weight * tf.norm(tf.gradients(y, x)[0])

        x = tf.constant([0.3, 0.9])
        with tf.contrib.slim.arg_scope([penalty], weight=10.0):
            print(tf.Session().run(penalty(tf.sin(x), x)))
        """)
    assert result.status == 0, result.err
    tf1_runner.assert_same(old, new)


SLIM = """
    import tensorflow as tf
    slim = tf.contrib.slim

    decay = slim.l2_regularizer(0.3)
    start = tf.constant_initializer(0.2)
    layers = [slim.conv2d, slim.separable_conv2d]
    with slim.arg_scope(layers, weights_regularizer=decay, weights_initializer=start):
        h = slim.conv2d(tf.ones([1, 3, 3, 1]), 2, 2)
        h = {}
    loss = tf.reduce_mean(tf.sin(h)) + tf.losses.get_regularization_loss()
    g = tf.gradients(loss, tf.trainable_variables())
    s = tf.Session()
    s.run(tf.global_variables_initializer())
    print(s.run(g))
    """


def test_slims_weight_decay_is_recorded(migrated, tf1_runner):
    old, new, result = migrated(SLIM.format("slim.conv2d(h, 1, 1)"))
    assert result.status == 0, result.err
    tf1_runner.assert_same(old, new)


@pytest.mark.parametrize(
    "layer",
    [
        "slim.separable_conv2d(h, None, 2)",
        "slim.repeat(h, 1, slim.separable_conv2d, None, 2)",
        "slim.batch_norm(h, param_regularizers={'beta': decay})",
    ],
)
def test_but_not_where_slim_makes_the_variables_itself(layer, migrated):
    assert migrated(SLIM.format(layer))[2].codes == {"RT208"}


@pytest.mark.parametrize(
    ("script", "codes"),
    [
        ("g = tf.gradients(x * x, x)\nbusy(x)", set()),
        ("busy(x)\ng = tf.gradients(x * x, x)", {"RT109"}),
        ("for _ in range(2):\n    g = tf.gradients(x * x, x)\n    x = busy(x)", {"RT103", "RT109"}),
        ("w = tf.Variable(1.0)\ng = tf.gradients(w * x, w)\nbusy(x)", {"RT109"}),
        ("g = tf.gradients(x * x, x)\nbusy(x)\nprint('gradients/mul_grad')", {"RT109"}),
    ],
)
def test_work_past_the_budget_holds_back_only_what_it_may_affect(
    script, codes, migrated, monkeypatch
):
    reset = Machine.reset
    monkeypatch.setattr(Machine, "reset", lambda m, _, more: reset(m, 100, more))
    busy = "def busy(x):\n" + "    x = tf.sin(x)\n" * 200 + "    return x\n"
    assert migrated(f"{V1}{busy}x = tf.constant(1.0)\n{script}\n")[2].codes == codes
