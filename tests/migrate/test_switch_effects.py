"""Programs that a switch would break, or whose numbers it would change, are left alone."""

import pytest
from support import contents

START = "import tensorflow as tf\nw = tf.Variable([1.0, 2.0], name='w')\ns = tf.Session()\n"
PLAIN = START + "y = tf.sin(w)\ng = tf.gradients(y, w)[0]\n"
LOOP = START + "y = tf.map_fn(tf.sin, w)\ng = tf.gradients(y, w)[0]\n"
UPDATE = PLAIN + "u = tf.assign(w, g)\n"
TWO = START + "z = tf.Variable([3.0, 4.0])\nP = tf.placeholder(tf.bool)\n"
BOTH = "\ng = tf.gradients(y, [w, z])"
WHILE = (
    TWO + "_, y, _ = tf.while_loop(lambda i, a, b: i < 2, lambda i, a, b: (i + 1, {}), (0, w, z))"
)
RNN = (
    TWO + "cells = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.GRUCell(2) for _ in range(2)])\n"
    "_, state = tf.nn.dynamic_rnn(cells, w[None, None])\n"
    "g = tf.gradients(state[{}], tf.trainable_variables())"
)
OPTIMISER = "class Sign(tf.train.AdamOptimizer):\n    def _apply_dense(self, g, v):\n        pass\n"
IMPORTS_IT = "tf.train.import_meta_graph('m')\ntf.get_default_graph().get_tensor_by_name('w:0')"
LEFT = [
    ("no _resource_apply_dense", PLAIN + OPTIMISER + "Sign().apply_gradients([(g, w)])"),
    ("takes only ref variables", PLAIN + "tf.raw_ops.ApplyGradientDescent(var=w, delta=g)"),
    ("feeds a variable", PLAIN + "s.make_callable(g, [w])"),
    ("feeds a variable", PLAIN + "s.run(g, {w.value(): [0, 1]})"),
    ("feeds a variable", PLAIN + "tf.keras.backend.function([w], [g])"),
    ("by its name", PLAIN + "s.run(g, {'w/read:0': [0, 1]})"),
    ("by its name", PLAIN + "tf.assign(w, g, name='update')\ns.run('update:0')"),
    ("'VariableV2'", PLAIN + "[n for n in s.graph_def.node if n.op in ['VariableV2']]"),
    ("'float32_ref'", PLAIN + "print(w.dtype.name == 'float32_ref')"),
    ("a variable's _variable", PLAIN + "s.run(w._variable)"),
    ("edits its graph", PLAIN + "tf.contrib.graph_editor.graph_replace(y, {w.value(): g})"),
    (
        "before its update",
        PLAIN + "old, kept = tf.identity(w), tf.Variable([0.0, 0.0])\n"
        "with tf.control_dependencies([w.assign(g)]):\n    kept.assign(old)",
    ),
    (
        "in the run that updates it",
        LOOP + "t = tf.train.AdamOptimizer().minimize(y, tf.train.get_or_create_global_step())\n"
        "s.run([t, tf.train.get_global_step()])",
    ),
    ("result of an assignment", UPDATE + "s.run(u.name)"),
    ("result of an assignment", UPDATE + "print(u.op.name)"),
    ("result of an assignment", UPDATE + "assert isinstance(u, tf.Tensor)"),
    ("result of an assignment", UPDATE + "if hasattr(u, 'assign'):\n    pass"),
    ("result of an assignment", UPDATE + "u.eval(feed_dict={y: [0, 1]})"),
    ("result of an assignment", UPDATE + "s.run(2 * u, {u: [0, 1]})"),
    ("by its name", PLAIN + "tf.train.Saver()\ntf.reset_default_graph()\n" + IMPORTS_IT),
    ("zeros", TWO + "y, _ = tf.cond(P, lambda: (w * w, z * z), lambda: (w, z))" + BOTH),
    ("zeros", TWO + "y = tf.map_fn(lambda a: a * tf.stop_gradient(z), w)" + BOTH),
    ("zeros", TWO + "y, _ = tf.map_fn(lambda pair: (-pair[0], -pair[1]), (w, z))" + BOTH),
    ("zeros", TWO + "y, _ = tf.scan(lambda a, e: (a[0] * e, a[1] * z), w, (w, w))" + BOTH),
    ("zeros", WHILE.format("a * a, b * a") + BOTH),
    ("zeros", WHILE.format("a * tf.floor(b), b") + BOTH),
    (
        "zeros",
        WHILE.format("a * a, b") + "\ntf.gradients(y, w)\ntf.train.FtrlOptimizer().minimize(y)",
    ),
    ("zeros", RNN.format(0)),
    ("zeros", RNN.format(-2)),
    ("zeros", RNN.format(1).replace("range(2)", "range(3)")),
    (
        "zeros",
        RNN.format("0][0").replace("dynamic_rnn(cells", "bidirectional_dynamic_rnn(cells, cells"),
    ),
    ("zeros", RNN.format(-1).replace("(cells,", "(tf.contrib.rnn.HighwayWrapper(cells),")),
    ("zeros", TWO + "y = tf.map_fn(lambda a: a * tf.cast(z > 0, tf.float32), w)" + BOTH),
    ("zeros", TWO + "y = tf.map_fn(lambda a: a * tf.py_func(sum, [z], tf.float32), w)" + BOTH),
    ("zeros", TWO + "y = tf.map_fn(lambda a: a * tf.gather(w, tf.argsort(z)), w)" + BOTH),
    ("SciPy", PLAIN + "tf.contrib.opt.ScipyOptimizerInterface(y)"),
    (
        "`Solver`, which feeds",
        PLAIN + "class Solver(tf.contrib.opt.ScipyOptimizerInterface):\n    pass\nSolver(y)",
    ),
    ("feeds a variable", PLAIN + "tf.test.compute_gradient_error(w, [2], y, [2])"),
    ("from another", PLAIN + "tf.Variable(2 * w)"),
    ("from another", PLAIN + "tf.get_variable('copy', initializer=w)"),
    ("change its shape", PLAIN + "tf.assign(w, tf.concat([g, g], 0), False)"),
    ("dtype", PLAIN + "print(w.dtype == tf.float32)"),
    ("backward pass reads", UPDATE + "with tf.control_dependencies([u]):\n    tf.gradients(y, w)"),
    (
        "backward pass reads",
        PLAIN + "o = tf.train.AdamOptimizer()\n"
        "with tf.control_dependencies([o.minimize(y)]):\n    o.minimize(y)",
    ),
    ("freezes its graph", LOOP + "tf.graph_util.convert_variables_to_constants(s, None, [])"),
    (
        "that a branch makes",
        LOOP + "tf.cond(g[0] > 0, lambda: tf.layers.batch_normalization(g), lambda: g)\n"
        "tf.get_collection(tf.GraphKeys.UPDATE_OPS)",
    ),
    ("a Session ran", LOOP + "s.run(g)\ntf.train.AdamOptimizer().minimize(y)"),
    (
        "sparse gradient",
        START + "y = tf.map_fn(lambda i: tf.gather(w, i), tf.constant([0, 0]), tf.float32)\n"
        "norm = tf.global_norm(tf.gradients(y, w))",
    ),
    ("graph is edited", START + "y = w * w\ny.op._update_input(0, 2 * w)\ntf.gradients(y, w)"),
    (
        "graph is edited",
        START + "y = w * w\ntf.contrib.quantize.create_training_graph()\ntf.gradients(y, w)",
    ),
]
REWRITTEN = [
    UPDATE + "print(u.eval(), u.shape, isinstance(u, list), w.name)",
    PLAIN + "tf.reset_default_graph()\ntf.Variable(0, name='w')\ntf.train.Saver()\n" + IMPORTS_IT,
    TWO + "y = tf.cond(z[0] > 0, lambda: w * w, lambda: w)" + BOTH,
    WHILE.format("a * b, b * b") + BOTH,
    WHILE.format("a * a, b * a") + "\ntf.gradients(y, w)",
    RNN.format(-1),
    PLAIN + "tf.Variable(tf.zeros_like(w))\nprint(w.dtype.base_dtype == tf.float32)",
    PLAIN + "with tf.control_dependencies([tf.Variable(0).assign(1)]):\n    tf.gradients(y, w)",
    PLAIN + OPTIMISER + "    _resource_apply_dense = _apply_dense\nSign().minimize(y)",
    PLAIN + OPTIMISER,
    PLAIN + "tf.graph_util.convert_variables_to_constants(s, None, [])",
    LOOP + "tf.layers.batch_normalization(g)\ntf.get_collection(tf.GraphKeys.UPDATE_OPS)",
    LOOP + "tf.train.AdamOptimizer().minimize(y)\ns.run(g)",
]


@pytest.mark.parametrize(("reason", "text"), LEFT, ids=[reason for reason, _ in LEFT])
def test_is_left_with_the_reason(reason, text, migrated):
    old, new, result = migrated(text)
    assert result.status == 1
    assert reason in result.err
    assert contents(new) == contents(old)


@pytest.mark.parametrize("text", REWRITTEN, ids=range(len(REWRITTEN)))
def test_its_harmless_neighbour_is_rewritten(text, migrated):
    _, _, result = migrated(text)
    assert result.status == 0, result.err


def test_a_caller_that_undoes_the_switch_gets_resources_all_the_same(migrated, runner):
    tensorflow = "import tensorflow.compat.v1 as tf\n"
    old, new, result = migrated(
        {
            "main.py": tensorflow + "import fit\ntf.disable_v2_behavior()\neval('fit').main()\n",
            "fit.py": tensorflow + "def main():\n    w = tf.Variable(3.0)\n    s = tf.Session()\n"
            "    s.run(w.initializer)\n    y = w * w\n    print(s.run(tf.gradients(y, w)))\n"
            "if __name__ == '__main__':\n    main()\n",
        }
    )
    assert result.status == 0, result.err
    runner.assert_same(old, new)
