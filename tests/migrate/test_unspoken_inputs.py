"""What layers compute with, though no call spells it out: scopes, weights and earlier results."""

import pytest
from support import contents

START = """\
import tensorflow as tf
x = tf.placeholder(tf.float32, [1, 2])
"""
SLIM = START + "slim = tf.contrib.slim\n"
KERAS = START + "from tensorflow.keras import Model, Sequential, layers, models\n"
OLD_KERAS = START + "from keras import Sequential, layers\n"
SIGN = """\
def sign(h):
    with tf.get_default_graph().gradient_override_map({"Sign": "Identity"}):
        return tf.sign(h)
"""
UNSEEN = "def unseen(h):\n    with tf.init_scope():\n        return tf.sin(h)\n"
DECAY = "\ntf.gradients(y + tf.losses.get_regularization_loss(), tf.trainable_variables())"
LSTM = START + "cell = tf.nn.rnn_cell.LSTMCell(2)\n"
TWO_OUTPUTS = KERAS + "i = layers.Input([2])\nh = layers.Dense(2)(i)\n"
TWO_OUTPUTS += "model = Model(i, [h, layers.Dense(1)(h)])\n"

LEFT = {
    "init_scope in a scope's activation": (
        "RT202",
        SLIM + UNSEEN + "with slim.arg_scope([slim.fully_connected], activation_fn=unseen):\n"
        "    y = slim.fully_connected(x, 2)\ntf.gradients(y, x)",
    ),
    "regularizer by position": (
        "RT208",
        START + "y = x * tf.get_variable('w', [2], None, None, tf.nn.l2_loss)" + DECAY,
    ),
    "regularizer in a normaliser's options": (
        "RT208",
        SLIM + "options = {'param_regularizers': {'beta': tf.nn.l2_loss}}\n"
        "y = slim.conv1d(x, 2, 1, normalizer_fn=slim.batch_norm, normalizer_params=options)"
        + DECAY,
    ),
    "init_scope in an added layer": (
        "RT202",
        KERAS + UNSEEN + "model = Sequential()\nmodel.add(layers.Dense(2, activation=unseen))\n"
        "tf.gradients(model(x), x)",
    ),
    "init_scope in a replaced activation": (
        "RT202",
        KERAS
        + UNSEEN
        + "model = Sequential([layers.Dense(2)])\nmodel.layers[0].activation = unseen\n"
        "tf.gradients(model(x), x)",
    ),
    "override in a loaded layer": (
        "RT103",
        KERAS + SIGN + "class Sign(layers.Layer):\n    call = staticmethod(sign)\n"
        "model = models.load_model('m.h5', custom_objects={'Sign': Sign})\n"
        "tf.gradients(model(x), x)",
    ),
    "weights that Keras 2.2 slices": (
        "RT133",
        OLD_KERAS + "model = Sequential([layers.GRU(2, input_shape=(1, 2))])\n"
        "tf.gradients(model(x[None]), model.trainable_weights)",
    ),
    "penalties that Keras 2.2 has computed": (
        "RT133",
        OLD_KERAS + "model = Sequential([layers.Dense(2, input_dim=2, kernel_regularizer='l2')])\n"
        "tf.gradients(model(x) + sum(model.losses), model.trainable_weights)",
    ),
    "an output from inside a repeat": (
        "RT212",
        SLIM + "y = slim.repeat(x, 2, slim.fully_connected, 2, outputs_collections='ends')\n"
        "tf.gradients(y, tf.get_collection('ends')[0])",
    ),
    "steps of an unrolled RNN": (
        "RT212",
        LSTM + "steps, _ = tf.nn.static_rnn(cell, [x, x], dtype=tf.float32)\n"
        "tf.gradients(steps[-1], steps)",
    ),
    "an LSTM's state": (
        "RT212",
        LSTM + "_, state = cell(x, (x, x))\ny, _ = cell(x, state)\ntf.gradients(y, state)",
    ),
    "an unused part of a final state": (
        "RT212",
        LSTM + "_, (c, h) = tf.nn.dynamic_rnn(cell, x[None])\ntf.gradients(h * h, [c, h])",
    ),
    "an unused result of a loop": (
        "RT212",
        START + "a, b = tf.map_fn(lambda v: (2 * v, 3 * v), x)\ntf.gradients(a * a, [a, b])",
    ),
    "two outputs of a model": ("RT212", TWO_OUTPUTS + "a, b = model(x)\ntf.gradients(b, [a, b])"),
    "all outputs of a model": ("RT212", TWO_OUTPUTS + "ys = model(x)\ntf.gradients(ys[-1], ys)"),
    "a loop that updates what was read before it": (
        "RT213",
        START + "w = tf.Variable(1.0)\ny = w * w\n"
        "tf.map_fn(lambda _: w.assign_sub(tf.gradients(y, w)[0]), x)",
    ),
}


@pytest.mark.parametrize("name", LEFT)
def test_is_left(name, migrated):
    code, text = LEFT[name]
    old, new, result = migrated(text)
    assert (result.status, result.codes) == (1, {code}), result.err
    assert contents(new) == contents(old)


@pytest.mark.parametrize(
    "layer",
    [
        "tf.layers.dropout(x, 0.5, None, 1, tf.cast(n, tf.bool))",
        "tf.layers.dropout(x, 0.5, None, 1, tf.get_variable('flag', [], tf.bool))",
        "tf.layers.dropout(x, training=tf.train.exponential_decay(1.0, n, 1, 0.5) < 1)",
        "slim.conv1d(x, 2, 1, normalizer_params={'is_training': tf.reduce_any(n > 0)})",
    ],
)
def test_a_layer_that_is_given_a_tensor_as_its_flag_gets_v2_branches(layer, migrated):
    _, new, result = migrated(f"{SLIM}n = tf.Variable(0)\ny = {layer}\ntf.gradients(y, x)\n")
    assert result.status == 0, result.err
    assert b"enable_control_flow_v2()" in contents(new)["main.py"]


def test_what_a_scope_passes_is_recorded(migrated, tf1_runner):
    old, new, result = migrated("""
        import tensorflow as tf

        slim = tf.contrib.slim
        ones = tf.ones_initializer()

        @slim.add_arg_scope
        def block(h, skip=None):
            return h * h if skip is None else h * skip

        def to_a_function(x):
            gain = tf.sin(x)
            with slim.arg_scope([block], skip=gain):
                y = block(x)
            return tf.gradients(y, x)

        def to_a_layer(x):
            gain = tf.sin(x)
            with slim.arg_scope([slim.fully_connected], activation_fn=lambda h: h * gain):
                y = slim.fully_connected(x, 2, weights_initializer=ones)
            return tf.gradients(y, x)

        def frozen_by_options(x):
            options = {"trainable": False, "is_training": False}
            with tf.variable_scope("frozen", initializer=ones):
                y = slim.conv1d(
                    x[None], 2, 1, weights_initializer=ones,
                    normalizer_fn=slim.batch_norm, normalizer_params=options,
                )
            return tf.gradients(y, tf.global_variables("frozen"))[:2]

        results = [
            frozen_by_options(tf.constant([[0.3, 0.9]])),
            to_a_function(tf.constant([[0.3, 0.9]])),
            to_a_layer(tf.constant([[0.3, 0.9]])),
        ]
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            print(session.run(results))
        """)
    assert result.status == 0, result.err
    tf1_runner.assert_same(old, new)


def test_a_flag_from_a_variable_and_a_property_in_a_format(migrated, tf1_runner):
    old, new, result = migrated("""
        import tensorflow as tf

        class Net:
            def __init__(self):
                self.x = tf.constant([[0.3, 0.9]])
                self.cached = None
                "{0.hidden}".format(self)

            @property
            def hidden(self):
                if self.cached is None:
                    self.cached = tf.sin(self.x)
                return self.cached

        net = Net()
        step = tf.Variable(9, trainable=False)
        y = tf.layers.dropout(net.hidden, training=step < 5) * net.x
        g = tf.gradients(y, net.x)
        with tf.Session() as session:
            session.run(step.initializer)
            print(session.run(g))
        """)
    assert result.status == 0, result.err
    tf1_runner.assert_same(old, new)
