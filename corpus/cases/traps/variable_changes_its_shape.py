"""A resource variable does not take validate_shape=False."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

w = tf.Variable([1.0, 2.0])
y = w * w
g = tf.gradients(y, w)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    sess.run(tf.assign(w, [1.0, 2.0, 3.0], validate_shape=False))
    print(sess.run(w))
