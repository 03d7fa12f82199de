"""A weight that no output depends on gets None from a v1 loop, and zeros from a v2 one."""

from support import contents

PROGRAM = """import tensorflow as tf
class Cell(tf.nn.rnn_cell.RNNCell):
    state_size = output_size = 1
    def __call__(self, x, state, scope=None):
        a, b = (tf.get_variable(name, [1], initializer=tf.ones_initializer()) for name in "ab")
        return %s, state * b + x
out, _ = tf.nn.dynamic_rnn(Cell(), tf.ones([1, 3, 1]), dtype=tf.float32)
g = tf.gradients(out, tf.trainable_variables())
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    print(session.run(g))
"""


def test_a_cell_whose_output_ignores_its_state_is_held_back(migrated):
    old, new, result = migrated(PROGRAM % "x * a")
    assert result.codes == {"RT105"}
    assert contents(new) == contents(old)


def test_one_whose_output_reads_it_is_rewritten(migrated, tf1_runner):
    old, new, result = migrated(PROGRAM % "x * a + state")
    assert result.status == 0, result.err
    tf1_runner.assert_same(old, new)
