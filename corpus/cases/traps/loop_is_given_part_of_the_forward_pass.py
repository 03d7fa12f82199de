"""A tape would go back from the body into the loop's own ops, and on to its input."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([0.3, 0.4])
y = tf.sin(x) * x[::-1]
rows = tf.map_fn(lambda row: tf.gradients(y * row[0], x)[0], tf.stack([x, x * x]))
print(tf.Session().run(rows))
