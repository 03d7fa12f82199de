"""The cell is asked for its state before dynamic_rnn makes, and caches, its weights."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
x = tf.ones([1, 3, 2])
with tf.variable_scope("m", initializer=tf.constant_initializer(0.3)):
    cell = tf.nn.rnn_cell.GRUCell(2)
    o, _ = tf.nn.dynamic_rnn(cell, x, initial_state=cell.zero_state(1, tf.float32))
d = tf.gradients(tf.reduce_sum(o), tf.trainable_variables())
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(d))
