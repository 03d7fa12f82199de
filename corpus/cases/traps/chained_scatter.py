"""On a resource variable, the two updates are no longer ordered."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
w = tf.Variable([1., 2.])
mem = tf.Variable([0., 0.], trainable=False)
up = tf.scatter_update(mem, [0], [3.])
up2 = tf.scatter_add(up, [1], [3.])
d = tf.gradients(tf.reduce_sum(w * w), [w])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run([d, up2]))
