"""After a shuffle, any item may be at any position."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    import random
    l = [tf.ones(3), x * x]
    random.Random(1).shuffle(l)
    y = l[0] * x
    return tf.gradients(y, x)
