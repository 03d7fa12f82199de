"""What must not be rewritten by default, with the code and the line that say why."""

import re
import textwrap

import pytest
from support import contents

HEADER = """\
import numpy as np
import tensorflow as tf
from tensorflow.keras import backend as K
from tensorflow.keras import layers
x = layers.Input((3,))
model = tf.keras.Model(x, layers.Dense(2)(layers.Dense(3, name="inner")(x)))
"""
ENDING = "f = K.function([x], K.gradients(loss, x))\n"

# The line marked with "!" is the one that has to be named.
OBSTACLES = {
    "override on part of the model": """RT231
        with tf.compat.v1.get_default_graph().gradient_override_map({"Relu": "Guided"}):
            base = tf.keras.applications.VGG16()
        x, loss = base.input, layers.Dense(2, "relu")(base.output)  # !
    """,
    "override that is chosen at run time": """RT231
        with tf.compat.v1.get_default_graph().gradient_override_map({"Relu": input()}):
            model = tf.keras.applications.VGG16()  # !
        x, loss = model.input, model.output
    """,
    "override on the loss too": """RT231
        with tf.compat.v1.get_default_graph().gradient_override_map({"Relu": "Guided"}):
            model = tf.keras.applications.VGG16()
            x, loss = model.input, K.relu(model.output)  # !
    """,
    "override and an inner source": """RT231
        with tf.compat.v1.get_default_graph().gradient_override_map({"Relu": "Guided"}):
            model = tf.keras.applications.VGG16()
        f = K.function([model.input], K.gradients(model.output, model.layers[2].output))  # !
    """,
    "override on a model that is built later": """RT231
        with tf.compat.v1.get_default_graph().gradient_override_map({"Relu": "Guided"}):
            model = tf.keras.Sequential([layers.Dense(2, "relu")])  # !
        model.build((None, 3))
        x, loss = model.input, model.output
    """,
    "layer that is only named like an input": """RT233
        model = tf.keras.models.load_model("m.h5")
        inner = model.get_layer("decoder_input").input
        f = K.function([model.input], K.gradients(model.output, inner))  # !
    """,
    "loop rebinds a name that a supplied loss reads": """RT233
        unit = 0
        loss = model.output[:, unit]  # !
        def saliency():
            grads = K.gradients(loss, x)
            return K.function([x], grads)
        for unit in range(2):
            saliency()
    """,
    "comprehension hides a name": """RT233
        n = 0
        loss = model.output[:, n]  # !
        fs = [K.function([x], K.gradients(loss * n, x)) for n in (1, 2)]
    """,
    "two models with the same layer names": """RT232
        one = tf.keras.applications.VGG16()  # !
        two = tf.keras.applications.VGG16()
        loss = K.sum(one.output * two.output)
        f = K.function([one.input, two.input], K.gradients(loss, one.input))
    """,
    "layer keeps a tensor that is read later": """RT232
        class Attention(layers.Layer):
            def call(self, t):
                self.share = K.softmax(t)
                return t * self.share
        attention = Attention()
        model = tf.keras.Model(x, attention(x))
        f = K.function([x], K.gradients(model.output, x))
        g = K.function([x], [attention.share])  # !
    """,
    "stateful layer": """RT232
        x = layers.Input((3, 2), batch_size=1)
        loss = layers.LSTM(2, stateful=True)(x)  # !
    """,
    "source is passed through beside a skip": """RT232
        hidden = layers.Dense(2)(x)
        twin = layers.Activation("linear")(hidden)  # !
        total = layers.Add()([hidden, twin])
        f = K.function([x], K.gradients(total, twin))
    """,
    "attribute changes before the function is made": """RT233
        import argparse
        args = argparse.Namespace(unit=0)
        loss = model.output[:, args.unit]  # !
        args.unit = 1
    """,
    "callee gets the loss and reads another layer": """RT233
        def cam(score):
            return K.function([x], K.gradients(score, model.layers[1].output))([1])  # !
        cam(model.output[:, 0])
    """,
    "value changes before the loss is differentiated": """RT233
        scale = 1
        loss = model.output * scale  # !
        def saliency():
            grads = K.gradients(loss, x)
            return K.function([x], grads)
        scale = 2
        saliency()
    """,
    "altered activation": """RT232
        model.layers[-1].activation = tf.keras.activations.linear  # !
        loss = K.sum(model.output)
    """,
    "training phase after the model is built": """RT232
        K.set_learning_phase(1)  # !
        loss = K.sum(model.output)
    """,
    "training phase that is turned off again": """RT131
        K.set_learning_phase(1)  # !
        loss = layers.Dropout(0.5)(x)
        K.set_learning_phase(0)
    """,
    "activation set under a test for another": """RT232
        for layer in model.layers[1:]:
            if layer.activation == tf.keras.activations.softmax:
                layer.activation = tf.nn.relu  # !
        loss = model.output
    """,
    "loss of an earlier lap is kept": """RT233
        for unit in range(3):
            if unit != 1:
                loss = model.output[:, unit]
            f = K.function([x], K.gradients(loss, x))  # !
    """,
    "test of an object that a call changes": """RT233
        log = open("log")
        for unit in range(3):
            if not log.closed:
                loss = model.output[:, unit]
            f = K.function([x], K.gradients(loss, x))  # !
            log.close()
    """,
    "training phase that is forgotten": """RT232
        K.set_learning_phase(1)  # !
        K.clear_session()
        model = tf.keras.applications.MobileNet()
        x, loss = model.input, model.output
    """,
    "model of a callback": """RT130
        class Watcher(tf.keras.callbacks.Callback):
            def on_epoch_end(self, epoch, logs):
                grads = K.gradients(self.model.output, self.model.input)  # !
                self.slope = K.function([self.model.input], grads)
    """,
    "lambda reads a loop variable": """RT131
        net = x
        for scale in range(1, 4):
            net = layers.Lambda(lambda t: t * scale)(net)  # !
        loss = K.sum(net)
    """,
    "lambda reads a tensor": """RT232
        net = layers.Lambda(lambda t: t * K.sum(x))(model.output)  # !
        loss = K.sum(net)
    """,
    "layer of a nested model": """RT232
        outer = tf.keras.Sequential([model, layers.Dense(1)])
        inner = outer.layers[0].get_layer("inner").output  # !
        loss = K.sum(outer.output) + K.sum(inner)
    """,
    "compiled loss": """RT233
        model.compile("sgd", "mse")
        loss = model.total_loss  # !
    """,
    "random draws would swap": """RT233
        loss = K.sum(model.output * np.random.rand(2))  # !
        batch = np.random.rand(1, 3)
    """,
    "random draw would repeat": """RT233
        loss = K.sum(model.output * np.random.rand(2))  # !
        g = K.function([x], [loss])
    """,
    "array changed under another name": """RT233
        wanted = np.random.rand(2)  # !
        alias = wanted
        loss = K.sum(model.output * wanted)
        alias *= 2
        print(wanted)
    """,
    "global changed before a helper runs again": """RT233
        scale = 1
        def scaled(t):
            return t * scale  # !
        loss = scaled(model.output)
        scale = 2
    """,
    "helper reads a computed global": """RT233
        half = model.output / 2
        def total():
            return K.sum(half)  # !
        loss = total()
    """,
    "loss grows from lap to lap": """RT233
        loss = 0
        for unit in range(2):
            loss = loss + model.output[:, unit]  # !
            f = K.function([x], K.gradients(loss, x))
    """,
    "inner tensor is fed": """RT233
        inner = model.get_layer("inner").output
        f = K.function([inner], K.gradients(model.output, inner))  # !
    """,
    "gradient penalty in a loss": """RT131
        def penalty(y_true, y_pred):
            return K.sum(K.square(K.gradients(y_pred, x)[0]))  # !
        model.compile("sgd", penalty)
    """,
    "gradient in a lambda layer": """RT230
        slope = layers.Lambda(lambda t: K.gradients(t[0], t[1])[0])([model.output, x])  # !
    """,
    "weights of a Keras 2.2 LSTM": """RT232
        import keras
        steps = keras.Input((3, 2))
        memory = keras.layers.LSTM(2)  # !
        model = keras.Model(steps, memory(steps))
        f = K.function([steps], K.gradients(model.output, model.trainable_weights))
    """,
    "layer computes when it is built": """RT232
        class Scaled(layers.Layer):
            def build(self, shape):
                self.scale = K.exp(self.add_weight("w", ()))
            def call(self, t):
                return t * self.scale  # !
        model = tf.keras.Model(x, Scaled()(x))
        loss = model.output
    """,
    "two gradients through Keras 2.2 dropout": """RT133
        import keras
        model = keras.Model(x, keras.layers.Dropout(0.5)(x))
        f = K.function([x], [K.gradients(model.output[:, n], x)[0] for n in range(3)])  # !
    """,
    "layer altered by setattr": """RT232
        setattr(model.layers[-1], "activation", tf.tanh)  # !
        loss = model.output
    """,
    "layer altered through its table": """RT232
        vars(model.layers[-1]).update(activation=tf.tanh)  # !
        loss = model.output
    """,
    "layer altered through a model that shares it": """RT232
        twin = tf.keras.Model(model.input, model.output)
        twin.layers[-1].activation = tf.tanh  # !
        loss = model.output
    """,
    "array of a Lambda changes": """RT131
        mask = np.ones(3)
        loss = layers.Lambda(lambda t, m: t * m, arguments={"m": mask})(x)  # !
        mask[0] = 0
    """,
    "array of an own layer changes": """RT131
        class Masked(layers.Layer):
            def __init__(self, kept):
                super().__init__()
                self.kept = kept
            def call(self, t):
                return t * self.kept
        mask = np.ones(3)
        loss = Masked(mask)(x)  # !
        mask[0] = 0
    """,
    "batch normalisation frozen since": """RT132
        model = tf.keras.Model(x, layers.BatchNormalization()(x))
        model.trainable = False  # !
        f = K.function([x, K.learning_phase()], K.gradients(model.output, x))
        f([np.ones((2, 3)), 1])
    """,
    "weights frozen after they are listed": """RT131
        grads = K.gradients(model.output, model.trainable_weights)
        model.layers[1].trainable = False  # !
        f = K.function([x], grads)
    """,
    "loss reads both sides of a dropout": """RT232
        model = tf.keras.Sequential([x, layers.Dense(3), layers.Dropout(0.5, name="drop")])  # !
        loss = model.output + model.layers[0].output
        f = K.function([model.input], K.gradients(loss, model.get_layer("drop").output))
    """,
    "own layer in a Sequential reads a global": """RT131
        scale = 1.0
        class Scaled(layers.Layer):
            def call(self, t):
                return t * scale  # !
        loss = tf.keras.Sequential([Scaled()])(x)
        scale = 3.0
    """,
    "Lambda in a Sequential draws numbers": """RT232
        model = tf.keras.Sequential()
        model.add(layers.Lambda(lambda t: t * np.random.rand(3), input_shape=(3,)))  # !
        x, loss = model.input, model.output
    """,
    "own layer altered by its method": """RT232
        class Scaled(layers.Layer):
            def anneal(self):
                self.scale = 2.0
        model = tf.keras.Sequential([x, Scaled()])
        model.layers[0].anneal()  # !
        x, loss = model.input, model.output
    """,
    "nested Sequential loses a layer": """RT131
        base = tf.keras.Sequential([layers.Dense(3), layers.Softmax()])
        loss = base(x)
        base.pop()  # !
    """,
    "Sequential grows after its output is read": """RT233
        same = model = tf.keras.Sequential([layers.Dense(3, input_dim=3)])
        x, loss = model.input, 2 * model.output
        same.add(layers.Softmax())  # !
    """,
    "layer called again after its last output is read": """RT233
        loss = 2 * model.layers[1].get_output_at(-1)
        model.layers[1](x)  # !
    """,
    "backend setting changes": """RT232
        loss = model.output / K.epsilon()
        K.set_epsilon(0.1)  # !
    """,
    "Keras is patched": """RT232
        layers.Dense.call = None  # !
        loss = model.output
    """,
    "op on weights inside a model": """RT232
        tied = tf.matmul(model.output, tf.transpose(model.layers[-1].kernel))  # !
        loss = tf.keras.Model(x, tied).output
    """,
    "array changes under an attribute's name": """RT233
        class Schedule:
            def __init__(self):
                self.rates = np.ones(2)
            def decay(self):
                self.rates *= 0.5
        schedule = Schedule()
        current = schedule.rates  # !
        loss = model.output * current
        schedule.decay()
    """,
    "never evaluated": """RT131 RT132
        grads = K.gradients(model.output, x)  # !
    """,
    "never evaluated, and compiled": """RT204
        grads = K.gradients(model.total_loss, x)  # !
    """,
    "model from another package": """RT130
        import zoo
        model = zoo.network()
        f = K.function([model.input], K.gradients(model.output, model.input))  # !
    """,
    "activation with a loop, known by name": """RT103
        tf.keras.utils.get_custom_objects()["wave"] = lambda h: tf.map_fn(tf.sin, h)
        f = K.function([x], K.gradients(model.output, x))  # !
    """,
    "helper has another caller": """RT234
        def score(network):
            return K.sum(network.output)
        g = K.function([x], [score(model)])  # !
        loss = score(model)
    """,
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_is_left_with_its_obstacle(name, migrated):
    code, body = OBSTACLES[name].split("\n", 1)
    text = HEADER + textwrap.dedent(body).rstrip() + "\n"
    text += "" if "K.gradients" in text else ENDING
    old, new, result = migrated(text)
    assert (result.status, result.codes) == (1, set(code.split())), result.err
    assert contents(new) == contents(old)
    marked = next(n for n, line in enumerate(text.splitlines(), 1) if "# !" in line)
    assert re.findall(r"main\.py:(\d+)", result.err.splitlines()[0])[-1] == str(marked), result.err
