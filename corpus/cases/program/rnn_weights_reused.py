"""The weights were made, and cached, by an earlier dynamic_rnn."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
x = tf.ones([1, 3, 2])
def D(x):
    with tf.variable_scope("d", reuse=tf.AUTO_REUSE, initializer=tf.constant_initializer(0.3)):
        return tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(2), x, dtype=tf.float32)[0]
val = D(x * 2)
loss = tf.reduce_sum(D(x))
d = tf.gradients(loss, tf.trainable_variables())
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(d))
