"""Right ports match and every planted fault is caught, with nothing seeded, on both runtimes.

Each scenario is a function of programs/*/original.py. All of them share one run.
"""

import ast
import os
from pathlib import Path

import pytest

from equivalence.summary import render
from equivalence.verdicts import Outcome

PROGRAMS = Path(__file__).parent / "programs"
LOST_PATH = "outside the tape"
DECAY_INSIDE = "    with tf.GradientTape() as tape:\n        decay = tf.nn.l2_loss(w)\n"
DECAY_OUTSIDE = "    decay = tf.nn.l2_loss(w)\n    with tf.GradientTape() as tape:\n"
OVERRIDE_KEPT = """with x.graph.gradient_override_map({"Identity": "Doubled"}):
            h = tf.identity(x)
        y = net(h)"""

# The function, the right text, the wrong text, and words that the likely cause must hold.
FAULTS = {
    "sessions": {
        "two_paths": (DECAY_INSIDE, DECAY_OUTSIDE, LOST_PATH),
        "weighted": (", output_gradients=tf.random.normal([4, 4])", "", "grad_ys was dropped"),
        "stopped": ("tf.stop_gradient(y)", "y", "stop_gradient"),
        "stopped_by_argument": ("h = tf.identity(h)", "pass", "stop_gradients="),
        "watched": ("watch([x, scale])", "watch(x)", "not watched"),
        "indexed": ("tape.gradient(y, x)", "tape.gradient(y, x)[0]", "leftover [0]"),
        "overridden": ("y = net(doubled(x))", OVERRIDE_KEPT, "gradient_override_map"),
        "applied_by_hand": ("0.1 * grad", "-0.1 * grad", "the code that uses it"),
        "reordered": (
            "u_x = tape.gradient(u, x)\n    u_t",
            "u_t = tape.gradient(u, x)\n    u_x",
            "",
        ),
        "never_fetched": ("y * y * label", "y * label", "forward pass changed"),
        "in_a_loop": ("l2_loss(code)\n", "l2_loss(tf.stop_gradient(code))\n", "stop_gradient"),
        "through_a_loop": ("noisy_rows(x)", "tf.stop_gradient(noisy_rows(x))", "changed"),
        "from_a_dataset": ("nn.l2_loss(", "reduce_sum(", "forward pass changed"),
        "sparse": ("rows * x", "rows + x", "forward pass changed"),
        "second_order": ("** 2)", "** 2) + tf.nn.l2_loss(v - tf.stop_gradient(v))", "earlier"),
        "keras_function": ("tape.gradient(y, [x])", "tape.gradient(y, [x], y)", "arguments"),
    },
    "live": {
        "training_step": (DECAY_INSIDE, DECAY_OUTSIDE, LOST_PATH),
        "made_eager": ("tf.stop_gradient(y)", "y", "stop_gradient"),
        "autograph_loop": ("tape.gradient(energy, x)", "tape.gradient(energy, x)[0]", "leftover"),
        "scaled": ("0.5 * tape", "tape", "the code that uses it"),
    },
}
# Faults that leave the call's own result right.
FAULTS_ELSEWHERE = {
    "sessions": {
        "weights_that_depend_on_the_source": ("gradients=y", "gradients=tf.stop_gradient(y)"),
    },
    "live": {
        "indexed_outside": ("slope_of(x, w)", "slope_of(x, w)[0]"),
        "penalty": ("(y, x, y)", "(y, x, tf.stop_gradient(y))"),
    },
}
HELPERS = {"slope_of", "penalty"}


def functions(text):
    nodes = [node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef)]
    return {node.name: ast.get_source_segment(text, node) + "\n" for node in nodes}


def plant(text, faults):
    for name, (right, wrong, *_) in faults.items():
        function = functions(text)[name]
        assert right in function, name
        text = text.replace(function, function.replace(right, wrong))
    return text


@pytest.fixture(scope="module")
def run(project_of, once, version):
    def verify(python, program, faulty, repeat=0):
        original, port = (
            (PROGRAMS / program / f"{v}.py").read_text() for v in ("original", "right")
        )
        if faulty:
            port = plant(port, FAULTS[program] | FAULTS_ELSEWHERE[program])
        project = project_of(original, program)
        # A scenario that exhausts its steps goes unrecorded, so the live ones get enough for all.
        steps = 12 if program == "live" else 3
        scenarios = [name for name in functions(original) if name not in HELPERS]
        command = [python, "main.py", *scenarios]
        name = f"{program} on {version}, faulty {faulty}, {repeat}"
        return project, once(name, lambda: project.verify(port, command, steps=steps))

    return verify


@pytest.mark.parametrize("program", FAULTS)
@pytest.mark.parametrize("repeat", range(int(os.environ.get("RETAPE_REPEATS", "1"))))
def test_a_right_port_is_proved(run, python, program, repeat):
    project, verification = run(python, program, faulty=False, repeat=repeat)
    assert "passed alone" not in render(verification)
    assert verification.proved == set(project.sites), render(verification)
    assert verification.ok
    assert [verdict.outcome for verdict in verification.weight_gradients] == [Outcome.MATCH]
    for verdict in verification.verdicts:
        assert verdict.evaluations > 0
        assert verdict.error <= verdict.tolerance
        assert verdict.device.startswith(("CPU:0", "GPU:0"))


@pytest.mark.parametrize(
    ("program", "function"), [(program, name) for program in FAULTS for name in FAULTS[program]]
)
def test_a_planted_fault_is_a_mismatch_with_its_cause(run, python, program, function):
    project, verification = run(python, program, faulty=True)
    for verdict in project.verdicts(verification, function):
        assert verdict.outcome is Outcome.MISMATCH, render(verification)
        assert FAULTS[program][function][2] in verdict.cause
    assert not verification.ok


@pytest.mark.parametrize(
    ("program", "function"),
    [("sessions", "weights_that_depend_on_the_source"), ("live", "penalty")],
)
def test_frozen_output_gradients_show_in_the_weight_gradients(run, python, program, function):
    project, verification = run(python, program, faulty=True)
    [verdict] = project.verdicts(verification, function)
    assert verdict.outcome is Outcome.MATCH
    assert verdict.site not in verification.proved
    assert [found.outcome for found in verification.weight_gradients] == [Outcome.MISMATCH]


def test_a_leftover_index_outside_the_function_is_caught(run, python):
    project, verification = run(python, "live", faulty=True)
    [verdict] = project.verdicts(verification, "slope_of")
    assert verdict.outcome is Outcome.MISMATCH
    assert "leftover [0]" in verdict.cause


def test_a_mismatch_names_the_step_the_element_and_both_values(run, python):
    project, verification = run(python, "sessions", faulty=True)
    [verdict] = project.verdicts(verification, "two_paths")
    assert verdict.detail.startswith("step 1, gradient for Variable: element [")
    assert "where the original has" in verdict.detail
    assert "tf.gradients on the same tensors is right" in verdict.cause
    assert verdict.error > verdict.tolerance
    assert verdict.detail in render(verification)
