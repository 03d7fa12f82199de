"""Scratch copies, processes and bad input. None of these commands imports TensorFlow."""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import retape

from equivalence.launch import with_interpreter
from equivalence.options import HarnessError, RunOptions, add_run_options
from equivalence.reach import out_of_reach
from equivalence.scratch import Tree
from equivalence.summary import render
from equivalence.verdicts import Outcome, SiteRef
from equivalence.verify import verify

SITE = SiteRef("main.py", 1, 1, 1, migrated=True)
# Starts a child in a session of its own, writes both ids to the file named, and hangs.
HANGING = """
import os, subprocess, sys, time
sleeper = [sys.executable, "-c", "import time; time.sleep(99)"]
child = subprocess.Popen(sleeper, start_new_session=True)
with open(sys.argv[1], "a") as ids:
    ids.write(f"{os.getpid()} {child.pid} ")
time.sleep(99)
"""
DRIVER = """
import signal, sys
from pathlib import Path
from equivalence.options import RunOptions
from equivalence.scratch import Tree
from equivalence.verify import verify
signal.signal(signal.SIGINT, signal.default_int_handler)
tree = Tree(Path(sys.argv[1]))
verify(tree, tree, [sys.executable, "main.py", sys.argv[2]], RunOptions(), [])
"""


@pytest.fixture
def tree(tmp_path):
    root = tmp_path / "a project; $HOME"
    (root / "data").mkdir(parents=True)
    (root / "data/rows.txt").write_text("rows")
    return root


def run(tree, script, *arguments, new=None, **options):
    (tree / "main.py").write_text(script)
    command = [sys.executable, "main.py", *map(str, arguments)]
    new = Tree(new) if isinstance(new, os.PathLike) else Tree(tree, new or {})
    return verify(Tree(tree), new, command, RunOptions(**options), [SITE])


def outcome(verification):
    return verification.verdicts[0].outcome


def assert_ended(ids):
    processes = []
    for pid in ids.read_text().split():
        with contextlib.suppress(psutil.NoSuchProcess):
            processes.append(psutil.Process(int(pid)))
    for process in psutil.wait_procs(processes, timeout=1)[1]:
        assert process.status() == psutil.STATUS_ZOMBIE


def test_a_command_without_gradients_proves_nothing(tree):
    verification = run(tree, "")
    assert outcome(verification) is Outcome.NOT_REACHED
    assert not verification.ok
    assert "never imported TensorFlow" in render(verification)


def test_no_sites_is_not_success(tree):
    assert not verify(Tree(tree), Tree(tree), [sys.executable, "-c", ""], RunOptions(), []).ok


def test_writes_never_reach_the_users_tree(tree):
    (tree / "shortcut").symlink_to(tree / "data")
    script = (
        "import sys\n"
        "for path in 'log', 'shortcut/rows.txt', sys.argv[1], sys.argv[2].partition('=')[2]:\n"
        "    open(path, 'w').write('changed')\n"
    )
    new = {"shortcut/rows.txt": b"replaced"}
    assert outcome(run(tree, script, tree / "a", f"--out={tree}/b", new=new)) is Outcome.NOT_REACHED
    assert {path.name for path in tree.iterdir()} == {"data", "main.py", "shortcut"}
    assert (tree / "data/rows.txt").read_text() == "rows"


def test_paths_in_settings_and_in_the_environment_lead_to_the_copy(tree, monkeypatch):
    monkeypatch.setenv("LOG_FILE", str(tree / "a"))
    script = (
        "import os, sys\n"
        "for path in os.environ['LOG_FILE'], *sys.argv[1].partition('=')[2].split(','):\n"
        "    open(path, 'w')\n"
    )
    verification = run(tree, script, f"logs={tree}/b,{tree}/c")
    assert outcome(verification) is Outcome.NOT_REACHED
    assert {path.name for path in tree.iterdir()} == {"data", "main.py"}
    assert "Warning" not in render(verification)


def test_a_write_past_the_copy_is_reported(tree):
    verification = run(tree, f"open({str(tree / 'log')!r}, 'w')")
    assert f"{tree / 'log'} changed during the runs" in render(verification)


def test_imports_from_the_users_tree_get_the_version_under_test(tree):
    (tree / "lib/package").mkdir(parents=True)
    (tree / "lib/package/__init__.py").write_text("from . import part")
    (tree / "lib/package/part.py").touch()
    script = f"import sys; sys.path.append({str(tree / 'lib')!r}); import package"
    verification = run(tree, script, new={"lib/package/part.py": b"raise KeyError('the port')"})
    assert "failed on the new version: exit status 1: KeyError: 'the port'" in render(verification)
    assert not list(tree.rglob("__pycache__"))


def test_linked_data_is_shared_and_not_copied(tree):
    script = "import os, sys; assert os.path.samefile('data', open('origin').read())"
    (tree / "origin").write_text(str(tree / "data"))
    assert outcome(run(tree, script)) is Outcome.ORIGINAL_FAILS
    assert outcome(run(tree, script, links=(tree / "data",))) is Outcome.NOT_REACHED


def test_a_rewrite_is_never_written_through_a_link(tree):
    with pytest.raises(HarnessError, match="Use --link only for data"):
        run(tree, "", new={"data/rows.txt": b"new"}, links=(tree / "data",))
    assert (tree / "data/rows.txt").read_text() == "rows"


def test_the_users_sitecustomize_still_runs(tree):
    (tree / "sitecustomize.py").write_text("import os; os.environ['CUSTOMIZED'] = '1'")
    assert outcome(run(tree, "import os; os.environ['CUSTOMIZED']")) is Outcome.NOT_REACHED


def test_tensorflow_2_in_this_process_does_not_change_the_runs(tree, monkeypatch):
    monkeypatch.setenv("TF2_BEHAVIOR", "1")
    monkeypatch.setitem(sys.modules, "tensorflow", sys.modules.get("tensorflow"))
    script = "import os; assert 'TF2_BEHAVIOR' not in os.environ"
    assert outcome(run(tree, script)) is Outcome.NOT_REACHED


def test_a_failing_original_is_quoted(tree):
    verification = run(tree, "raise ValueError('no data')")
    assert outcome(verification) is Outcome.ORIGINAL_FAILS
    assert verification.verdicts[0].detail == "exit status 1: ValueError: no data"


def test_runs_that_clash_outside_the_tree_are_repeated_alone(tree, tmp_path):
    script = (
        "import fcntl, os, sys, time\n"
        "lock, clash = open(sys.argv[1], 'w'), sys.argv[1] + '.clash'\n"
        "try:\n"
        "    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
        "except OSError:\n"
        "    os.mkdir(clash)\n"
        "    raise\n"
        "while not os.path.exists(clash):\n"
        "    time.sleep(0.01)\n"
    )
    text = render(run(tree, script, tmp_path / "lock"))
    assert "while both ran at once (exit status 1: BlockingIOError" in text
    assert "(1 not reached)" in text


def test_a_rewrite_in_a_notebook_that_is_not_run_is_not_proved(tree):
    cell = "import tensorflow as tf\nx = tf.ones([2])\nslope = tf.gradients(x * x, x)[0]"
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": cell}]
    (tree / "study.ipynb").write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}))
    result = retape("verify", tree, "--", sys.executable, "-c", "pass")
    assert b"Proved 0 of 1 migrated calls (1 not reached)" in result.out
    assert b"study.ipynb:cell 1:3:9" in result.out and b"`python study.ipynb`" in result.out


@pytest.mark.parametrize("prefix", ["", "E   "], ids=["script", "pytest"])
def test_a_kernel_error_is_quoted_without_the_stack_inside_it(tree, prefix):
    reason = "Deterministic GPU implementation of CropAndResizeBackpropBoxes not available."
    lines = ["UnimplementedError: Graph execution error:", "", "Detected at node 'a' defined at:"]
    lines += ['  File "main.py", line 1', "Node: 'a'", reason, "\t [[{{node a}}]]"]
    message = "\n".join(prefix + line for line in lines)
    verification = run(tree, f"import sys; sys.exit({message!r})")
    assert verification.verdicts[0].detail == f"exit status 1: UnimplementedError: {reason}"
    assert "determinism was turned off" in render(verification)


def test_a_time_out_leaves_no_process(tree, tmp_path):
    verification = run(tree, HANGING, tmp_path / "ids", timeout=1.5)
    assert outcome(verification) is Outcome.ORIGINAL_FAILS
    assert "--timeout" in verification.verdicts[0].detail
    assert_ended(tmp_path / "ids")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_process_and_no_copy(tree, tmp_path, number):
    (tree / "main.py").write_text(HANGING)
    ids, scratch = tmp_path / "ids", tmp_path / "scratch"
    ids.touch()
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-c", DRIVER, tree, ids], env=environment) as harness:
        while len(ids.read_text().split()) < 4 and harness.poll() is None:
            time.sleep(0.05)
        harness.send_signal(number)
    assert len(ids.read_text().split()) == 4
    assert_ended(ids)
    assert not list(scratch.iterdir())


def test_a_replay_does_not_wait_for_a_harness_that_was_killed(tree, tmp_path):
    script = (
        "import os, sys\n"
        "from _retape_probe import journal, settings\n"
        "print(os.getpid(), file=open(sys.argv[1], 'a'), flush=True)\n"
        "probe = journal.Journal(settings.Settings.load())\n"
        "while probe.reference if probe.replaying else not probe.tick(): pass\n"
    )
    (tree / "main.py").write_text(script)
    ids = tmp_path / "ids"
    ids.touch()
    command = [sys.executable, "-c", DRIVER, tree, ids]
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(tmp_path)}) as harness:
        while len(ids.read_text().split()) < 2 and harness.poll() is None:
            time.sleep(0.05)
        harness.kill()
    assert len(ids.read_text().split()) == 2
    assert_ended(ids)


@pytest.mark.parametrize(
    ("command", "script", "expected"),
    [
        ("python main.py", "def later():\n    import package", {"other.py"}),
        ("python main.py --model=other", "", {"__init__.py", "part.py"}),
        ("python main.py", "__import__(input())", set()),
        ("python -m main", "", set()),
        ("sh main.py", "", set()),
    ],
)
def test_a_run_does_not_wait_for_files_that_nothing_names(tree, command, script, expected):
    (tree / "package").mkdir()
    files = {"main": script, "other": "", "package/__init__": "import part", "package/part": ""}
    for name, text in files.items():
        (tree / f"{name}.py").write_text(text)
    assert {path.name for path in out_of_reach(command.split(), tree, tree.rglob("*"))} == expected


@pytest.mark.parametrize("terminal", ["xterm", "dumb"])
def test_progress_shows_on_a_terminal_that_can_wipe_it(terminal, tree, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("equivalence.progress._TICK_SECONDS", 0.001)
    monkeypatch.setenv("TERM", terminal)
    run(tree, "")
    assert ("Running the original" in capsys.readouterr().err) == (terminal == "xterm")


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ([], {}, "no command"),
        (["./no-such-program"], {}, "cannot run"),
        ([sys.executable, "-I", "-c", ""], {}, "without -I"),
        (["make"], {"old_python": sys.executable}, "cannot choose an interpreter"),
        ([sys.executable], {"links": ("missing",)}, "no such path"),
        ([sys.executable], {"emit_tests": "data/rows.txt"}, "not a directory"),
        ([sys.executable], {"steps": 0}, "at least 1"),
        ([sys.executable], {"timeout": float("nan")}, "above 0"),
    ],
)
def test_bad_input_gets_a_clear_error(tree, command, options, message):
    options = dict(options, links=tuple(tree / link for link in options.get("links", ())))
    if "emit_tests" in options:
        options["emit_tests"] = tree / options["emit_tests"]
    with pytest.raises(HarnessError, match=message):
        verify(Tree(tree), Tree(tree), command, RunOptions(**options), [])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["python3.7", "-m", "app"], ["other", "-m", "app"]),
        (["pytest", "-q"], ["other", "-m", "pytest", "-q"]),
        (["./train.py"], ["other", "./train.py"]),
    ],
)
def test_another_interpreter_takes_over_the_command(command, expected):
    assert with_interpreter(command, "other") == expected


def test_options_come_from_the_command_line(tmp_path):
    parser = argparse.ArgumentParser()
    add_run_options(parser)
    assert RunOptions.from_arguments(parser.parse_args([])) == RunOptions()
    given = parser.parse_args(["--steps", "5", "--link", str(tmp_path), "--device", "cpu"])
    assert RunOptions.from_arguments(given) == RunOptions("cpu", 5, (tmp_path,))


def test_the_options_and_the_plugin_load_nothing_heavy():
    script = (
        "import sys, equivalence, equivalence.options, equivalence.pytest_plugin\n"
        "print(sorted({'numpy', 'tensorflow', 'hypothesis', 'migrate'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
