"""A shared variable is fed, so the switch stays off and the sources ask to be resources."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

noise = tf.Variable([[0.1, -0.2]])
with tf.variable_scope("attack"):
    scale = tf.get_variable("scale", initializer=1.5)
kernel = tf.Variable([[1.0], [2.0]], name="table")
with tf.variable_scope("attack", reuse=True):
    loss = tf.sin(tf.matmul(noise * tf.get_variable("scale"), kernel))
slopes = tf.gradients(loss, [noise, scale])
step = tf.train.AdamOptimizer(0.1).apply_gradients(zip(slopes, [noise, scale]))
with tf.variable_scope("shared", reuse=tf.AUTO_REUSE):
    shown = 2 * tf.get_variable("score", initializer=0.0)
    score = tf.get_variable("score")

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    session.run(step)
    print(session.run(slopes), session.run("table:0"), session.run(shown, {score: 21.0}))
