"""Options without effect come with **, and a map only takes items from pairs."""
import tensorflow.compat.v1 as tf


def run():
    x = tf.constant([0.3, 0.9])
    pairs = [("sine", tf.sin(x)), ("cube", x**3)]
    terms = map(lambda pair: pair[1], pairs)
    options = {"colocate_gradients_with_ops": True, "name": "slope"}
    y = tf.add_n(list(terms))
    return tf.gradients(y, x, **options)
