"""A v1 loop takes x in at its first use, which is before the tape opens."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([0.3, 0.4])


def step(scale):
    shift = 2.0 * x
    y = tf.sin(x * scale)
    return tf.gradients(y, x)[0] + shift


print(tf.Session().run(tf.map_fn(step, tf.constant([1.0, 2.0]))))
