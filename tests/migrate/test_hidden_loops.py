"""Keras layers that run a loop, which a tape on TF 1.15 loses without an error."""

import pytest

PROGRAM = """import numpy as np
import tensorflow as tf
from tensorflow.keras import layers, models
CONFIG = dict(units=1, kernel_initializer="ones", recurrent_initializer="ones")
def network():
    return models.Sequential([layers.InputLayer((3, 1)), layers.SimpleRNN(**CONFIG)])
class Doubled(layers.SimpleRNN):
    def call(self, inputs):
        return super(Doubled, self).call(inputs) * 2
text = '{"class_name": "SimpleRNN", "config": {"units": 1, "kernel_initializer": "ones",' \\
    ' "recurrent_initializer": "ones"}}'
layer = %s
x = tf.placeholder(tf.float32, [2, 3, 1])
g = tf.gradients(tf.reduce_sum(layer(x)) + tf.reduce_sum(x * x), x)
session = tf.Session()
session.run(tf.global_variables_initializer())
print(session.run(g, {x: np.full((2, 3, 1), 0.1)}))
"""


@pytest.mark.parametrize(
    "layer",
    [
        "layers.TimeDistributed(layers.Dense(1, kernel_initializer='ones'))",
        "Doubled(**CONFIG)",
        "layers.SimpleRNN.from_config(CONFIG)",
        "layers.deserialize({'class_name': 'SimpleRNN', 'config': CONFIG})",
        "models.model_from_json(text)",
        "models.clone_model(network())",
    ],
)
def test_the_path_through_the_layer_is_kept(layer, migrated, tf1_runner):
    old, new, result = migrated(PROGRAM % layer)
    assert result.status == 0
    tf1_runner.assert_same(old, new)


def test_a_session_that_keras_supplies_shows_tf1_too(migrated, tf1_runner):
    old, new, result = migrated("""
        import tensorflow as tf
        x = tf.constant([0.3, 0.9])
        y = tf.map_fn(tf.sin, x) + x * x
        print(tf.keras.backend.get_session().run(tf.gradients(y, x)))
        """)
    assert result.status == 0
    tf1_runner.assert_same(old, new)
