import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
tf.enable_resource_variables()
x = tf.placeholder(tf.float32, [2])
w = tf.Variable([1.0, 2.0])
seen = tf.Variable(0.0, trainable=False)
with tf.GradientTape(watch_accessed_variables=False) as tape:
    tape.watch(w)
    target = tf.reduce_sum(tf.sin(w * x))
(slope,) = tape.gradient(target, [w])
step = tf.group(w.assign_sub(0.1 * slope), seen.assign_add(1.0))
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(2):
        session.run(step, {x: [0.5, 0.25]})
