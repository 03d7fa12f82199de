"""The object that builds the forward pass takes no new attribute."""
import numpy as np
import tensorflow as tf


class B:
    __slots__ = ("x", "y")

    def __init__(self):
        self.x = tf.constant([1.0, 2.0])
        self.y = self.x * self.x

    def g(self):
        return tf.gradients(self.y, self.x)


def run():
    return B().g()
