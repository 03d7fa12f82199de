"""Random legacy programs, whose data flows through most of what Python offers."""

PRELUDE = """\
import functools

import numpy as np
import tensorflow as tf

STORE = {}


class Holder:
    def __init__(self, value):
        self.value = value
        self.seen = []

    def mix(self, other):
        self.value = tf.tanh(self.value + other)
        self.seen.append(self.value)

    @property
    def doubled(self):
        return 2.0 * self.value


def blend(a, b=None, *rest, scale=0.5):
    if b is None:
        return tf.sin(a)
    return scale * sum(rest, a * b)


def remember(key, value):
    STORE[key] = tf.cos(value)


def scaler(by):
    squashed = tf.tanh(by)
    return lambda value: value * squashed


def slope(y, x):
    (found,) = tf.gradients(y, x)
    return tf.zeros(3) if found is None else found


def run():
    rng = np.random.RandomState(0)
    a, b, c = (tf.constant(rng.randn(3), tf.float32) for _ in range(3))
    d = tf.Variable(rng.randn(3), dtype=tf.float32)
    e = tf.constant(rng.randn(3), tf.float32)
    items, holder, out = [a * 0.5], Holder(b), []
    remember("k", c)
    scale = scaler(e)
"""
NAMES = "abcde"
EXPRESSIONS = [
    *("{0}", "tf.tanh({0} + {1})", "tf.sin({0}) * {1}", "tf.convert_to_tensor({0})"),
    *("blend({0})", "blend({0}, {1}, {2})", "tf.stop_gradient({0}) * {1}", "scale({0})"),
    *("items[-1]", "items[0]", "tf.add_n(items) * 0.1", "holder.value", "holder.doubled"),
    *('STORE["k"]', "({0} if rng.rand() < 0.5 else {1})", "tf.cast({0}, tf.float32)"),
    "functools.reduce(lambda p, q: tf.tanh(p + q), [{0}, {1}, {2}])",
    "tf.add_n([tf.sin(v) for v in [{0}, {1}] + holder.seen])",
    "tf.unstack(tf.stack([{0}, {1}]))[1]",
]
STATEMENTS = [
    *["{name} = {value}"] * 4,
    *("{name}, {other} = {other}, {value}", "items.append({value})", "items[0] = {value}"),
    *("holder.mix({value})", "holder = Holder({value})", 'remember("k", {value})'),
    *("scale = scaler({value})", "items = items + [{value}]", "holder.value = {value}"),
]
GRADIENTS = [
    "out.append(tf.gradients({value} * {name}, {other}))",
    "out.append(tf.gradients({name}, [{other}, {third}], {third} + 1.0))",
    "out.append(tf.gradients([{name}, tf.sin({value})], items))",
    "out.append(tf.gradients({value} * {name}, {other}, stop_gradients=[{third}]))",
    '{name} = tf.tanh(tf.gradients({value} * {other}, {other}, unconnected_gradients="zero")[0])',
    "{name} = tf.tanh(slope({value} * {other}, {other}))",
]
BLOCKS = ["for _ in range(3):", "if rng.rand() < 0.7:", 'with tf.name_scope("s"):', "try:"]


def program(random):
    def fill(template):
        name, other, third = random.sample(NAMES, 3)
        value = random.choice(EXPRESSIONS).format(*random.choices(NAMES, k=3))
        return template.format(name=name, other=other, third=third, value=value)

    def block(length, depth):
        for _ in range(length):
            draw = random.random()
            if draw < 0.2 and depth < 2:
                header = random.choice(BLOCKS)
                yield header
                yield from ("    " + line for line in block(random.randint(1, 3), depth + 1))
                if header == "try:" or (header.startswith("if") and random.random() < 0.5):
                    yield "except KeyError:" if header == "try:" else "else:"
                    yield "    " + fill(random.choice(STATEMENTS))
            else:
                yield fill(random.choice(GRADIENTS if draw > 0.85 else STATEMENTS))

    body = [
        *block(random.randint(3, 9), 0),
        fill(random.choice(GRADIENTS)),
        "return out, a, b, c, d, e",
    ]
    text = PRELUDE + "".join(f"    {line}\n" for line in body)
    if "slope(" not in "".join(body):
        text = text[: text.index("def slope")] + text[text.index("def run") :]
    return text
