"""Keras makes the moving statistics where no tape can watch them."""
import numpy as np
import tensorflow as tf


def run():
    x = tf.constant([1.0, 2.0, 3.0])
    d = tf.keras.layers.BatchNormalization()
    y = d(x[None], training=False) ** 2
    return tf.gradients(y, d.variables)
