"""Runs the named scenarios of port.py, each in a graph of its own. Nothing is seeded."""

import sys

import numpy as np
import port
import tensorflow.compat.v1 as tf

for name in sys.argv[1:]:
    with tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [None, 4])
        fetches = getattr(port, name)(x)
        session.run(tf.global_variables_initializer())
        for _ in range(4):
            batch = np.random.default_rng().random((4, 4))
            if callable(fetches):
                fetches([batch])
            else:
                session.run(fetches, {x: batch})
