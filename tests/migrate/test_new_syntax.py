"""What the newest Pythons read otherwise, or read at all."""

import sys

import pytest
from support import contents

START = "import tensorflow as tf\n\ndef run():\n    x = tf.constant(2.0)\n"
END = "    return tf.gradients(y, x)\n"
GUARDED = START + "    try:\n        y = x * x\n    except {}:\n        raise\n" + END
NEEDS_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="it is Python 3.15 syntax")


@pytest.mark.parametrize("caught", ["IOError, e", "(IOError, KeyError), error"])
def test_a_comma_for_as_is_python_2(caught, migrated):
    old, new, result = migrated(GUARDED.format(caught))
    assert result.codes == {"RT401"}
    assert contents(new) == contents(old)


@pytest.mark.parametrize("caught", ["IOError, KeyError", "(IOError, error)"])
def test_two_classes_are_not(caught, migrated):
    assert migrated(GUARDED.format(caught))[2].status == 0


def test_a_template_carries_a_tensor_and_keeps_its_text(migrated, runner):
    body = (
        '    kept = t"""one\n    {tf.sin(x)}"""\n'
        "    y = x * x * len(kept.strings[0]) + kept.values[0]\n"
    )
    old, new, result = migrated(START + body + END)
    assert result.status == 0
    runner.assert_same(old, new)


@NEEDS_3_15
@pytest.mark.parametrize(
    "terms",
    [
        "[*pair for pair in ([first, 1.0], [2.0, 3.0])][0]",
        "{**table for table in ({'a': first}, {'b': 1.0})}['a']",
    ],
)
def test_a_comprehension_may_unpack(terms, migrated):
    _, new, _ = migrated(f"{START}    first = tf.sin(x)\n    y = x * {terms}\n{END}")
    assert b"tape.watch(x)\n        first = " in contents(new)["main.py"]
