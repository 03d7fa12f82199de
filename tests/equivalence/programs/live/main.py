"""Runs the named scenarios of port.py with eager execution on. Nothing is seeded."""

import sys

import numpy as np
import port
import tensorflow as tf

tf.compat.v1.enable_v2_behavior()

for name in sys.argv[1:]:
    w = tf.Variable(tf.random.normal([4, 4], stddev=0.5))
    for _ in range(4):
        getattr(port, name)(tf.constant(np.random.rand(4, 4), tf.float32), w)
