"""A tensor flag that is passed by position makes the layer branch."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([1.0, 2.0, 3.0])
training = tf.placeholder_with_default(False, [])
h = tf.layers.dropout(x * x, 0.5, None, 1, training)
g = tf.gradients(h * x, x)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(g))
