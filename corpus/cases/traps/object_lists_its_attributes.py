"""A tape kept on the object would show up in vars()."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

class A:
    def __init__(self):
        self.x = tf.constant([1.0, 2.0])
        self.y = self.x * self.x

    def g(self):
        return tf.gradients(self.y, self.x)


def make():
    return A()

a = make()
with tf.Session() as sess:
    print(sess.run(vars(a)), sess.run(a.g()))
