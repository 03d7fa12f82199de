"""A backward function uses a tensor that was made from the source, and is differentiated."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    scale = x * 2
    @tf.custom_gradient
    def f(t):
        def grad(dy):
            return dy * scale
        return t * t, grad
    y = f(x)
    g = tf.gradients(y, x)[0]
    return tf.gradients(g * x, x)
