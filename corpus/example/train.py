"""Fit a small network to the heat equation u_t = 0.1 u_xx, in the style of TF1."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


def network(x, t):
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        w1 = tf.get_variable("w1", [2, 16])
        w2 = tf.get_variable("w2", [16, 1])
    return tf.matmul(tf.tanh(tf.matmul(tf.concat([x, t], 1), w1)), w2)


def residual(x, t):
    u = network(x, t)
    u_x = tf.gradients(u, x)[0]
    u_t = tf.gradients(u, t)[0]
    return u_t - 0.1 * tf.gradients(u_x, x)[0]


x = tf.placeholder(tf.float32, [None, 1])
t = tf.placeholder(tf.float32, [None, 1])
at_start = network(x, tf.zeros_like(t)) - tf.sin(np.pi * x)
loss = tf.reduce_mean(tf.square(at_start)) + tf.reduce_mean(tf.square(residual(x, t)))

weights = tf.trainable_variables()
grads, _ = tf.clip_by_global_norm(tf.gradients(loss, weights), 1.0)
train = tf.train.AdamOptimizer(0.01).apply_gradients(zip(grads, weights))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(200):
        value, _ = sess.run([loss, train], {x: np.random.rand(32, 1), t: np.random.rand(32, 1)})
    print("loss", value)
