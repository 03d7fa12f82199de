"""Calls that only handled data are passed over. Each still gives a list of its own."""

import tensorflow as tf

EXTRA = [0.5]


def fresh(sizes):
    return [float(size) for size in sizes]


def total(weights):
    return sum(weights) + sum(EXTRA)


def run():
    x = tf.constant([1.0, 2.0])

    def terms():
        return fresh([1, 2])

    def offset():
        return total([1.0, 2.0])

    first, second, third, fourth = terms(), terms(), terms(), terms()
    plain = offset() + offset() + offset()
    EXTRA.append(tf.sin(x))
    third.append(x * x)
    y = x * sum(fourth) + sum(third) * sum(first + second) + plain
    y = y * offset()
    return tf.gradients(y, x)
