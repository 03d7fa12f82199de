"""Between the generator's two steps, the gate comes to depend on x."""
import tensorflow as tf


def run():
    x = tf.constant([0.3, 0.9])
    gate = 1.0

    def slopes():
        yield x
        yield tf.gradients(tf.sin(x) * gate, x)[0]

    steps = slopes()
    gate = 2.0 * next(steps)
    return next(steps)
