"""random_flip_left_right is a v1 cond."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([1.0, 2.0, 3.0])
im = tf.reshape(tf.stack([x, x * x]), [2, 3, 1])
y = tf.image.random_flip_left_right(im, seed=1) ** 2
g = tf.gradients(y, x)
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(g))
