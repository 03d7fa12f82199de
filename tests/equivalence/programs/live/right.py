"""A correct port of original.py."""

import tensorflow as tf


@tf.function
def training_step(x, w):
    with tf.GradientTape() as tape:
        decay = tf.nn.l2_loss(w)
        loss = tf.nn.l2_loss(tf.nn.dropout(tf.matmul(x, w), rate=0.25)) + 0.01 * decay
    w.assign_sub(0.1 * tf.sign(tape.gradient(loss, w)))


def made_eager(x, w):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tanh(tf.matmul(x, w))
        product = y * tf.stop_gradient(y)
    slope = tape.gradient(product, x)
    return x + slope


@tf.function
def autograph_loop(x, w):
    for _ in tf.range(3):
        with tf.GradientTape() as tape:
            tape.watch(x)
            energy = tf.reduce_sum(tf.sin(tf.matmul(x, w)))
        x -= 0.1 * tape.gradient(energy, x)
    return x


@tf.function
def scaled(x, w):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tanh(tf.matmul(x, w))
    return 0.5 * tape.gradient(y, x)


@tf.function
def slope_of(x, w):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tanh(tf.matmul(x, w))
    return tape.gradient(y, x)


def indexed_outside(x, w):
    return x + slope_of(x, w)


@tf.function
def penalty(x, w):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.tanh(tf.matmul(x, w))
    return tf.nn.l2_loss(tape.gradient(y, x, y))


def under_a_tape(x, w):
    with tf.GradientTape() as outer:
        loss = penalty(x, w)
    w.assign_sub(0.01 * outer.gradient(loss, w))
