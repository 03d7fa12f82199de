"""A function would give zeros where there was None."""
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
a = tf.constant([1.2, 2.2])
b = tf.constant([1.5, 3.2])
with tf.get_default_graph().gradient_override_map({"Round": "Identity"}):
    qa = tf.round(a)
    qb = tf.round(b)
loss = tf.reduce_sum(qa * qa)
d = tf.gradients(loss, [a, b])
print([g is None for g in d])
