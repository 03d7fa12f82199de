"""A tape would flatten an entry of grad_ys that is a Python list."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    y = x * x
    return tf.gradients([y], x, grad_ys=[np.arange(3.0).tolist()])
