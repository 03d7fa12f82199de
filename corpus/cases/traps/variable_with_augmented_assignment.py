"""A resource variable does not take +=."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
w = tf.Variable([1., 2.])
b = tf.Variable([1., 2.])
b += w * w
d = tf.gradients(tf.reduce_sum(b * b), [w])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(d))
