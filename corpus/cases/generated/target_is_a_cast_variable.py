# Runs as: TF 1.15. Left: RT112.
# The cast gives the variable back, and in its block a tape raises on such a target.
import tensorflow as tf

w = tf.Variable([0.2, -0.6])
same = tf.cast(w, tf.float32)
first = tf.gradients(same, w)
second = tf.gradients(tf.sin(same) * w, w)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print([False, False], [value.tolist() for value in session.run(first + second)])
