"""Each term reads the list only after a tensor computed from x has been put there."""
import collections
import contextvars

import tensorflow as tf


def run():
    held = [0.0]

    def forever():
        while True:
            yield held[0]

    items = forever()
    table = collections.defaultdict(lambda: held[0])
    setting = contextvars.ContextVar("setting", default=0.0)
    x = tf.constant(2.0)
    setting.set(tf.cos(x))
    held[0] = tf.sin(x)
    y = x * x + next(items) + table.default_factory() + setting.get()
    return tf.gradients(y, x)
