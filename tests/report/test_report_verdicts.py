"""Nothing may look proved, ported or done unless it is. The harness's answers are scripted."""

import json
import re

import pytest
from reporting import SUFFIXES, report_on
from support import contents, write

from equivalence.verdicts import Outcome, SiteRef, Verdict, Verification
from migrate import proof

START = "import tensorflow as tf\nx = tf.constant(1.0)\n"
TWO_CALLS = START + "a = tf.gradients(x * x, x)\nb = tf.gradients(tf.sin(x), x)\n"
NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": TWO_CALLS}], "nbformat": 4})
RUN = "--", "python", "main.py"


@pytest.fixture
def harness(monkeypatch):
    """Takes the outcome of a migrated call by its line. The others match, in scripts."""

    def script(outcomes=(), **rest):
        def verify(old, new, command, options, sites):
            found = {s: dict(outcomes).get(s.migrated and s.line, Outcome.MATCH) for s in sites}
            found |= {s: Outcome.NOT_REACHED for s in sites if s.path.endswith(".ipynb")}
            notes = ("KeyError: 'w'",) * (Outcome.NEW_FAILS in found.values())
            return Verification(
                tuple(map(Verdict, found, found.values(), strict=False)), notes=notes, **rest
            )

        monkeypatch.setattr(proof, "verify", verify)

    return script


@pytest.fixture
def run(tmp_path):
    def make(files, command, *options, words=RUN):
        return report_on(tmp_path, command, *options, write(tmp_path / "old", files), *words)

    return make


def test_a_rewrite_that_a_run_refutes_is_not_done(harness, run):
    harness({4: Outcome.MISMATCH})
    found = run(TWO_CALLS, "verify")
    page = found.text("md")
    assert "`main.py:4` rewritten, fails" in page.partition("### In the diff, but not proved")[2]
    assert "Done: 1 call<" in page and "rewritten, fails</span>" in found.text("html")
    assert [result["level"] for result in found.sarif["results"]] == ["note", "error"]


@pytest.mark.parametrize("outcome", [Outcome.NOT_REACHED, Outcome.MISMATCH])
def test_a_rewrite_that_is_held_back_is_not_counted_as_rewritten(outcome, harness, run):
    harness({4: outcome, 5: Outcome.NOT_REACHED})
    found = run(TWO_CALLS + "c = tf.gradients(tf.cos(x), x)\n", "migrate", "--write")
    assert found.json["totals"] == {"rewritten": 1, "needs proof": 2, "manual": 0}
    assert "1 rewritten, 2 needs proof" in found.result.err and found.result.status == 1
    assert contents(found.folder / "old")["main.py"].count(b"tf.gradients") == 2
    is_safe_to_apply = outcome is Outcome.NOT_REACHED
    assert found.json["run"]["failed"] != is_safe_to_apply
    for text in (found.result.err, *map(found.text, ("md", "html"))):
        assert ("retape migrate --write" in text) == is_safe_to_apply


def test_a_match_in_a_trial_that_was_given_up_is_no_proof(harness, run):
    weights = Verdict(SiteRef("main.py", 2, 2, 0, False), Outcome.MISMATCH)
    harness(upgrade=(weights,))
    found = run(TWO_CALLS, "migrate", "--write")
    assert [(s["applied"], s["verdict"]["proved"]) for s in found.json["sites"]] == [(0, 0)] * 2
    assert "A run proved 0 of 2 calls" in found.text("md")
    assert "The TensorFlow upgrade changes or breaks 1 gradient." in found.text("md")
    assert "retape migrate --write" not in found.text("md") + found.result.err


def test_the_crash_that_held_a_rewrite_back_is_shown(harness, run):
    harness({6: Outcome.NEW_FAILS})
    found = run(TWO_CALLS + "def f(x, g):\n    return tf.gradients(g(x), x)\n", "migrate")
    assert [site["applied"] for site in found.json["sites"]] == [True, True, False]
    assert "In a trial with other rewrites: KeyError: 'w'" in found.text("md")


def test_a_run_does_not_vouch_for_a_notebook(harness, run):
    harness()
    found = run({"main.py": TWO_CALLS, "n.ipynb": NOTEBOOK}, "verify")
    assert (found.result.status, found.json["run"]["ok"]) == (1, False)
    assert b"Proved 2 of 4" in found.result.out and "A run proved 2 of 4" in found.text("md")
    assert all(site["verdict"]["place"] == site["place"] for site in found.json["sites"])
    assert "Next, to apply only what the run proves" in found.result.err


def test_a_run_does_not_hide_an_api_change(harness, run):
    harness()
    library = "import tensorflow as tf\ndef slope(y, x):\n    return tf.gradients(y, x)\n"
    found = run({"setup.py": "", "lib/__init__.py": library}, "migrate", "--write")
    assert "API change: `slope`" in found.result.err
    assert "RT102" in found.text("md").partition("<details>")[0]


def test_a_secret_in_the_command_stays_out(harness, run):
    harness()
    secrets = "API_KEY=hunter2", "--token", "hunter2", "a --password hunter2", "s3://me:hunter2@b"
    found = run(TWO_CALLS, "verify", words=("--", "env", *secrets, "--max_tokens=5"))
    for suffix in SUFFIXES:
        assert "hunter2" not in found.text(suffix) and "--max_tokens=5" in found.text(suffix)


FUNCTIONS = START + "".join(f"def {f}(x):\n    return tf.gradients(x * x, x)\n" for f in "fg")
TAPED = "with tf.GradientTape() as t:\n        y = x * x\n    return t.gradient(y, [x])"
FIRST_PORTED = FUNCTIONS.replace("return tf.gradients(x * x, x)", TAPED, 1)


@pytest.mark.parametrize(
    ("new", "ported"),
    [
        ({"main.py": FIRST_PORTED}, [True, False]),
        ({"main.py": FIRST_PORTED.replace("(x * x, x)", "(ys=x * x, xs=x)")}, [True, False]),
        ({"main.py": re.sub(r"\btf\.g", "tf.compat.v1.g", FUNCTIONS)}, [False, False]),
        ({"moved.py": FUNCTIONS}, [False, False]),
        ({"main.py": FUNCTIONS + "("}, [False, False]),
        ({"main.py": FIRST_PORTED, "test_against.py": FUNCTIONS}, [True, False]),
    ],
    ids=["one of two alike", "respelled", "renamed", "moved", "broken", "kept in a test"],
)
def test_a_call_is_ported_only_if_it_is_gone(new, ported, harness, tmp_path):
    harness()
    trees = write(tmp_path / "old", FUNCTIONS), write(tmp_path / "new", new)
    report = report_on(tmp_path, "verify", *trees, *RUN).json
    assert [site["outcome"] == "ported" for site in report["sites"]] == ported
    assert (report["project"], report["totals"]["ported"]) == ("new", sum(ported))


@pytest.mark.parametrize(("options", "word"), [((), "included"), (("--write",), "applied")])
def test_a_preview_calls_nothing_applied(options, word, run):
    library = "import tensorflow as tf\ndef slope(f, x):\n    return tf.gradients(f(x), x)\n"
    found = run(library, "migrate", "--unsafe", *options, words=())
    for text in (found.result.err, *map(found.text, ("md", "html", "sarif"))):
        assert set(re.findall(r"(\w+), unproved", text.lower())) == {word}


def test_after_a_failing_original_the_next_step_is_to_mend_the_command(harness, run):
    harness(dict.fromkeys((3, 4), Outcome.ORIGINAL_FAILS))
    steps = re.findall("^Next.*", run(TWO_CALLS, "migrate", "--write").result.err, re.MULTILINE)
    assert steps == ["Next: make the command work on the unchanged code, then run this again."]
