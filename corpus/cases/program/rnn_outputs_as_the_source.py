"""The target uses an RNN's outputs and its state, neither of which is computed from the other."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([[[0.3], [-0.5]], [[0.1], [0.9]]])
cell = tf.nn.rnn_cell.GRUCell(2, kernel_initializer=tf.constant_initializer(0.4))
outputs, state = tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)
mean, variance = tf.nn.moments(x, [0])
y = tf.reduce_sum(tf.sin(outputs) * state[:, None] * mean * variance)
by_output = tf.gradients(y, outputs)
by_state, by_mean = tf.gradients(y, [state, mean])

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(session.run([by_output, by_state, by_mean]))
