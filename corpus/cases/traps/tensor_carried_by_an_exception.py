"""Part of the forward pass arrives in an exception's arguments."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    class E(Exception):
        pass
    try:
        raise E(x * x)
    except E as e:
        a = e.args[0]
    y = a * x
    return tf.gradients(y, x)
