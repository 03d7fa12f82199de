"""A helper overrides the gradient of sign(); a tape and minimize() both go through it."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


def binarize(v):
    graph = tf.get_default_graph()
    with graph.gradient_override_map({"Sign": "Identity"}):
        return tf.sign(v)


rng = np.random.RandomState(3)
x = tf.placeholder(tf.float32, [None, 3])
w = tf.Variable(rng.randn(3, 2), dtype=tf.float32)
h = tf.matmul(x, binarize(w))
with tf.get_default_graph().gradient_override_map({"Round": "Identity"}):
    h = tf.round(h) * h
loss = tf.reduce_sum(tf.sin(h))
slope = tf.gradients(loss, x)[0]
train = tf.train.GradientDescentOptimizer(0.01).minimize(loss + tf.nn.l2_loss(slope))

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    feed = {x: rng.randn(4, 3)}
    for _ in range(2):
        print(sess.run(slope, feed))
        sess.run(train, feed)
    print(sess.run(w))
