"""Gradients that get a tape around the statements which built their forward pass."""

import pytest
from runtimes import standalone
from support import contents

HEADER = """\
from functools import partial
import numpy as np
import tensorflow as tf
from tensorflow.keras import backend as K
from tensorflow.keras import layers

# With ref variables, an update races with the second-order ops that still read the weight.
tf.compat.v1.enable_resource_variables()
rng = np.random.RandomState(0)


def network(*middle):
    ends = layers.Dense(4, activation="tanh", input_dim=3), layers.Dense(1, activation="tanh")
    model = tf.keras.Sequential([ends[0], *middle, ends[1]])
    model.set_weights([rng.uniform(0.1, 0.6, w.shape) for w in model.get_weights()])
    return model


def train(model, *targets):
    for _ in range(2):
        print(*np.ravel(model.train_on_batch([rng.randn(5, 3), rng.randn(5, 3)], [*targets])))
    print(model.get_weights()[0])


real, fake = layers.Input((3,)), layers.Input((3,))
mixed = layers.Lambda(lambda pair: 0.3 * pair[0] + 0.7 * pair[1])([real, fake])
"""

PENALTY_AS_A_LOSS = """
def penalty(y_true, y_pred, between, weight=10):
    slope = K.gradients(y_pred, between)[0]
    norm = K.sqrt(K.sum(K.square(slope), axis=[*range(1, len(slope.shape))]))
    return weight * K.mean(K.square(1 - norm))
critic = network(layers.BatchNormalization())
loss = partial(penalty, between=mixed)
loss.__name__ = "penalty"
model = tf.keras.Model([real, fake], [critic(real), critic(mixed)])
model.compile("sgd", ["mse", loss])
train(model, np.ones((5, 1)), np.zeros((5, 1)))
"""

LOSS_FROM_A_FACTORY = """
def penalty_at(point):
    def penalty(y_true, y_pred):
        squared = y_pred * y_pred
        return K.mean(K.square(K.gradients(K.sum(squared), point)[0] - y_true))
    return penalty
critic = network()
critic(mixed)  # Keras 2.2 gives this result again below
score = critic(mixed)
model = tf.keras.Model([real, fake], score)
model.compile("sgd", penalty_at(mixed))
train(model, np.ones((5, 1)))
"""

ATTACK_IN_STEPS = """
def slope(rows, scores):
    loss = K.sum(K.square(scores - 1))
    return K.gradients(loss, [rows])[0]
model = network()
rows = start = K.placeholder((None, 3))
for _ in range(3):
    scores = model(rows)
    rows = K.stop_gradient(rows + slope(rows, scores))
print(tf.compat.v1.keras.backend.get_session().run(rows, {start: rng.randn(2, 3)}))
"""

PROGRAMS = {
    "partial": (PENALTY_AS_A_LOSS, {"RT131", "RT133"}),
    "factory": (LOSS_FROM_A_FACTORY, {"RT131"}),
    "helper": (ATTACK_IN_STEPS, {"RT331"}),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_keeps_its_numbers(name, migrated, graph_keras, tf1_keras):
    body, codes = PROGRAMS[name]
    assert migrated(HEADER + body)[2].codes - {"RT330"} <= codes
    for spell, runners in ((str, [graph_keras, tf1_keras]), (standalone, [tf1_keras])):
        old, new, result = migrated(spell(HEADER + body), "--unsafe")
        assert result.status == 0, result.err
        assert "forward_tape.watch(" in (new / "main.py").read_text()
        for runner in runners:
            runner.assert_prints(new, runner.printed(old))


PENALTY = """
def penalty(y_true, y_pred, at):
    return K.sum(K.gradients(y_pred, at)[0])
critic = network()
"""
COMPILED = 'tf.keras.Model([real, fake], score).compile("sgd", partial(penalty, at=mixed))\n'
LEFT = {
    "Keras 2.2 has the call in its cache": "def make():\n    point = layers.Input((3,))\n"
    + "    critic(point)\n    return point\nmixed = make()\nscore = critic(mixed)\n"
    + COMPILED,
    "recurrent layer": "score = layers.LSTM(1)(layers.Reshape((3, 1))(mixed))\n" + COMPILED,
    "output of a model on it": "score = tf.keras.Model([real, fake], critic(mixed)).output\n"
    + COMPILED,
    "source may be its layer's input": "inner = mixed\nmixed = layers.Activation(None)(inner)\n"
    + "score = critic(layers.Add()([inner, mixed]))\n"
    + COMPILED,
    "loss has another user": "score = critic(mixed)\n" + COMPILED + "table = {1: penalty}\n",
    "source is a layer's output": "score, mixed = critic.output, critic.layers[0].output\n"
    + COMPILED,
}


@pytest.mark.parametrize("name", LEFT)
def test_is_left_even_with_unsafe(name, migrated):
    old, new, result = migrated(standalone(HEADER + PENALTY + LEFT[name]), "--unsafe")
    assert result.codes == {"RT230"}
    assert contents(new) == contents(old)


def test_the_program_that_those_vary_is_rewritten(migrated):
    text = standalone(HEADER + PENALTY + "score = critic(mixed)\n" + COMPILED)
    assert migrated(text, "--unsafe")[2].status == 0
