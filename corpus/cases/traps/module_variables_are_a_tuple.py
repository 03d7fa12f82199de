"""tf.Module gives a tuple of variables, and the result must still be a list."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    class M(tf.Module):
        def __init__(self):
            self.a = tf.Variable([1.0, 2.0, 3.0], trainable=False)
            self.b = tf.Variable([1.0, 2.0, 3.0])
        def __call__(self, t):
            return self.a * self.b * t
    m = M()
    y = m(x)
    return tf.gradients(y, m.variables)
