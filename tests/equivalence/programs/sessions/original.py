"""Session code on reference variables and v1 control flow."""

import tensorflow.compat.v1 as tf
from layers import batches, descend, net, noisy_rows, weights

tf.disable_v2_behavior()


def two_paths(x):
    w = weights(4, 4)
    decay = tf.nn.l2_loss(w)
    loss = tf.nn.l2_loss(tf.matmul(net(x), w)) + 0.01 * decay
    grads = tf.gradients(loss, [w])
    return tf.train.AdamOptimizer().apply_gradients(zip(grads, [w]))


def weighted(x):
    y = net(x)
    return tf.gradients(y, x, grad_ys=tf.random.normal([4, 4]))


def weights_that_depend_on_the_source(x):
    y = net(x)
    rebuilt = tf.gradients(y, x, grad_ys=y)[0]
    return descend(tf.nn.l2_loss(rebuilt - x))


def stopped(x):
    y = net(x)
    return tf.gradients(y * tf.stop_gradient(y), x)


def stopped_by_argument(x):
    h = net(x)
    return tf.gradients(h * x, x, stop_gradients=[h])


def watched(x):
    scale = tf.Variable(tf.ones([4]), trainable=False)
    y = net(x * scale)
    grads = tf.gradients(y, [x, scale])
    return [grad for grad in grads if grad is not None]


def indexed(x):
    y = net(x)
    slope = tf.gradients(y, x)[0]
    return tf.reduce_sum(x * slope)


def overridden(x):
    with tf.get_default_graph().gradient_override_map({"Identity": "Doubled"}):
        h = tf.identity(x)
    return tf.gradients(net(h), x)


def applied_by_hand(x):
    w = weights(4, 4)
    loss = tf.nn.l2_loss(tf.matmul(net(x), w))
    grad = tf.gradients(loss, w)[0]
    return tf.assign_sub(w, 0.1 * grad).op


def reordered(x):
    t = tf.random.uniform([4, 4])
    u = net(x * t)
    u_t = tf.gradients(u, t)[0]
    u_x = tf.gradients(u, x)[0]
    return descend(tf.nn.l2_loss(u_t - 0.3 * u_x))


def never_fetched(x):
    label = tf.placeholder(tf.float32, [None, 4])
    y = net(x)
    tf.gradients(y * y * label, x)
    return y


def in_a_loop(x):
    w = weights(4, 4)

    def body(step, code):
        energy = tf.nn.l2_loss(tf.tanh(tf.matmul(code, w))) + tf.nn.l2_loss(code)
        return step + 1, code - 0.1 * tf.gradients(energy, code)[0]

    return tf.while_loop(lambda step, _: step < 3, body, (0, x))[1]


def through_a_loop(x):
    y = noisy_rows(x) + x
    return tf.gradients(y, x)


def from_a_dataset(x):
    w = weights(4, 4)
    loss = tf.nn.l2_loss(tf.matmul(batches(), w))
    return tf.gradients(loss, [w])


def sparse(x):
    table = weights(1000, 4)
    rows = tf.gather(table, tf.random.uniform([4], maxval=3, dtype=tf.int32))
    grads = tf.gradients(tf.tanh(rows * x), [table])
    return tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(grads, [table]))


def second_order(x):
    v = weights(4)
    loss = tf.reduce_sum(tf.tanh(x * v) ** 2)
    return tf.hessians(loss, v)


def keras_function(x):
    y = net(x)
    return tf.keras.backend.function([x], tf.keras.backend.gradients(y, x))
