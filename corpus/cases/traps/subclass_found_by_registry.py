"""A subclass is only ever reached through a registry."""
import numpy as np
import tensorflow as tf


class Base:
    registry = {}

    def __init_subclass__(cls):
        Base.registry[cls.__name__] = cls

    def grad(self, x):
        y = self.f(x) * x
        return tf.gradients(y, x)

    def f(self, x):
        return x


class A(Base):
    def __init__(self, x):
        self.h = x * x

    def f(self, x):
        return self.h


def run():
    x = tf.constant([1.0, 2.0])
    return Base().grad(x), Base.registry["A"](x).grad(x), Base.__subclasses__()[0](x).grad(x)
