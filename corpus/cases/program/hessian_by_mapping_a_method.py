"""The tape has to get into a method that map_fn calls, and record there."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()


class Curvature:
    def __init__(self, cost, weights):
        self.cost, self.weights = cost, weights

    def times(self, vector):
        slope = tf.gradients(self.cost, self.weights)[0]
        return tf.gradients(slope * tf.stop_gradient(vector), self.weights)[0]

    def matrix(self):
        return tf.map_fn(self.times, tf.eye(2))


w = tf.Variable([0.5, -1.0])
curvature = Curvature(tf.reduce_sum(tf.sin(w) * w[::-1] ** 2), w)
column = curvature.times(tf.ones(2))
hessian = curvature.matrix()

with tf.Session() as session:
    session.run(w.initializer)
    print(session.run([column, hessian]))
