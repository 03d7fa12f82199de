"""The handler's x may be the old one or the new one, so watching the name once is not enough."""
import tensorflow as tf


def run():
    x, h = tf.constant([0.3, 0.9]), tf.constant([0.5, 0.2])
    early = tf.tanh(h) * x
    try:
        x = tf.sin(h)
        int("no number")
    except ValueError:
        h = h - x
    return tf.gradients(h * early, x)
