"""The forward pass is built once, and each lap of a loop takes one row's gradient."""
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

x = tf.placeholder(tf.float32, [3])
w = tf.Variable([0.5, -1.0, 2.0])
y = tf.nn.softmax(w * x) * x[::-1]
by_input = tf.map_fn(lambda i: tf.gradients(y[i], x)[0], tf.range(3), dtype=tf.float32)


def jacobian(outputs, weights):
    def add_row(i, rows):
        return i + 1, rows.write(i, tf.gradients(outputs[i], weights)[0])

    _, rows = tf.while_loop(lambda i, _: i < 3, add_row, (0, tf.TensorArray(tf.float32, 3)))
    return rows.stack()


by_weight = jacobian(tf.tanh(w * x) * w[::-1], w)


def diagonal(total, i):
    return total + tf.gradients(y[i] * total[0], x)[0]


running = tf.scan(diagonal, tf.range(3), tf.ones(3))

with tf.Session() as session:
    session.run(w.initializer)
    print(session.run([by_input, by_weight, running], {x: [0.1, 0.4, -0.3]}))
