"""Every outcome other than match and mismatch, devices, long runs and two interpreters."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from equivalence.options import HarnessError, RunOptions
from equivalence.reference import assert_matches_recording
from equivalence.scratch import Tree
from equivalence.summary import render
from equivalence.verdicts import Outcome
from equivalence.verify import verify

HEADER = """
    import os
    import numpy as np
    import tensorflow.compat.v1 as tf
    tf.disable_eager_execution()
    tf.enable_resource_variables()
    x = tf.placeholder(tf.float32, [3, 2])
    def slope(forward, source=x):
        with tf.GradientTape() as tape:
            tape.watch(source)
            y = forward(source)
        return tape.gradient(y, [source])
"""
SMALL = (
    HEADER
    + """
    def gradient():
        return tf.gradients(tf.sin(x), x)
    tf.Session().run(gradient(), {x: np.random.rand(3, 2)})
"""
)
MANY = (
    HEADER
    + """
    def right():
        return tf.gradients(tf.sin(x), x)
    def wrong():
        return tf.gradients(tf.cos(x), x)
    def zero():
        return tf.gradients(0 * x, x)
    def unrepeatable():
        scale = 1 + int.from_bytes(os.urandom(4), "big") / 2**26
        return tf.gradients(scale * tf.abs(x), x)
    def on_the_second_device():
        with tf.device("/cpu:1"):
            return tf.gradients(tf.tanh(x), x)
    def on_both_devices():
        with tf.device(lambda op: "/cpu:0" if op.type == "Cos" else "/cpu:1"):
            return tf.gradients(tf.tanh(tf.sin(x)), x)
    def indexed_after_the_run():
        return tf.gradients(tf.exp(x), x)
    def half_of_a_line(flag=True):
        return tf.gradients(tf.sinh(x), x) if flag else tf.gradients(tf.cosh(x), x)
    def uncalled():
        return tf.gradients(tf.tan(x), x)
    fetches = [right(), wrong(), zero(), unrepeatable(), on_the_second_device(), on_both_devices()]
    fetches += [half_of_a_line(), indexed_after_the_run()]
    session = tf.Session(config=tf.ConfigProto(device_count={"CPU": 2}))
    for _ in range(4):
        session.run(fetches, {x: np.random.rand(3, 2)})[-1][0]
"""
)
ENDLESS = (
    HEADER
    + """
    w = tf.Variable(tf.random.normal([2]))
    def gradient():
        return tf.gradients(tf.sin(w), w)
    step = w.assign_sub(0.001 * gradient()[0])
    session = tf.Session()
    session.run(w.initializer)
    while True:
        session.run(step)
"""
)


def ported(text):
    """Turn each `tf.gradients(f(x), x)` into a tape."""
    for source in "xw":
        text = text.replace(f"), {source})", f"), source={source})")
    text = text.replace("tf.gradients(tf.sin(w)", "slope(lambda w: tf.sin(w)")
    return text.replace("* x, x)", "* x)").replace("tf.gradients(", "slope(lambda x: ")


@pytest.fixture(scope="module")
def many(project_of, once, version, python):
    project = project_of(MANY)
    port = ported(MANY).replace("tf.cos(x)", "tf.sin(x)")
    port = port.replace("tf.exp(x), source=x)", "tf.exp(x), source=x)[0]")
    port = port.replace("tf.abs(x)", "tf.maximum(x, -x)")  # other ops, so no twin can decide
    port = port.replace("tape.gradient(y, [source])", "[tape.gradient(y, source)]")
    command = [python, "port.py"]
    return project, once(f"many on {version}", lambda: project.verify(port, command, device="cpu"))


@pytest.mark.parametrize(
    ("function", "outcome"),
    [
        ("right", Outcome.MATCH),
        ("wrong", Outcome.MISMATCH),
        ("zero", Outcome.VACUOUS),
        ("unrepeatable", Outcome.NOISY),
        ("indexed_after_the_run", Outcome.MISMATCH),
        ("half_of_a_line", Outcome.NOT_REACHED),
        ("uncalled", Outcome.NOT_REACHED),
    ],
)
def test_each_site_gets_its_own_outcome(many, function, outcome):
    project, verification = many
    found = {verdict.outcome for verdict in project.verdicts(verification, function)}
    assert found == {outcome}, render(verification)


def test_only_the_sites_that_matched_are_proved(many):
    project, verification = many
    assert project.proved(verification) == {"right", "on_the_second_device", "on_both_devices"}
    assert not verification.ok


def test_the_device_is_read_from_the_run(many):
    project, verification = many
    devices = {
        name: project.verdicts(verification, name)[0].device for name in project.sites.values()
    }
    assert devices["right"] == "CPU:0"
    assert devices["on_the_second_device"] == "CPU:1"
    assert devices["on_both_devices"] == "CPU:1 (Cos on CPU:0)"


def test_an_endless_run_is_stopped_after_its_steps(project_of, python):
    verification = project_of(ENDLESS).verify(ported(ENDLESS), [python, "port.py"], steps=2)
    assert verification.ok, render(verification)
    assert verification.verdicts[0].evaluations == 2
    assert "stopped" in render(verification)


def test_a_script_is_found_after_a_change_of_directory(tmp_path, quick):
    """Python names it by a relative path, which the root also has."""
    (tmp_path / "sub").mkdir()
    for path in "port.py", "sub/port.py":
        (tmp_path / path).write_text(textwrap.dedent(SMALL))
    port = {"sub/port.py": textwrap.dedent(ported(SMALL)).encode()}
    command = [quick, "-c", "import os, runpy; os.chdir('sub'); runpy.run_path('port.py')"]
    verification = verify(Tree(tmp_path), Tree(tmp_path, port), command, RunOptions(), [])
    assert [site.path for site in verification.proved] == ["sub/port.py"], render(verification)


def test_a_worker_that_ends_is_checked_whole_and_does_not_stop_the_replay(
    project_of, quick, monkeypatch
):
    worker = """
    import multiprocessing
    def work():
        session, fetch = tf.Session(), gradient_in_worker()
        unfetched = tf.gradients(tf.tan(x), x)
        for _ in range(6):
            session.run(fetch, {x: np.ones([3, 2])})
    def gradient_in_worker():
        return tf.gradients(tf.cos(x), x)
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    process.join()
"""
    program = ENDLESS.replace("    w = ", worker + "    w = ")
    project, emitted = project_of(program), "checks"
    project.sites = {site: name for site, name in project.sites.items() if name == "gradient"}
    verification = project.verify(
        ported(program), [quick, "port.py"], emit_tests=project.root / emitted
    )
    assert len(verification.proved) == 3, render(verification)
    (project.root / "port.py").write_text(textwrap.dedent(ported(program)))
    monkeypatch.setenv("RETAPE_PYTHON", quick)
    assert_matches_recording(project.root / emitted / "recorded_gradients")


def test_in_functions_a_mismatch_casts_doubt_only_on_the_calls_behind_it(project_of, tf2):
    original = """
        import tensorflow as tf
        def alone(x):
            return tf.gradients(tf.sin(x), x)[0]
        def first_order(x):
            return tf.gradients(tf.sin(x), x)[0]
        def second_order(x):
            return tf.gradients(first_order(x) * x, x)[0]
        def compiled(x):
            return tf.gradients(tf.sin(x), x)[0]
        for function in alone, second_order:
            tf.function(function)(tf.random.normal([3]))
        tf.function(compiled, jit_compile=True)(tf.ones([3]))
    """
    port = original.replace("first_order(x) * x", "tf.stop_gradient(first_order(x)) * x")
    port = re.sub(
        r"return tf.gradients\((.*), x\)\[0\]",
        r"with tf.GradientTape() as tape: tape.watch(x); y = \1\n"
        r"            return tape.gradient(y, x)",
        port,
    )
    project = project_of(original)
    verification = project.verify(port, [tf2, "port.py"])
    assert project.proved(verification) == {"alone"}, render(verification)
    assert {project.sites[site] for site in verification.doubted} == {"first_order"}
    assert "XLA" in project.verdicts(verification, "compiled")[0].detail


def test_a_session_program_may_be_ported_to_eager_code(project_of, tf2):
    port = """
        import numpy as np, tensorflow as tf
        def gradient(x):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = tf.sin(x)
            return tape.gradient(y, x)
        gradient(tf.constant(np.random.rand(3, 2), tf.float32))
    """
    verification = project_of(SMALL).verify(port, [tf2, "port.py"])
    assert verification.ok, render(verification)
    assert not verification.verdicts[0].detail


def test_weight_gradients_of_a_driver_outside_the_tree_are_checked(project_of, tf2):
    original = HEADER + "    def penalty(w):\n        return tf.gradients(tf.sin(w), w)\n"
    frozen = ported(original).replace("return slope", "return tf.stop_gradient(slope") + "    )"
    driver = (
        "from port import *; w = tf.Variable([0.5]); "
        "tf.train.AdamOptimizer().minimize(w * penalty(w)[0])"
    )
    verification = project_of(original).verify(frozen, [tf2, "-c", driver])
    assert [v.outcome for v in verification.verdicts] == [Outcome.MATCH], render(verification)
    assert [verdict.outcome for verdict in verification.weight_gradients] == [Outcome.MISMATCH]
    assert not verification.proved


def test_reordered_sources_match_only_where_a_run_shows_that_they_are_used_alike(project_of, tf2):
    template = """
        import tensorflow.compat.v1 as tf
        tf.disable_eager_execution()
        v, w = tf.Variable(1.0, name="v"), tf.Variable(2.0, name="w")
        with tf.GradientTape(persistent=True) as tape:
            y = tf.sin(v) * w
        def followed():
            {results} = {call}
            return for_v - for_w
        def swapped():
            for_v, for_w = {call}
            return for_v - for_w
        def unfetched():
            {results} = {call}
        def test_it():
            with tf.Session() as session:
                session.run(tf.global_variables_initializer())
                session.run([followed(), swapped()])
            unfetched()
    """
    project = project_of(template.format(results="for_v, for_w", call="tf.gradients(y, [v, w])"))
    port = template.format(results="for_w, for_v", call="tape.gradient(y, [w, v])")
    verification = project.verify(port, [tf2, "-m", "pytest", "port.py"])
    outcomes = [verdict.outcome for verdict in verification.verdicts]
    assert outcomes == [Outcome.MATCH, Outcome.MISMATCH, Outcome.NOISY], render(verification)


def test_a_failure_of_the_new_version_proves_nothing(project_of, quick):
    port = ported(SMALL) + "    raise KeyError('after the gradient')\n"
    verification = project_of(SMALL).verify(port, [quick, "port.py"])
    [verdict] = verification.verdicts
    assert verdict.outcome is Outcome.NEW_FAILS
    assert "KeyError: 'after the gradient'" in verdict.detail
    assert not verification.proved


def test_an_op_without_a_deterministic_kernel_is_run_again_without_determinism(project_of, tf2):
    text = SMALL + "    tf.Session().run(tf.timestamp())\n"
    verification = project_of(text).verify(ported(text), [tf2, "port.py"])
    assert verification.ok, render(verification)
    assert "determinism was turned off" in render(verification)


def test_asking_for_a_gpu_never_falls_back(project_of, any_python, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(HarnessError, match="--device gpu: CUDA_VISIBLE_DEVICES hides"):
        project_of(SMALL).verify(ported(SMALL), [any_python, "port.py"], device="gpu")


def test_the_refusal_on_tf1_explains_cuda_10(project_of, tf1_python, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "99")
    with pytest.raises(HarnessError, match=r"CUDA 10\.0.*--device auto"):
        project_of(SMALL).verify(ported(SMALL), [tf1_python, "port.py"], device="gpu")


@pytest.mark.retape_gpu
def test_both_versions_run_on_the_gpu(project_of):
    verification = project_of(SMALL).verify(
        ported(SMALL), [sys.executable, "port.py"], device="gpu"
    )
    assert verification.ok
    assert verification.verdicts[0].device == "GPU:0"


def test_an_upgrade_difference_is_reported_apart(project_of, tf1_python, warm, tf2):
    text = SMALL.replace("tf.sin(x)", "tf.sin(int(tf.__version__[0]) * x + 1)")
    verification = project_of(text).verify(
        ported(text), ["python", "port.py"], old_python=warm(tf1_python), new_python=tf2
    )
    assert [verdict.outcome for verdict in verification.verdicts] == [Outcome.MATCH]
    assert [verdict.outcome for verdict in verification.upgrade] == [Outcome.MISMATCH]
    assert not verification.ok
    assert "from TensorFlow 1.15.5 to TensorFlow 2" in render(verification)


def test_an_emitted_test_keeps_checking_the_new_code(project_of, any_python, monkeypatch):
    project = project_of(SMALL + "    print('a password')\n")
    emitted, port = project.root / "checks", project.root / "port.py"
    assert project.verify(ported(SMALL), [any_python, str(port)], emit_tests=emitted).ok
    data = emitted / "recorded_gradients"
    assert {path.suffix for path in data.rglob("*.*")} == {".json", ".jsonl", ".npy"}
    assert "password" not in (data / "process-0/events.jsonl").read_text()

    # It runs on this interpreter, whichever one made the recording.
    port.write_text(textwrap.dedent(ported(SMALL)))
    run = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=emitted, capture_output=True)
    assert b"1 passed" in run.stdout, run.stdout.decode()

    monkeypatch.setitem(os.environ, "RETAPE_PYTHON", any_python)
    port.write_text(port.read_text().replace("tf.sin", "tf.cos"))
    with pytest.raises(AssertionError, match="mismatch"):
        assert_matches_recording(data)

    manifest = data / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 3', '"format": 1'))
    with pytest.raises(HarnessError, match="in format 1"):
        assert_matches_recording(data)


# The one in format 3 has none of that format's optional notes.
@pytest.mark.parametrize("stored", ["format2", "format3"])
def test_a_stored_recording_keeps_checking(stored, quick, tmp_path, monkeypatch):
    monkeypatch.setenv("RETAPE_PYTHON", quick)
    root = shutil.copytree(Path(__file__).parent / "programs" / stored, tmp_path / "project")
    assert_matches_recording(root / "recorded_gradients")
    with monkeypatch.context() as patch, pytest.raises(HarnessError, match="--device gpu"):
        patch.setenv("RETAPE_DEVICE", "gpu")
        patch.setenv("CUDA_VISIBLE_DEVICES", "-1")
        assert_matches_recording(root / "recorded_gradients")
    (root / "main.py").write_text((root / "main.py").read_text().replace("sin", "cos"))
    with pytest.raises(AssertionError, match="mismatch"):
        assert_matches_recording(root / "recorded_gradients")
