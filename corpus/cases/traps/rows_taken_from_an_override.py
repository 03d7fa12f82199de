"""On TF 1.15, a tape cannot take a sparse gradient back into a tf.function."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([0.3, 0.9])
with tf.get_default_graph().gradient_override_map({"Round": "Identity"}):
    rounded = tf.round(x * x)
y = tf.gather(rounded, [1, 1]) * x
print(tf.Session().run(tf.convert_to_tensor(tf.gradients(y, x)[0])))
