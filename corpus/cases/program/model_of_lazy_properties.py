"""Each part of the graph is built once, when its property is first read."""
import functools

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


def built_once(build):
    attribute = "_built_" + build.__name__

    @property
    @functools.wraps(build)
    def read(self):
        if not hasattr(self, attribute):
            with tf.variable_scope(build.__name__):
                setattr(self, attribute, build(self))
        return getattr(self, attribute)

    return read


class Model:
    def __init__(self, x):
        self.x = x
        self.guess
        self.slopes

    @built_once
    def guess(self):
        return tf.layers.dense(self.x, 1, tf.tanh, kernel_initializer=tf.ones_initializer())

    @built_once
    def slopes(self):
        cost = tf.reduce_mean(self.guess**2)
        return tf.gradients(cost, tf.trainable_variables())


model = Model(tf.constant([[0.3, -0.1]]))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(session.run(model.slopes))
