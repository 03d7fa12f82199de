"""Each lap opens its own tape, and passes it to a function that is defined outside the loop."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


def descend(start, laps):
    def step(loss, x):
        return x - 0.1 * tf.gradients(loss, x)[0]

    def lap(i, x):
        loss = tf.reduce_sum(tf.sin(x) * x[::-1])
        return i + 1, step(loss, x)

    return tf.while_loop(lambda i, _: i < laps, lap, (0, start))[1]


print(tf.Session().run(descend(tf.constant([0.3, 0.9]), 3)))
