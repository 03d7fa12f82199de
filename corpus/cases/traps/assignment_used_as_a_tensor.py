"""Assigning to a resource gives a variable, whose eval() takes no feed and whose name is an op's."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

w = tf.Variable([1.0, 2.0])
rate = tf.Variable(0.5, trainable=False)
new_rate = tf.placeholder(tf.float32, [])
set_rate = tf.assign(rate, new_rate)
slope = tf.gradients(rate * tf.sin(w), w)[0]

with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(set_rate.eval(feed_dict={new_rate: 0.25}), session.run(set_rate.name, {new_rate: 0.1}))
    print(session.run(slope), int(isinstance(set_rate, tf.Tensor)))
