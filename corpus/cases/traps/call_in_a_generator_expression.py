"""The calls run only when the generator is advanced, after any block has closed."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    y = x * x
    gs = (tf.gradients(y * k, x)[0] for k in (1.0, 2.0))
    return list(gs)
