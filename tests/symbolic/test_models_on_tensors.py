"""Keras models under plain tf.gradients, on Keras 2.2."""

import textwrap

import pytest
from support import contents

HEADER = """\
import keras
import tensorflow as tf
from keras import backend as K
from keras import layers

x = tf.placeholder(tf.float32, [None, 2])
model = keras.Sequential([layers.Dense(2, input_dim=2, kernel_initializer="ones", name="a")])
"""

REWRITTEN = {
    "a second call gives the first one's result": """
        def attack(k):
            y = model(x)
            return tf.gradients(y[:, k], x)
        g = [attack(0), attack(1)]
    """,
    "weights are used before the call": """
        decay = tf.add_n([tf.nn.l2_loss(w) for w in model.trainable_weights])
        y = model(x) + decay
        g = tf.gradients(y, model.trainable_weights)
    """,
    "a layer is used before the call": """
        early = model.get_layer("a")(x)
        y = model(x) * early
        g = tf.gradients(y, model.trainable_weights)
    """,
    "layers are called one by one": """
        model.add(layers.Dropout(0.5))
        h, outputs = x, []
        for layer in model.layers:
            h = layer(h)
            outputs.append(h)
        g = tf.gradients(h * h, outputs)
    """,
    "an added layer holds a tensor": """
        total = tf.reduce_sum(x)
        model.add(layers.Lambda(lambda h: h * total))
        g = tf.gradients(model(x), x)
    """,
    "an activation with a loop is known by name": """
        keras.utils.get_custom_objects().update({"wave": lambda h: h + tf.map_fn(tf.sin, h)})
        model.add(layers.Activation("wave"))
        g = tf.gradients(model(x), x)
    """,
}

GIVEN_ITS_INPUT = [
    "keras.Sequential([layers.InputLayer(input_tensor=x * x), layers.Dense(1)])",
    "keras.models.clone_model(model, input_tensors=x)",
]


@pytest.mark.parametrize("name", REWRITTEN)
def test_keeps_its_numbers(name, migrated, tf1_keras):
    text = (
        HEADER
        + textwrap.dedent(REWRITTEN[name])
        + "print(K.get_session().run(g, {x: [[0.3, 0.9]]}))\n"
    )
    old, new, result = migrated(text)
    assert result.status == 0, result.err
    tf1_keras.assert_prints(new, tf1_keras.printed(old))


@pytest.mark.parametrize("model", GIVEN_ITS_INPUT)
def test_a_model_that_is_given_its_input_is_left(model, migrated):
    old, new, result = migrated(
        f"{HEADER}other = {model}\nK.get_session().run(tf.gradients(other.output, x))\n"
    )
    assert result.codes == {"RT232"}
    assert contents(new) == contents(old)
