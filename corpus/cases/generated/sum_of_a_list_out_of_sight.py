# Runs as: v1 behaviour. Left: RT212.
# The list is out of sight, and the sum of its one variable is that variable's snapshot.
import json

import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

v = tf.Variable([0.3, 0.5])
terms = json.loads("[]")
terms.append(v)
total = tf.add_n(terms)
results = tf.gradients(tf.sin(total) * v, total)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print([g is None for g in results], [g.tolist() for g in session.run(results)])
