"""On TF 1.15 a tape does not see the penalty that the scope's regularizer builds."""
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.constant([1.0, 2.0, 3.0])
tf.get_variable_scope().set_regularizer(tf.nn.l2_loss)
w = tf.get_variable("w", initializer=[1.0, 2.0, 3.0])
y = tf.reduce_sum(w * x) + tf.add_n(tf.get_collection("regularization_losses"))
g = tf.gradients(y, [w])
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    print(sess.run(g))
