"""static_rnn gives the cell's weights a caching device as well."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
x = tf.ones([1, 3, 2])
with tf.variable_scope("m", initializer=tf.constant_initializer(0.3)):
    o, _ = tf.nn.static_rnn(tf.nn.rnn_cell.GRUCell(2), tf.unstack(x, axis=1), dtype=tf.float32)
d = tf.gradients(tf.reduce_sum(o), tf.trainable_variables())
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(d))
