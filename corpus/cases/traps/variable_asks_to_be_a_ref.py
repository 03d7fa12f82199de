"""use_resource=False wins over the switch."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([1.0, 2.0, 3.0])
w = tf.get_variable("w", initializer=[1.0, 2.0, 3.0], use_resource=False)
y = w * w * x
g = tf.gradients(y, [w])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(g))
