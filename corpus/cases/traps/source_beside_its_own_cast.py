"""A cast may hand back its argument. Here it does not, and both are sources."""

import tensorflow as tf


def run():
    x = tf.constant([0.3, 0.9])
    wide = tf.cast(x, tf.float64)
    y = wide * wide
    return tf.gradients(y, [x, wide])
