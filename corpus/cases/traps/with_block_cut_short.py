"""contextlib.suppress may end the block before the name is rebound."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    import contextlib
    a = x
    with contextlib.suppress(KeyError):
        a = x * x
        {}["k"]
        a = x
    y = a * x
    return tf.gradients(y, x)
