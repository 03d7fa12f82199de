"""The programs in programs.txt, each on the runtimes that its heading names."""

import re
from pathlib import Path

import pytest
from runtimes import standalone
from support import contents, write

from migrate.symbolic.porting import IN_KERAS_3, NOT_IN_TF_KERAS

HEADER, *SECTIONS = re.split(
    "^=== ", Path(__file__).with_name("programs.txt").read_text(), flags=re.M
)
PROGRAMS = [
    pytest.param(HEADER + body, runtime, id=f"{heading.split()[0]}-{runtime}")
    for heading, body in (section.split("\n", 1) for section in SECTIONS)
    for runtime in heading.split()[1:]
]
RUNNERS = {
    "graph": ("graph_keras", "graph_keras"),
    "eager": ("graph_keras", "eager_keras"),
    "keras3": ("graph_keras", "keras_3"),
    "keras22": ("tf1_keras", "tf1_keras"),
}


@pytest.mark.parametrize(("text", "runtime"), PROGRAMS)
def test_prints_what_the_original_did(text, runtime, migrated, request):
    before, after = map(request.getfixturevalue, RUNNERS[runtime])
    old, new, result = migrated(standalone(text) if runtime == "keras22" else text)
    assert result.status == 0, result.err
    after.assert_prints(new, before.printed(old))


def test_lists_missing_backend_calls_even_in_code_that_nothing_calls(migrated):
    body = """
def unused():
    return K.in_train_phase(1, 0) + K.square(2)
model = mlp()
f = K.function([model.input], K.gradients(K.sum(model.output), model.input))
"""
    assert "backend calls: in_train_phase\n" in migrated(HEADER + body)[2].err
    listed = "backend calls: in_train_phase, square, sum\n"
    assert listed in migrated(standalone(HEADER + body))[2].err


def test_the_lists_of_backend_calls_agree_with_keras_3(keras_3, tmp_path):
    program = """
        import keras, tensorflow as tf, tf_keras
        old = {n for n, f in vars(tf_keras.backend).items() if callable(f)} | {"get_session"}
        print(*sorted(old & set(dir(keras.backend))))
        print(*sorted(old - set(dir(tf.keras.backend))))
    """
    kept, lost = keras_3.run(write(tmp_path, program) / "main.py", "script").splitlines()
    assert set(kept.split()) == IN_KERAS_3
    assert set(lost.split()) <= NOT_IN_TF_KERAS


def test_a_nested_layer_that_only_keras_2_0_gives_is_noted(migrated):
    body = """
model = Sequential([cnn(), layers.Dense(1)])
maps = model.layers[0].get_layer("conv2").output
grads = K.gradients(model.layers[-1].output, maps)[0]
f = K.function([model.layers[0].input], [grads])
"""
    assert "RT332" in migrated(standalone(HEADER + body))[2].codes
    assert migrated(HEADER + body)[2].codes == {"RT232"}
    with_fallback = body.replace("[grads]", "[0 * maps if grads is None else grads]")
    assert migrated(standalone(HEADER + with_fallback))[2].codes == {"RT232"}


@pytest.mark.parametrize("start", ["K.variable(0.)", "K.variable(np.ones(1))"])
def test_a_sum_that_starts_as_a_variable_runs_eagerly(start, migrated, tf1_keras, eager_keras):
    """Only Keras 2.2's variables allow `+=`."""
    body = f"""
model = mlp()
loss = {start}
for layer in model.layers[1:]:
    loss += K.sum(layer.output**2)
print(*K.function([model.input], [loss] + K.gradients(loss, model.input))([rng.rand(2, 4)]))
"""
    old, _, _ = migrated(standalone(HEADER + body))
    eager_keras.assert_prints(migrated(HEADER + body)[1], tf1_keras.printed(old))


def test_a_callback_that_predicts_and_differentiates_needs_proof(
    migrated, graph_keras, eager_keras, tf1_keras
):
    body = """
tf.compat.v1.enable_resource_variables()  # or else training on Keras 2.2 has races
class Explainer(tf.keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        best = np.argmax(self.model.predict(batch[:1], verbose=0))
        grads = K.gradients(self.model.output[:, best], self.model.input)
        print(*K.function([self.model.input], grads)([batch]))
model, batch = mlp(), rng.rand(2, 4)
model.compile(tf.keras.optimizers.legacy.SGD(0.5), "mse")
model.fit(batch, rng.rand(2, 3), epochs=2, verbose=0, callbacks=[Explainer()])
"""
    assert migrated(HEADER + body)[2].codes == {"RT130"}
    old, new, _ = migrated(HEADER + body, "--unsafe")
    eager_keras.assert_prints(new, graph_keras.printed(old))
    old, new, result = migrated(standalone(HEADER + body).replace(".legacy", ""), "--unsafe")
    assert result.status == 0
    tf1_keras.assert_prints(new, tf1_keras.printed(old))


LIBRARY = {
    "setup.py": "from setuptools import setup\nsetup(name='lens', packages=['lens'])\n",
    "lens/__init__.py": "",
    "lens/maps.py": """
        from tensorflow.keras import backend as K
        def saliency(model):
            return K.function([model.input], K.gradients(model.output, model.input))
        def influence(loss, inputs):
            return K.function(inputs, K.gradients(loss, inputs))
    """,
    "lens/views.py": """
        from lens import maps
        def show(model, x):
            return maps.saliency(model)([x]), maps.influence(model.output, model.inputs)([x])
    """,
}


def test_a_library_is_judged_by_its_public_functions(migrated):
    old, new, result = migrated(LIBRARY)
    assert re.findall(r"maps\.py:(\d+):\d+: (RT\d+)", result.err) == [
        ("4", "RT130"),
        ("6", "RT233"),
    ]
    assert "`inputs` comes from a caller out of sight" in result.err
    assert contents(new) == contents(old)


def test_a_nested_list_stays_one_array_on_keras_3(migrated, tf1_keras, keras_3):
    body = """
model = mlp()
labels = layers.Input((3,))
f = K.function([model.input, labels], K.gradients(model.output * labels, model.input))
print(*f([[rng.rand(4)], [[0, 1, 0]]]))
"""
    old, new, _ = migrated(standalone(HEADER + body))
    keras_3.assert_prints(new, tf1_keras.printed(old))


def test_lists_an_import_that_keras_3_lacks(migrated):
    body = """
from tensorflow.keras.backend import function, gradients
model = mlp()
f = function([model.input], gradients(model.output, model.input))
"""
    assert "backend calls: function\n" in migrated(HEADER + body)[2].err
