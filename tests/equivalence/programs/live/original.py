"""tf.gradients inside tf.function, beside tape code that was there all along."""

import tensorflow as tf


@tf.function
def training_step(x, w):
    decay = tf.nn.l2_loss(w)
    loss = tf.nn.l2_loss(tf.nn.dropout(tf.matmul(x, w), rate=0.25)) + 0.01 * decay
    w.assign_sub(0.1 * tf.sign(tf.gradients(loss, w)[0]))


@tf.function
def made_eager(x, w):
    y = tf.tanh(tf.matmul(x, w))
    slope = tf.gradients(y * tf.stop_gradient(y), x)[0]
    return x + slope


@tf.function
def autograph_loop(x, w):
    for _ in tf.range(3):
        energy = tf.reduce_sum(tf.sin(tf.matmul(x, w)))
        x -= 0.1 * tf.gradients(energy, x)[0]
    return x


@tf.function
def scaled(x, w):
    y = tf.tanh(tf.matmul(x, w))
    return 0.5 * tf.gradients(y, x)[0]


@tf.function
def slope_of(x, w):
    y = tf.tanh(tf.matmul(x, w))
    return tf.gradients(y, x)


def indexed_outside(x, w):
    return x + slope_of(x, w)[0]


@tf.function
def penalty(x, w):
    y = tf.tanh(tf.matmul(x, w))
    return tf.nn.l2_loss(tf.gradients(y, x, y)[0])


def under_a_tape(x, w):
    with tf.GradientTape() as outer:
        loss = penalty(x, w)
    w.assign_sub(0.01 * outer.gradient(loss, w))
