"""Forward passes that all three versions share."""

import numpy as np
import tensorflow.compat.v1 as tf


def weights(*shape):
    return tf.Variable(tf.random.normal(shape, stddev=0.5))


def net(x):
    mixing = tf.constant(np.random.RandomState().randn(4, 4), tf.float32)
    hidden = tf.nn.dropout(tf.tanh(tf.matmul(x, weights(4, 4))), rate=0.25)
    return tf.tanh(tf.matmul(hidden, mixing))


def descend(loss):
    return tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def batches():
    data = tf.data.Dataset.from_tensors(0).repeat().map(lambda _: tf.random.normal([4, 4]))
    return tf.data.make_one_shot_iterator(data).get_next()


def noisy_rows(x):
    return tf.map_fn(lambda row: tf.nn.dropout(tf.sin(row), rate=0.25), x)


@tf.RegisterGradient("Doubled")
def _doubled(op, gradient):
    return 2 * gradient
