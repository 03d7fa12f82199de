"""A value is written as an attribute and read as an item."""
import numpy as np
import tensorflow as tf


class Proxy:
    def __init__(self, **kw):
        self.__dict__.update(kw)


class AttrDict(dict):
    __getattr__ = dict.__getitem__
    __setattr__ = dict.__setitem__


def run():
    x = tf.constant([1.0, 2.0])
    d = AttrDict()
    d.b = x * x * x
    p = Proxy(a=x * x)
    y = p.a * x + d["b"]
    return tf.gradients(y, x)
