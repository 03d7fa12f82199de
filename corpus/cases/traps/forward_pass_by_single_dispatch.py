"""A registered implementation brings in an earlier tensor."""
import numpy as np
import tensorflow as tf


import functools


@functools.singledispatch
def f(k, x):
    return x


def run():
    x = tf.constant([1.0, 2.0])
    c = x * x

    @f.register(int)
    def _(k, t):
        return c

    y = f(1, x) * x
    return tf.gradients(y, x)
