"""A correct port of original.py."""

import tensorflow.compat.v1 as tf
from layers import batches, descend, net, noisy_rows, weights

tf.disable_v2_behavior()
tf.enable_resource_variables()
tf.enable_control_flow_v2()


def two_paths(x):
    w = weights(4, 4)
    with tf.GradientTape() as tape:
        decay = tf.nn.l2_loss(w)
        loss = tf.nn.l2_loss(tf.matmul(net(x), w)) + 0.01 * decay
    grads = tape.gradient(loss, [w])
    return tf.train.AdamOptimizer().apply_gradients(zip(grads, [w]))


def weighted(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
    return tape.gradient(y, [x], output_gradients=tf.random.normal([4, 4]))


def weights_that_depend_on_the_source(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
    rebuilt = tape.gradient(y, x, output_gradients=y)
    return descend(tf.nn.l2_loss(rebuilt - x))


def stopped(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
        product = y * tf.stop_gradient(y)
    return tape.gradient(product, [x])


def stopped_by_argument(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        h = net(x)
        with tape.stop_recording():
            h = tf.identity(h)
        product = h * x
    return tape.gradient(product, [x])


def watched(x):
    scale = tf.Variable(tf.ones([4]), trainable=False)
    with tf.GradientTape() as tape:
        tape.watch([x, scale])
        y = net(x * scale)
    grads = tape.gradient(y, [x, scale])
    return [grad for grad in grads if grad is not None]


def indexed(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
    slope = tape.gradient(y, x)
    return tf.reduce_sum(x * slope)


def overridden(x):
    doubled = tf.custom_gradient(lambda value: (tf.identity(value), lambda grad: 2 * grad))
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(doubled(x))
    return tape.gradient(y, [x])


def applied_by_hand(x):
    w = weights(4, 4)
    with tf.GradientTape() as tape:
        loss = tf.nn.l2_loss(tf.matmul(net(x), w))
    grad = tape.gradient(loss, w)
    return tf.assign_sub(w, 0.1 * grad).op


def reordered(x):
    t = tf.random.uniform([4, 4])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([x, t])
        u = net(x * t)
    u_x = tape.gradient(u, x)
    u_t = tape.gradient(u, t)
    return descend(tf.nn.l2_loss(u_t - 0.3 * u_x))


def never_fetched(x):
    label = tf.placeholder(tf.float32, [None, 4])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
        score = y * y * label
    tape.gradient(score, [x])
    return y


def in_a_loop(x):
    w = weights(4, 4)

    def body(step, code):
        with tf.GradientTape() as tape:
            tape.watch(code)
            energy = tf.nn.l2_loss(tf.tanh(tf.matmul(code, w))) + tf.nn.l2_loss(code)
        return step + 1, code - 0.1 * tape.gradient(energy, code)

    return tf.while_loop(lambda step, _: step < 3, body, (0, x))[1]


def through_a_loop(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = noisy_rows(x) + x
    return tape.gradient(y, [x])


def from_a_dataset(x):
    w = weights(4, 4)
    with tf.GradientTape() as tape:
        loss = tf.nn.l2_loss(tf.matmul(batches(), w))
    return tape.gradient(loss, [w])


def sparse(x):
    table = weights(1000, 4)
    with tf.GradientTape() as tape:
        rows = tf.gather(table, tf.random.uniform([4], maxval=3, dtype=tf.int32))
        y = tf.tanh(rows * x)
    grads = tape.gradient(y, [table])
    return tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(grads, [table]))


def second_order(x):
    v = weights(4)
    with tf.GradientTape(persistent=True) as tape:
        loss = tf.reduce_sum(tf.tanh(x * v) ** 2)
        slope = tape.gradient(loss, v)
    return [tape.jacobian(slope, v)]


def keras_function(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = net(x)
    return tf.keras.backend.function([x], tape.gradient(y, [x]))
